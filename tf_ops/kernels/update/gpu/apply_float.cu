#include "tf_ops/kernels/update/gpu/apply.h"

template void tf_ops::gpu::ApplyIn<float>(const Job&, const Device&);

void tf_ops::Job::Run(const gpu::Device& device) const {
  if (IsInteger(targets[0].state[0].format.type)) return gpu::AddIntegers(*this, device);
  float64 ? gpu::ApplyIn<double>(*this, device) : gpu::ApplyIn<float>(*this, device);
}
