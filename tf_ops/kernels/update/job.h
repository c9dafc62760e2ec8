// One op's work as plain pointers: what an OpKernel hands to the CPU or CUDA loops, once it has
// checked every shape and type and made every variable writable.
#pragma once

#include <vector>

#include "tf_ops/kernels/core/array.h"
#include "tf_ops/kernels/update/options.h"
#include "tf_ops/kernels/update/rule_table.h"

namespace tf_ops {

// The gradient of a variable of `rows` x `width` elements.
struct Gradient {
  enum Kind : int8_t { kZero, kDense, kSparse };
  Kind kind = kZero;
  Array values;
  int64_t rows = 0;
  int64_t width = 0;
  // For kSparse: slice i belongs to row indices[i].
  Array indices;
  int64_t count = 0;
  bool broadcast = false;  // `values` is one number, for every element of every slice.

  TF_OPS_INLINE Array slice(int64_t i) const { return values + (broadcast ? 0 : i * width); }
  TF_OPS_INLINE int64_t size() const { return rows * width; }
  TF_OPS_INLINE bool has_slices() const { return kind == kSparse && rows > 0 && width > 0; }
};

// The bits needed for the numbers below `limit`. Both sorts pack a row and a slice into one key.
inline int BitsBelow(int64_t limit) { return limit <= 1 ? 0 : 64 - __builtin_clzll(limit - 1); }

struct Target {
  Array state[kMaxState];  // The variable, the rule's slots and, if in use, the average.
  Gradient grad;
};

// A hyperparameter or an option. It stays in device memory, so that a GPU need not wait for it.
struct Scalar {
  Array value;  // Null data means `fallback`.
  bool per_variable = false;
  double fallback = 0;

  // widen(array) reads a 16-bit number.
  template <typename Widen>
  TF_OPS_INLINE double Read(int64_t variable, Widen widen) const {
    if (value.data == nullptr) return fallback;
    const Array own = value + (per_variable ? variable : 0);
    if (own.type == Type::kFloat64) return *own.As<double>();
    if (own.type == Type::kFloat32) return *own.As<float>();
    if (IsInteger(own.type)) return own.Integer(0);
    return widen(own);
  }
};

// What several slices with the same index do.
enum class Repeats : int8_t {
  kSum,      // They are summed, and the row takes one step.
  kInOrder,  // The row takes a step for each, and rows without a slice take none.
};

struct Job {
  const RuleInfo* rule = nullptr;
  Features features;
  Repeats repeats = Repeats::kSum;
  bool float64 = false;         // Otherwise the arithmetic is float32.
  Scalar scalars[kMaxScalars];  // In the order of rule->scalars.
  std::vector<Target> targets;

  int num_state() const { return 1 + rule->slots.size() + features.average; }
};

}  // namespace tf_ops
