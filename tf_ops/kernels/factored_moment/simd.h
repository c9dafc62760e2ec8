// The innermost loops of Adafactor's estimate.
#pragma once

#include "tf_ops/kernels/core/array.h"
#include "tf_ops/kernels/cpu/isa.h"

namespace tf_ops::cpu {

template <typename T>
struct FactorLoops {
  // Adds each clipped square to its column's sum, and returns the sum of them all.
  double (*add_squares)(const T* grad, int64_t size, T grad_scale, T clip_value, double* by_column);
  void (*multiply)(const T* from, int64_t size, T factor, Array to);

  template <Isa>
  static FactorLoops Make();
};

}  // namespace tf_ops::cpu
