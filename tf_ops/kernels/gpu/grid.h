// How a kernel runs. A kernel is a struct with TF_OPS_INLINE members, so the same
// code can also run on the host: without nvcc, the grid is a pair of loops. That is how the
// kernels' indexing is tested where there is no GPU.
#pragma once

#include "tf_ops/kernels/core/arithmetic.h"
#include "tf_ops/kernels/gpu/device.h"

#ifdef __CUDACC__
#include <stdexcept>
#endif

#ifdef __CUDA_ARCH__
#define TF_OPS_PRAGMA(text) _Pragma(#text)
#define TF_OPS_UNROLL(times) TF_OPS_PRAGMA(unroll times)  // Wholly, without a number.
#else
#define TF_OPS_UNROLL(times)
#endif

namespace tf_ops::gpu {

inline constexpr int kThreads = 256;

TF_OPS_INLINE int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

template <typename T>
T* Allocate(const Device& device, int64_t count) {
  return static_cast<T*>(device.allocate(count * sizeof(T)));
}

#ifdef __CUDACC__

inline void Check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

// __grid_constant__ keeps a kernel's tables where they are passed, without a copy for each thread.
template <typename Kernel>
__global__ void __launch_bounds__(kThreads) RunThreads(const __grid_constant__ Kernel kernel) {
  kernel(blockIdx.x, threadIdx.x);
}

#else

// What a stream is asked for. On a card, CUB's sort and scan are several launches each.
enum class Work { kLaunch, kSort, kScan, kCopy, kWait };

// Calls run(kernel, blocks). The tests define it, so as to know when code runs "on the device".
void Simulate(Work work, void (*run)(const void* kernel, int64_t blocks), const void* kernel,
              size_t bytes, int64_t blocks);

// Calls body() once, in place of work that CUDA or CUB would do.
template <typename Body>
void SimulateLibrary(Work work, const Body& body) {
  const auto run = [](const void* given, int64_t) { (*static_cast<const Body*>(given))(); };
  Simulate(work, run, &body, sizeof(body), 1);
}

template <typename Kernel>
void SimulateThreads(const void* kernel, int64_t blocks) {
  // Backwards, so that a thread which counts on an earlier one gets a wrong answer.
  for (int64_t i = blocks * kThreads - 1; i >= 0; --i) {
    (*static_cast<const Kernel*>(kernel))(i / kThreads, i % kThreads);
  }
}

#endif

// Calls kernel(block, thread) for every thread of every block.
template <typename Kernel>
void Launch([[maybe_unused]] const Device& device, int64_t blocks, const Kernel& kernel) {
  static_assert(sizeof(Kernel) <= 4096, "CUDA's limit on a kernel's arguments");
  if (blocks == 0) return;
#ifdef __CUDACC__
  RunThreads<<<blocks, kThreads, 0, static_cast<cudaStream_t>(device.stream)>>>(kernel);
  Check(cudaGetLastError());
#else
  Simulate(Work::kLaunch, SimulateThreads<Kernel>, &kernel, sizeof(kernel), blocks);
#endif
}

template <typename Body>
struct Each {
  int64_t count;
  Body body;

  TF_OPS_INLINE void operator()(int64_t block, int thread) const {
    if (const int64_t i = block * kThreads + thread; i < count) body(i);
  }
};

// Calls body(i) for i from 0 to count - 1.
template <typename Body>
void ForEach(const Device& device, int64_t count, const Body& body) {
  Launch(device, CeilDiv(count, kThreads), Each<Body>{count, body});
}

}  // namespace tf_ops::gpu
