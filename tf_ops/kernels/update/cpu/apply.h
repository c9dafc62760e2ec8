#pragma once

#include "tf_ops/kernels/cpu/pool.h"
#include "tf_ops/kernels/update/job.h"

namespace tf_ops::cpu {

// Runs the job, whose indices must be in range. If it throws std::bad_alloc, it wrote nothing.
void Apply(const Job& job, const Pool& pool);

// What Apply does for a scatter-add on integers.
void AddIntegers(const Job& job, const Pool& pool);

double ReadScalar(const Scalar& scalar, int64_t variable);

}  // namespace tf_ops::cpu
