// Where a job's CUDA loops run. All its pointers are to device memory. It enqueues its work and
// returns without waiting, and takes all its scratch memory before it enqueues a write to a
// variable. If CUDA refuses a launch, it throws std::runtime_error.
//
// The loops cannot raise without waiting for the device, so a slice whose index is out of range is
// skipped, and a label out of range gives NaN.
#pragma once

#include <cstdint>
#include <functional>

namespace tf_ops::gpu {

struct Device {
  void* stream;  // A cudaStream_t.
  // Memory that stays valid for the work enqueued on the stream. Throws std::bad_alloc.
  std::function<void*(int64_t bytes)> allocate;
};

// Waits for the stream, and returns a number that its work has left in device memory.
int64_t Fetch(const int64_t* number, const Device& device);

void Copy(void* to, const void* from, int64_t bytes, const Device& device);

}  // namespace tf_ops::gpu
