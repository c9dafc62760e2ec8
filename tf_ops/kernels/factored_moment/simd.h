#pragma once

#include "tf_ops/kernels/cpu/pool.h"
#include "tf_ops/kernels/factored_moment/job.h"

namespace tf_ops::cpu {

// If it throws std::bad_alloc, it wrote nothing.
void FactorMoment(const FactorJob& job, const Pool& pool);

}  // namespace tf_ops::cpu
