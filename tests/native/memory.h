// Test data in host memory, and copies of it in device memory.
#pragma once

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <random>
#include <vector>

#include "tf_ops/kernels/core/state.h"
#include "tf_ops/kernels/cpu/codec.h"
#include "tf_ops/kernels/gpu/device.h"

#ifdef ON_GPU
#include <cuda_runtime.h>
#endif

namespace tf_ops {

// The few calls of CUDA's runtime that the checks need. Without a GPU, the host does their work.
namespace card {
#ifdef ON_GPU

inline void Expect(cudaError_t error) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
  exit(2);
}

// Like TensorFlow's, it does not wait for the default stream.
inline cudaStream_t Stream() {
  static const cudaStream_t stream = [] {
    cudaStream_t made;
    Expect(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
    return made;
  }();
  return stream;
}

inline void* Allocate(int64_t bytes, int filler) {
  void* block;
  Expect(cudaMalloc(&block, bytes));
  Expect(cudaMemsetAsync(block, filler, bytes, Stream()));
  return block;
}

inline void Free(void* block) { Expect(cudaFree(block)); }
inline void Wait() { Expect(cudaStreamSynchronize(Stream())); }

inline void Transfer(void* to, const void* from, int64_t bytes) {
  Expect(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, Stream()));
  Wait();
}

#else

inline void* Stream() { return nullptr; }
inline void* Allocate(int64_t bytes, int filler) { return memset(malloc(bytes), filler, bytes); }
inline void Free(void* block) { free(block); }
inline void Wait() {}
inline void Transfer(void* to, const void* from, int64_t bytes) { memcpy(to, from, bytes); }

#endif
}  // namespace card

class Arena {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;

  ~Arena() {
    for (const auto& [host, block] : blocks_) free(host);
    for (void* block : on_device_) card::Free(block);
  }

  // Host memory of the exact size, so that a sanitizer sees any overrun, and full of NaN.
  void* Allocate(int64_t bytes) {
    if (bytes == 0) return nullptr;
    void* host = memset(malloc(bytes), 0xff, bytes);
    blocks_[host] = {bytes};
    return host;
  }

  Array Make(const std::vector<double>& values, Type type) {
    const Array array = {Allocate(values.size() * SizeOf(type)), type};
    for (size_t i = 0; i < values.size(); ++i) {
      const float narrow = values[i];
      const int64_t whole = IsInteger(type) ? values[i] : 0;
      if (IsInteger(type)) {
        memcpy((array + i).data, &whole, SizeOf(type));  // Its low bytes.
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
    if (size > 0) memcpy(copy.data, array.data, size * SizeOf(array.type));
    return copy;
  }

  // Makes each pointer to one of the arena's blocks point to a copy on the device.
  template <typename... Pointers>
  void Upload(Pointers&... pointers) {
    ((pointers = static_cast<Pointers>(
          CopyOnDevice(const_cast<void*>(static_cast<const void*>(pointers))))),
     ...);
  }

  void Upload(Gradient& grad) { Upload(grad.values.data, grad.indices.data); }

  void Upload(std::vector<Target>& targets) {
    for (Target& target : targets) {
      Upload(target.grad);
      for (State& state : target.state) Upload(state.data);
    }
  }

  // Waits for the device, and brings back what was uploaded.
  void Download() {
    for (auto& [host, block] : blocks_) {
      if (block.copy != nullptr) card::Transfer(host, block.copy, block.bytes);
      block.copy = nullptr;
    }
  }

  gpu::Device device() {
    return {card::Stream(), [this](int64_t bytes) { return AllocateOnDevice(bytes); }};
  }

  std::mt19937 random{0};

 private:
  struct Block {
    int64_t bytes;
    void* copy = nullptr;
  };

  void* AllocateOnDevice(int64_t bytes) {
    return bytes == 0 ? nullptr : on_device_.emplace_back(card::Allocate(bytes, 0xff));
  }

  void* CopyOnDevice(void* host) {
    if (host == nullptr) return nullptr;
    Block& block = blocks_.at(host);
    if (block.copy == nullptr) {
      block.copy = AllocateOnDevice(block.bytes);
      card::Transfer(block.copy, host, block.bytes);
    }
    return block.copy;
  }

  std::map<void*, Block> blocks_;
  std::vector<void*> on_device_;
};

}  // namespace tf_ops
