#pragma once

#include "tf_ops/kernels/cpu/pool.h"
#include "tf_ops/kernels/update/job.h"

namespace tf_ops::cpu {

// What Job::Run does for a scatter-add on integers.
void AddIntegers(const Job& job, const Pool& pool);

double ReadScalar(const Scalar& scalar, int64_t variable);

}  // namespace tf_ops::cpu
