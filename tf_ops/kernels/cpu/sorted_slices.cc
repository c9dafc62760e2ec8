#include "tf_ops/kernels/cpu/sorted_slices.h"

#include <algorithm>
#include <new>

namespace tf_ops::cpu {
namespace {

constexpr int kMaxDigitBits = 11;  // Keeps the counts in the first-level cache.
constexpr int64_t kMinRadixCount = 256;

template <typename Index>
int64_t FindBad(const Index* indices, int64_t count, int64_t rows) {
  for (int64_t i = 0; i < count; ++i) {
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
  if (count_ < kMinRadixCount) return std::sort(keys_, keys_ + count_);

  // A stable radix sort of the row bits alone.
  const int row_bits = BitsBelow(grad.rows);
  const int passes = (row_bits + kMaxDigitBits - 1) / kMaxDigitBits;
  uint64_t* other = keys_ + count_;
  for (int pass = 0; pass < passes; ++pass) {
    const int digit_bits = (row_bits + passes - 1) / passes;
    const int shift = slice_bits_ + pass * digit_bits;
    const uint64_t mask = (uint64_t{1} << digit_bits) - 1;
    const uint64_t* const begin = keys_;
    const uint64_t* const end = keys_ + count_;
    int64_t starts[(1 << kMaxDigitBits) + 1] = {};
    for (const uint64_t* key = begin; key != end; ++key) ++starts[(*key >> shift & mask) + 1];
    for (uint64_t digit = 0; digit < mask; ++digit) starts[digit + 1] += starts[digit];
    for (const uint64_t* key = begin; key != end; ++key) {
      const uint64_t value = *key;
      other[starts[value >> shift & mask]++] = value;
    }
    std::swap(keys_, other);
  }
}

int64_t SortedSlices::LowerBound(int64_t row) const {
  return std::lower_bound(keys_, keys_ + count_, uint64_t(row) << slice_bits_) - keys_;
}

}  // namespace tf_ops::cpu
