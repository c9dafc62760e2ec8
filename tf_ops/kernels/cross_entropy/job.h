// The work of a cross-entropy op as plain pointers, and the arithmetic that its loops share.
#pragma once

#include <cfloat>

#include "tf_ops/kernels/core/array.h"
#include "tf_ops/kernels/cpu/pool.h"
#include "tf_ops/kernels/gpu/device.h"

namespace tf_ops {

// A step of zero repeats one row or one column.
struct Matrix {
  Array values;
  int64_t row_step = 0;
  int64_t column_step = 1;

  TF_OPS_INLINE Array at(int64_t row, int64_t column) const {
    return values + (row * row_step + column * column_step);
  }
};

// What the gradient needs to know of a row: softmax = exp(logit - max - log_sum).
struct Normalizer {
  double max, log_sum;
  double mass;  // The sum of the row's targets.
};

// The same as the op CrossEntropy returns it, with the first two added up.
struct RowStats {
  double log_sum_exp;
  double mass;

  // Far from zero, adding has rounded away more of log_sum than arithmetic in T would. The gradient
  // must then sum the row again. The bounds keep that error below 2^-27 and 2^-46.
  template <typename T>
  TF_OPS_INLINE bool Suffices() const {
    return !(Abs(log_sum_exp) >= (sizeof(T) == 4 ? 0x1p26 : 0x1p7));
  }

  template <typename T>
  TF_OPS_INLINE Normalizer Split() const {
    const T rounded = log_sum_exp;
    return {rounded, log_sum_exp - rounded, mass};
  }
};

// How labels become targets: weight * (keep * label + spread).
template <typename V>
struct Smoothing {
  V keep, spread;

  TF_OPS_INLINE static Smoothing Of(V amount, V classes) { return {1 - amount, amount / classes}; }
  TF_OPS_INLINE V Target(V label, V weight) const { return weight * (keep * label + spread); }
};

// A class's part of the loss, but for the log of the sum. A target of zero hides a logit of -inf.
template <typename V>
TF_OPS_INLINE V Margin(V target, V below_max) {
  return Select(target == V(0), V(0), target * below_max);
}

template <typename V>
TF_OPS_INLINE V SoftCap(V logit, V cap) {
  // Under a huge cap the ratio may be flushed to zero. This small, its tanh is itself.
  const V ratio = logit / cap;
  return Select(Abs(ratio) >= V(0x1p-30), cap * Tanh(ratio), logit);
}

// The derivative of SoftCap, from its result.
template <typename V>
TF_OPS_INLINE V CapSlope(V capped, V cap) {
  const V tanh = capped / cap;
  return (1 - tanh) * (1 + tanh);
}

template <typename V>
TF_OPS_INLINE V WithZLoss(V loss, V z_loss, V log_sum_exp) {
  return loss + z_loss * log_sum_exp * log_sum_exp;
}

// The derivative of that by the log-sum-exp, whose own is the softmax.
template <typename V>
TF_OPS_INLINE V SoftmaxShare(V mass, V z_loss, V log_sum_exp) {
  return mass + 2 * z_loss * log_sum_exp;
}

inline constexpr int64_t kNoClass = INT64_MAX;

// Sums over some of a row's classes, which can be merged with those over others.
template <typename T>
struct Sums {
  // Finite, so that subtracting it from -inf gives -inf and not NaN.
  T max = sizeof(T) == 4 ? -FLT_MAX : -DBL_MAX;
  T exp = 0;                // Of exp(logit - max).
  T mass = 0;               // Of the targets.
  T margin = 0;             // Of Margin(target, max - logit).
  int64_t best = kNoClass;  // The first class whose logit is the max.

  // Call it before RaiseMax.
  TF_OPS_INLINE void Nominate(T logit, int64_t column) {
    if (logit > max || (logit == max && column < best)) best = column;
  }

  TF_OPS_INLINE void RaiseMax(T higher) {
    if (!(higher > max)) return;
    if (exp != 0) exp *= Exp(max - higher);
    margin += Margin(mass, higher - max);
    max = higher;
  }

  TF_OPS_INLINE void Merge(Sums other) {
    Nominate(other.max, other.best);
    RaiseMax(other.max);
    other.RaiseMax(max);
    exp += other.exp;
    mass += other.mass;
    margin += other.margin;
  }

  TF_OPS_INLINE void AddTarget(T target, T logit) {
    mass += target;
    margin += Margin(target, max - logit);
  }

  TF_OPS_INLINE T Loss(T log_exp) const { return mass * log_exp + margin; }
};

// Arrays with null data are not in use.
struct CrossEntropyJob {
  int64_t rows = 0, classes = 0;
  bool float64 = false;
  Matrix logits;
  Matrix dense_labels;
  Array sparse_labels;
  bool ignores = false;
  int64_t ignore_index = 0;
  Array class_weights, smoothing, soft_cap, z_loss, upstream;  // In the type of the arithmetic.
  Array loss;                    // Written. Without it, `stats` are read.
  RowStats* stats = nullptr;     // Written with the loss, if not null.
  int64_t* predicted = nullptr;  // Likewise.
  Array grad;                    // Written. Without `stats`, it takes the mass to be 1.

  TF_OPS_INLINE bool Ignored(int64_t row) const {
    return ignores && sparse_labels.data != nullptr && sparse_labels.Integer(row) == ignore_index;
  }

  // Only a GPU meets a label out of range. It gives a loss of NaN, and no gradient.
  TF_OPS_INLINE bool HasValidLabel(int64_t row) const {
    const int64_t label = sparse_labels.data ? sparse_labels.Integer(row) : 0;
    return label >= 0 && label < classes;
  }

  // Whether the stats that were given spare the gradient a pass over the row.
  template <typename T>
  TF_OPS_INLINE bool Knows(int64_t row) const {
    return loss.data == nullptr && stats[row].Suffices<T>();
  }

  // What the gradient of a row with these sums is to use.
  template <typename T>
  TF_OPS_INLINE Normalizer Normalize(const Sums<T>& sums, double log_sum) const {
    return {sums.max, log_sum, stats ? sums.mass : 1};
  }

  // The same, after it has written the row's stats and class if they are outputs.
  template <typename T>
  TF_OPS_INLINE Normalizer Record(int64_t row, const Sums<T>& sums, double log_sum) const {
    if (stats && loss.data)
      stats[row] = Ignored(row) ? RowStats{0, 0} : RowStats{sums.max + log_sum, sums.mass};
    if (predicted) predicted[row] = Ignored(row) ? -1 : sums.best == kNoClass ? 0 : sums.best;
    return Normalize(sums, log_sum);
  }

  template <typename T, typename S>
  TF_OPS_INLINE T Loss(int64_t row, const Sums<S>& sums, S log_sum) const {
    if (Ignored(row)) return 0;
    if (z_loss.data == nullptr) return sums.Loss(log_sum);
    return WithZLoss<S>(sums.Loss(log_sum), *z_loss.As<T>(), sums.max + log_sum);
  }

  // By how much the softmax counts in the row's gradient.
  template <typename T>
  TF_OPS_INLINE double Share(Normalizer row) const {
    if (z_loss.data == nullptr) return row.mass;
    return SoftmaxShare<double>(row.mass, *z_loss.As<T>(), row.max + row.log_sum);
  }

  // There is at least one row and one class, and on the CPU the labels are in range. `grad` may be
  // the logits.
  void Run(const cpu::Pool& pool) const;
  void Run(const gpu::Device& device) const;
};

}  // namespace tf_ops
