// The CUDA loops. All pointers are to device memory. Each function enqueues its work and returns
// without waiting. It takes all its scratch memory before it enqueues a write to a variable.
//
// They cannot raise without waiting for the device, so a slice whose index is out of range is
// skipped, and a label out of range gives NaN.
#pragma once

#include <functional>

#include "tf_ops/kernels/cross_entropy/job.h"
#include "tf_ops/kernels/factored_moment/job.h"
#include "tf_ops/kernels/update/job.h"

namespace tf_ops::gpu {

struct Device {
  void* stream;  // A cudaStream_t.
  // Memory that stays valid for the work enqueued on the stream. Throws std::bad_alloc.
  std::function<void*(int64_t bytes)> allocate;
};

// These throw std::runtime_error if CUDA refuses a launch.
void Copy(void* to, const void* from, int64_t bytes, const Device& device);
void SquaredNorms(const std::vector<Target>& targets, const double* scale, double* squares,
                  const Device& device);
void FactorMoment(const FactorJob& job, const Device& device);
void CrossEntropy(const CrossEntropyJob& job, const Device& device);
void AddIntegers(const Job& job, const Device& device);

// For float and double, each in a file of its own so that they compile side by side.
template <typename T>
void ApplyIn(const Job& job, const Device& device);

extern template void ApplyIn<float>(const Job&, const Device&);
extern template void ApplyIn<double>(const Job&, const Device&);

inline void Apply(const Job& job, const Device& device) {
  if (IsInteger(job.targets[0].state[0].type)) return AddIntegers(job, device);
  job.float64 ? ApplyIn<double>(job, device) : ApplyIn<float>(job, device);
}

}  // namespace tf_ops::gpu
