// Threads that work on one thing together, such as a row or a long sum.
#pragma once

#include <cstring>

#include "tf_ops/kernels/gpu/grid.h"

namespace tf_ops::gpu {

inline constexpr int kWarp = 32;

#ifdef __CUDA_ARCH__

// Among each `width` neighbours in a warp. All of them get the result.
template <typename Part>
__device__ __forceinline__ Part MergeInWarp(Part part, int width) {
  static_assert(sizeof(Part) % sizeof(uint32_t) == 0);
  const int lane = threadIdx.x % kWarp;
  const uint32_t neighbours = ~0u >> (kWarp - width) << (lane & -width);
  const auto from = [&](int source) {  // CUDA takes the source modulo the width.
    uint32_t words[sizeof(Part) / sizeof(uint32_t)];
    memcpy(words, &part, sizeof(part));
    for (uint32_t& word : words) word = __shfl_sync(neighbours, word, source, width);
    Part theirs;
    memcpy(&theirs, words, sizeof(theirs));
    return theirs;
  };
  __syncwarp(neighbours);
  TF_OPS_UNROLL()
  for (int step = kWarp / 2; step > 0; step /= 2) {
    if (step < width) part.Merge(from(lane + step));
  }
  return from(0);
}

// Takes each warp's result. All threads get the block's.
template <typename Part>
__device__ __forceinline__ Part MergeWarps(Part part) {
  constexpr int kWarps = kThreads / kWarp;
  __shared__ uint32_t parts[kWarps][sizeof(Part) / sizeof(uint32_t)];
  if (threadIdx.x % kWarp == 0) memcpy(parts[threadIdx.x / kWarp], &part, sizeof(part));
  __syncthreads();
  memcpy(&part, parts[threadIdx.x % kWarps], sizeof(part));
  __syncthreads();
  return MergeInWarp(part, kWarps);
}

#endif

// On a card every thread of a team runs the team's code, so that code may write only inside these
// calls. On the host it runs once, and the calls loop over the lanes.
struct Team {
  int size;  // A power of two up to kWarp, or kThreads.

  // The smallest with so many lanes, but at most a warp.
  static Team InWarp(int64_t lanes) {
    int size = 1;
    while (size < lanes && size < kWarp) size *= 2;
    return {size};
  }

  template <typename Body>
  TF_OPS_INLINE void ForEachLane(Body body) const {
#ifdef __CUDA_ARCH__
    body(int(threadIdx.x & (size - 1)));
#else
    for (int lane = size - 1; lane >= 0; --lane) body(lane);
#endif
  }

  template <typename Body>
  TF_OPS_INLINE void Once(Body body) const {
    ForEachLane([&](int lane) {
      if (lane == 0) body();
    });
  }

  // Merges what body(lane) returns, in a fixed order. No lane goes on before all have arrived.
  template <typename Body>
  TF_OPS_INLINE auto Reduce(Body body) const {
#ifdef __CUDA_ARCH__
    const auto part = MergeInWarp(body(int(threadIdx.x & (size - 1))), Min(size, kWarp));
    return size > kWarp ? MergeWarps(part) : part;
#else
    auto total = body(0);
    for (int lane = 1; lane < size; ++lane) total.Merge(body(lane));
    return total;
#endif
  }

  // Whether this thread of a block runs its team's code.
  TF_OPS_INLINE bool Runs([[maybe_unused]] int thread) const {
#ifdef __CUDA_ARCH__
    return true;
#else
    return thread % size == 0;
#endif
  }
};

template <typename Body>
struct EachTeam {
  int64_t count;
  int log_size;
  Body body;

  TF_OPS_INLINE void operator()(int64_t block, int thread) const {
    const Team team = {1 << log_size};
    const int64_t i = (block * kThreads + thread) >> log_size;
    if (i < count && team.Runs(thread)) body(i, team);
  }
};

// Calls body(i, team) for i from 0 to count - 1.
template <typename Body>
void ForEachTeam(const Device& device, int64_t count, Team team, const Body& body) {
  Launch(device, CeilDiv(count * team.size, kThreads),
         EachTeam<Body>{count, __builtin_ctz(team.size), body});
}

template <typename Kernel>
struct Reduction {
  Kernel kernel;

  TF_OPS_INLINE void operator()(int64_t block, int thread) const {
    const Team team = {kThreads};
    if (!team.Runs(thread)) return;
    const auto total = team.Reduce([&](int lane) { return kernel(block, lane); });
    team.Once([&] { kernel.Finish(block, total); });
  }
};

// Merges kernel(block, thread) over a block's threads, and calls kernel.Finish(block, total).
template <typename Kernel>
void LaunchReduction(const Device& device, int64_t blocks, const Kernel& kernel) {
  Launch(device, blocks, Reduction<Kernel>{kernel});
}

// What a reduction to one or two sums merges.
struct Totals {
  double first = 0, second = 0;

  TF_OPS_INLINE void Merge(const Totals& other) {
    first += other.first;
    second += other.second;
  }
};

}  // namespace tf_ops::gpu
