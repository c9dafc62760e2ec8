// The simulated grid of the native checks. Include it once in a program.
#pragma once

#include <cstdint>
#include <set>

namespace tf_ops {
inline std::set<void (*)(const void*, int64_t)> launched_kernels;
}

#ifndef ON_GPU
#include "tf_ops/kernels/gpu/grid.h"

void tf_ops::gpu::Simulate(Work work, void (*run)(const void*, int64_t), const void* kernel, size_t,
                           int64_t blocks) {
  if (work == Work::kLaunch) launched_kernels.insert(run);
  run(kernel, blocks);
}
#endif
