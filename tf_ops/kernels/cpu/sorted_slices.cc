#include "tf_ops/kernels/cpu/sorted_slices.h"

#include <algorithm>
#include <new>

#include "tf_ops/kernels/cpu/radix_sort.h"

namespace tf_ops::cpu {
namespace {

template <typename Index>
int64_t FindBad(const Index* indices, int64_t count, int64_t rows) {
  // First without a branch. The sign bit shows an index below zero, or above the last row.
  uint64_t signs = 0;
#pragma GCC unroll 8
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t index = int64_t{indices[i]};
    signs |= index | (uint64_t(rows) - 1 - index);
  }
  for (int64_t i = 0; signs >> 63 && i < count; ++i) {
    if (static_cast<uint64_t>(int64_t{indices[i]}) >= static_cast<uint64_t>(rows)) return i;
  }
  return -1;
}

}  // namespace

int64_t FindBadIndex(Array indices, int64_t count, int64_t rows) {
  return indices.type == Type::kInt32 ? FindBad(indices.As<int32_t>(), count, rows)
                                      : FindBad(indices.As<int64_t>(), count, rows);
}

SortedSlices::SortedSlices(const Gradient& grad)
    : count_(grad.count), slice_bits_(BitsBelow(grad.count)) {
  // Not reached below 2^31 rows and 2^32 slices together.
  if (slice_bits_ + BitsBelow(grad.rows) > 63) throw std::bad_alloc();
  buffer_.reset(new uint64_t[2 * count_]);
  keys_ = buffer_.get();
}

void SortedSlices::Sort(const Gradient& grad) {
  for (int64_t i = 0; i < count_; ++i) keys_[i] = grad.indices.Integer(i) << slice_bits_ | i;
  if (std::is_sorted(keys_, keys_ + count_)) return;  // As our lookups' gradients are.
  keys_ = RadixSort(keys_, keys_ + count_, count_, slice_bits_, BitsBelow(grad.rows));
}

int64_t SortedSlices::LowerBound(int64_t row) const {
  return std::lower_bound(keys_, keys_ + count_, uint64_t(row) << slice_bits_) - keys_;
}

}  // namespace tf_ops::cpu
