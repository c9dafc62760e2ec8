#pragma once

#include "tf_ops/kernels/cpu/pool.h"
#include "tf_ops/kernels/cross_entropy/job.h"

namespace tf_ops::cpu {

// The job has at least one row and one class, and its labels are in range. `grad` may be the
// logits.
void CrossEntropy(const CrossEntropyJob& job, const Pool& pool);

}  // namespace tf_ops::cpu
