// Searches for the first number at which a condition holds. From there on it must always hold.
#pragma once

#include <cstdint>

#include "tf_ops/kernels/core/arithmetic.h"

namespace tf_ops::gpu {

// From `low` up. Returns `high` if it holds for none below that.
template <typename Condition>
TF_OPS_INLINE int64_t Bisect(int64_t low, int64_t high, Condition holds) {
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (holds(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// The same from zero up, and quicker where the answer is small.
template <typename Condition>
TF_OPS_INLINE int64_t Gallop(int64_t limit, Condition holds) {
  int64_t low = 0;
  while (2 * low < limit && !holds(2 * low)) low = 2 * low + 1;
  return Bisect(low, Min(2 * low, limit), holds);
}

}  // namespace tf_ops::gpu
