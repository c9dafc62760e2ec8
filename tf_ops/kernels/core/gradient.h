// Dense and sparse gradients, as plain pointers.
#pragma once

#include "tf_ops/kernels/core/array.h"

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
  bool rising = false;  // The indices are known to be int64, distinct, in order and not negative.

  TF_OPS_INLINE Array slice(int64_t i) const { return values + (broadcast ? 0 : i * width); }
  TF_OPS_INLINE int64_t size() const { return rows * width; }
  TF_OPS_INLINE bool has_slices() const { return kind == kSparse && rows > 0 && width > 0; }
};

// The bits needed for the numbers below `limit`. Both sorts pack a row and a slice into one key.
inline int BitsBelow(int64_t limit) { return limit <= 1 ? 0 : 64 - __builtin_clzll(limit - 1); }

// What several slices with the same index do.
enum class Repeats : int8_t {
  kSum,      // They are summed, and the row takes one step.
  kInOrder,  // The row takes a step for each, and rows without a slice take none.
};

// What happens to the rows that a sparse gradient does not name.
enum class AbsentRows : int8_t {
  kUpdate,     // They take a step with a zero gradient.
  kNoDecay,    // The same, without weight decay.
  kSlotsOnly,  // Their slots take that step, and their weights stay.
  kSkip,       // Nothing.
};

}  // namespace tf_ops
