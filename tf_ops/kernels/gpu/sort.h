// Sorts slices by their rows, and finds the slices of each row.
#pragma once

#include <new>

#include "tf_ops/kernels/gpu/runs.h"
#include "tf_ops/kernels/gpu/source.h"

namespace tf_ops::gpu {

// Sorts by the bits [begin, end), and keeps the order of keys that are equal in them.
const uint64_t* Sort(uint64_t* keys, int64_t count, int begin, int end, const Device& device);

template <typename RowOf>
struct PackKeys {
  RowOf row_of;
  int64_t rows;
  int slice_bits;
  uint64_t* keys;

  TF_OPS_INLINE void operator()(int64_t i) const {
    const int64_t row = row_of(i);
    keys[i] = uint64_t(row >= 0 && row < rows ? row : rows) << slice_bits | i;
  }
};

// Gives a source its keys. row_of(slice) runs on the device, once for each slice.
template <typename RowOf>
Source SortByRow(Source source, RowOf row_of, const Device& device) {
  source.mode = Source::kInOrder;
  source.slice_bits = BitsBelow(source.count);
  const int bits = source.slice_bits + BitsBelow(source.rows + 1);
  if (bits > 63) throw std::bad_alloc();
  if (source.count == 0) return source;
  uint64_t* keys = Allocate<uint64_t>(device, source.count);
  ForEach(device, source.count, PackKeys<RowOf>{row_of, source.rows, source.slice_bits, keys});
  source.keys = Sort(keys, source.count, source.slice_bits, bits, device);
  return source;
}

// For SumRuns: the keys of each row. A run is known by its first key.
struct RowRuns {
  Source sorted;

  TF_OPS_INLINE int64_t terms() const { return sorted.count; }
  TF_OPS_INLINE int64_t longest() const { return sorted.count; }
  TF_OPS_INLINE int64_t count() const { return sorted.count; }
  TF_OPS_INLINE Span At(int64_t key) const { return sorted.BeginsRow(key) ? Around(key) : Span(); }

  TF_OPS_INLINE Span Around(int64_t key) const {
    const int64_t row = sorted.row(key), next = key + 1;
    if (row >= sorted.rows) return {};
    const int64_t before = Gallop(key, [&](int64_t i) { return sorted.row(key - 1 - i) != row; });
    const int64_t after =
        Gallop(sorted.count - next, [&](int64_t i) { return sorted.row(next + i) != row; });
    return {key - before, key - before, next + after};
  }
};

}  // namespace tf_ops::gpu
