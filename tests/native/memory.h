// Memory that both the CPU loops and the CUDA loops can reach, and arrays of test data in it.
#pragma once

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <vector>

#include "tf_ops/kernels/cpu/codec.h"
#include "tf_ops/kernels/cpu/pool.h"
#include "tf_ops/kernels/gpu/device.h"

#ifdef ON_GPU
#include <cuda_runtime.h>
#endif

namespace tf_ops {

class Arena {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;

  ~Arena() {
#ifdef ON_GPU
    for (void* block : blocks_) cudaFree(block);
#else
    for (void* block : blocks_) free(block);
#endif
  }

  // Of the exact size, so that a sanitizer sees any overrun, and full of NaN.
  void* Allocate(int64_t bytes) {
    void* block = nullptr;
    if (bytes == 0) return block;
#ifdef ON_GPU
    Expect(cudaMallocManaged(&block, bytes));
#else
    block = malloc(bytes);
#endif
    blocks_.push_back(block);
    return memset(block, 0xff, bytes);
  }

  Array Make(const std::vector<double>& values, Type type) {
    const Array array = {Allocate(values.size() * SizeOf(type)), type};
    for (size_t i = 0; i < values.size(); ++i) {
      const float narrow = values[i];
      if (type == Type::kInt32) {
        array.As<int32_t>()[i] = values[i];
      } else if (type == Type::kInt64) {
        array.As<int64_t>()[i] = values[i];
      } else if (type == Type::kFloat64) {
        array.As<double>()[i] = values[i];
      } else {
        cpu::Active<cpu::Codec<float>>().store(&narrow, 1, array + i);
      }
    }
    return array;
  }

  // Multiples of 1/64, whose sums do not depend on their order.
  Array Random(int64_t size, Type type, double low, double high) {
    std::vector<double> values(size);
    for (double& x : values)
      x = std::round(std::uniform_real_distribution<>(low, high)(random) * 64) / 64;
    return Make(values, type);
  }

  Array Clone(Array array, int64_t size) {
    const Array copy = {Allocate(size * SizeOf(array.type)), array.type};
    if (size > 0) gpu::Copy(copy.data, array.data, size * SizeOf(array.type), device());
    Wait();
    return copy;
  }

  gpu::Device device() {
    return {nullptr, [this](int64_t bytes) { return Allocate(bytes); }};
  }

  static void Wait() {
#ifdef ON_GPU
    Expect(cudaDeviceSynchronize());
#endif
  }

#ifdef ON_GPU
  static void Expect(cudaError_t error) {
    if (error == cudaSuccess) return;
    fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
    exit(2);
  }
#endif

  std::mt19937 random{0};

 private:
  std::vector<void*> blocks_;
};

}  // namespace tf_ops
