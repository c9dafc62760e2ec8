// The slices of a sparse gradient in order of their rows.
#pragma once

#include <memory>

#include "tf_ops/kernels/core/gradient.h"

namespace tf_ops::cpu {

// The position of the first index outside [0, rows), or -1.
int64_t FindBadIndex(Array indices, int64_t count, int64_t rows);

// Slices of one row keep their given order, so that their sum is the same on every run.
class SortedSlices {
 public:
  SortedSlices() = default;

  // Allocates. Sort does the work, and may run on another thread.
  explicit SortedSlices(const Gradient& grad);
  void Sort(const Gradient& grad);

  int64_t row(int64_t i) const { return keys_[i] >> slice_bits_; }
  int64_t slice(int64_t i) const { return keys_[i] & ((uint64_t{1} << slice_bits_) - 1); }

  // The first i whose row is at least `row`.
  int64_t LowerBound(int64_t row) const;

 private:
  int64_t count_ = 0;
  int slice_bits_ = 0;
  std::unique_ptr<uint64_t[]> buffer_;
  uint64_t* keys_ = nullptr;  // Row and slice, packed.
};

}  // namespace tf_ops::cpu
