#include "tf_ops/kernels/update/gpu/apply.h"

template void tf_ops::gpu::ApplyIn<float>(const Job&, const Device&);

void tf_ops::Job::Run(const gpu::Device& device) const {
  if (IsInteger(targets[0].state[0].format.type)) return gpu::AddIntegers(*this, device);
  if (repeats == Repeats::kInOrder && rule == FindRule("add")) {
    // Scatter-add. In order, all the slices of a popular row would be one thread's work.
    Job summed = *this;
    summed.repeats = Repeats::kSum;
    summed.features.absent_rows = AbsentRows::kSkip;
    return summed.Run(device);
  }
  float64 ? gpu::ApplyIn<double>(*this, device) : gpu::ApplyIn<float>(*this, device);
}
