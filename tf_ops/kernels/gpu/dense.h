#pragma once

#include "tf_ops/kernels/job.h"

namespace tf_ops::gpu {

// Enqueues a job whose gradients are all dense on a cudaStream_t.
void ApplyDense(const Job& job, const Constants<double>& constants, void* stream);

}  // namespace tf_ops::gpu
