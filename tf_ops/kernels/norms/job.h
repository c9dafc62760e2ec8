#pragma once

#include "tf_ops/kernels/cpu/pool.h"
#include "tf_ops/kernels/update/job.h"

namespace tf_ops::cpu {

// Writes the sum of the squares of `scale` times each target's gradient.
void SquaredNorms(const std::vector<Target>& targets, double scale, double* squares,
                  const Pool& pool);

}  // namespace tf_ops::cpu
