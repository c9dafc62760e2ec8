// The work of SquaredNorms as plain pointers.
#pragma once

#include <vector>

#include "tf_ops/kernels/core/state.h"
#include "tf_ops/kernels/cpu/pool.h"
#include "tf_ops/kernels/gpu/device.h"

namespace tf_ops {

// The sum of the squares of `scale` times each target's gradient.
struct NormsJob {
  std::vector<Target> targets;  // Without state.
  const double* scale;          // In device memory, like the result.
  double* squares;

  void Run(const cpu::Pool& pool) const;
  void Run(const gpu::Device& device) const;
};

}  // namespace tf_ops
