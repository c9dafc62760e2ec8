// What Job::Run chooses from on a GPU.
#pragma once

#include "tf_ops/kernels/update/job.h"

namespace tf_ops::gpu {

void AddIntegers(const Job& job, const Device& device);

// For float and double, each in a file of its own so that they compile side by side.
template <typename T>
void ApplyIn(const Job& job, const Device& device);

extern template void ApplyIn<float>(const Job&, const Device&);
extern template void ApplyIn<double>(const Job&, const Device&);

}  // namespace tf_ops::gpu
