// The innermost loops of ProductCrossEntropy.
//
// A tile of logits has a row for each candidate. So the lanes of a vector are queries, and a
// softmax needs no sum across lanes. A panel is the queries of two vectors.
#pragma once

#include <cstdint>
#include <type_traits>

#include "tf_ops/kernels/cpu/isa.h"

namespace tf_ops::cpu {

// An integer that takes a lane as wide as a T's.
template <typename T>
using Key = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

// Rows of one panel's width.
template <typename T>
struct Panel {
  T* data;
  int64_t rows, stride;
};

// out[r, :] is, or gains, the sum over k of left[r * row_step + k * step] * right[k, :].
template <typename T>
struct PanelProduct {
  const T* left;
  int64_t row_step, step;
  Panel<const T> right;
  Panel<T> out;
  bool adds;
};

// What turns a panel's products into logits.
template <typename T>
struct Scoring {
  const T* bias;                // For each row. It may be null.
  const Key<T>* row_keys;       // Where one equals a lane's key, the logit becomes -inf.
  const Key<T>* keys;           // This and the rest are for each lane.
  const T *low, *high;          // If not null, logits are counted. A NaN is the lowest number.
  T *not_below, *above;         // Those from `low` on, and those that are above `high` or earlier.
  const Key<T>* earlier_below;  // A logit from `low` on is earlier if its row's key is below this.
};

template <typename T>
struct ProductLoops {
  int lanes;  // Of a panel.
  void (*multiply)(const PanelProduct<T>&);
  // For each lane the sum of a * b, with the bits that `multiply` would give.
  void (*dot)(Panel<const T> a, const T* b, T* out);
  void (*score)(Panel<T>, const Scoring<T>&);
  // x = exp(x - max), where `max` is at least the lowest number.
  void (*exponentiate)(Panel<T>, T* max, T* sum);
  // Multiplies a row by the factors. Returns its sum.
  T (*scale)(T* row, const T* factors, int64_t size);

  template <Isa>
  static ProductLoops Make();
};

}  // namespace tf_ops::cpu
