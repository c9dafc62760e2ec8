// Sums of many rows. Each block of terms is added in the type of the arithmetic, and the blocks in
// float64. In plain float32, a million equal terms would be off by 1%.
#pragma once

#include <cstdint>

#include "tf_ops/kernels/core/arithmetic.h"

namespace tf_ops {

inline constexpr int64_t kSumBlock = 256;

// Adds one block's sums to the totals, and replaces them with the totals so far.
template <typename T>
TF_OPS_INLINE void Carry(T* sums, double* totals, int64_t size, bool is_first_block) {
  for (int64_t i = 0; i < size; ++i) {
    totals[i] = (is_first_block ? 0 : totals[i]) + sums[i];
    sums[i] = totals[i];
  }
}

}  // namespace tf_ops
