// The innermost loops of cross-entropy.
#pragma once

#include "tf_ops/kernels/cpu/isa.h"
#include "tf_ops/kernels/cross_entropy/job.h"

namespace tf_ops::cpu {

// Part of a row of logits. Null labels are zeros, and null weights ones.
template <typename T>
struct LogitTile {
  const T *logits, *labels, *weights;
  Smoothing<T> smoothing;
  int64_t size;
};

template <typename T>
struct SoftmaxLoops {
  void (*sum_tile)(const LogitTile<T>&, Sums<double>* sums);
  // grad = scale * exp(logits - shift) - upstream * targets
  void (*grad_tile)(const LogitTile<T>&, T shift, T scale, T upstream, T* grad);
  void (*cap)(const T* logits, int64_t size, T cap, T* capped);
  // From the gradient by the capped logits to that by the logits.
  void (*through_cap)(const T* capped, int64_t size, T cap, T* grad);
  // The first position of `value`, or `size`.
  int64_t (*find)(const T* values, int64_t size, T value);
  void (*exp)(T* values, int64_t size);
  void (*log)(T* values, int64_t size);

  template <Isa>
  static SoftmaxLoops Make();
};

}  // namespace tf_ops::cpu
