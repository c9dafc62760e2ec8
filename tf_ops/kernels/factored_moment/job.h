// The work of ResourceFactorMoment as plain pointers, and the arithmetic that its loops share.
#pragma once

#include "tf_ops/kernels/core/gradient.h"
#include "tf_ops/kernels/cpu/pool.h"
#include "tf_ops/kernels/gpu/device.h"

namespace tf_ops {

// The op's `scalars`.
template <typename S>
struct FactorScalars {
  S grad_scale, clip_value, beta2, epsilon;

  // A row's or column's estimate, given the sum of the `count` squares along it.
  TF_OPS_INLINE S Blend(S estimate, S sum, S count) const {
    return beta2 * estimate + (1 - beta2) * (sum / count + epsilon);
  }
};

template <typename V>
TF_OPS_INLINE V ClippedSquare(V grad, V grad_scale, V clip_value) {
  const V clipped = Clamp(grad * grad_scale, -clip_value, clip_value);
  return clipped * clipped;
}

// The moment is `batch` matrices of `rows` x `columns`, and has at least one element.
struct FactorJob {
  Array row, column, moment;
  int64_t batch, rows, columns;
  Gradient grad;
  const FactorScalars<double>* scalars;  // In device memory.

  // If it throws std::bad_alloc, it wrote nothing.
  void Run(const cpu::Pool& pool) const;
  void Run(const gpu::Device& device) const;
};

}  // namespace tf_ops
