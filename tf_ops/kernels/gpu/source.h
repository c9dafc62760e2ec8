// A gradient as kernels read it: cut into quads, with sparse slices sorted and summed.
#pragma once

#include "tf_ops/kernels/core/state.h"
#include "tf_ops/kernels/gpu/grid.h"
#include "tf_ops/kernels/gpu/quad.h"
#include "tf_ops/kernels/gpu/search.h"

namespace tf_ops::gpu {

// A quad of a variable, and the slices of the gradient that fall on it.
struct Place {
  int lanes = 0;  // Zero where there is nothing to do.
  int64_t offset = 0, column = 0;
  int64_t first = -1;  // The first of its sorted slices, or -1 for a row that is not named.
};

struct Source {
  enum Mode : int8_t {
    kElements,   // A dense gradient, or with null values none.
    kAllRows,    // The others have `keys`. Here and for kNamedRows, `values` holds a row's sum at
    kNamedRows,  // the place of its first key.
    kInOrder,
    kTurn,  // Only the rows whose turn it is. With `turns`, kNamedRows visits those too.
  };

  Array values;
  const uint64_t* keys;  // Row and slice, packed and sorted. A bad index has the row `rows`.
  int64_t rows, width, count;
  Mode mode;
  int8_t slice_bits;
  bool broadcast;
  int32_t turns = 0;

  // A row, or -1 for none, and the first of its keys, or -1 if it is not named.
  struct Visit {
    int64_t row, first;
  };

  TF_OPS_INLINE int64_t row(int64_t i) const { return keys[i] >> slice_bits; }
  // Which row of `values` belongs to a key.
  TF_OPS_INLINE int64_t slice(int64_t i) const {
    return mode == kInOrder ? keys[i] & ((uint64_t{1} << slice_bits) - 1) : i;
  }
  TF_OPS_INLINE bool BeginsRow(int64_t i) const { return i == 0 || row(i) != row(i - 1); }

  // The first key of a row, or -1.
  TF_OPS_INLINE int64_t Find(int64_t wanted) const {
    const int64_t first = Bisect(0, count, [&](int64_t i) { return row(i) >= wanted; });
    return first < count && row(first) == wanted ? first : -1;
  }

  TF_OPS_INLINE int64_t visits() const {
    if (mode == kElements || mode == kAllRows) return rows;
    return (mode == kTurn ? 0 : count) + Turn::Size(rows, turns);
  }

  // For i below visits(). `step` chooses the turn.
  TF_OPS_INLINE Visit VisitAt(int64_t i, double step) const {
    if (mode == kElements) return {i, values.data ? i : -1};
    if (mode == kAllRows) return {i, Find(i)};
    const int64_t keyed = mode == kTurn ? 0 : count;
    if (i < keyed) return {BeginsRow(i) && row(i) < rows ? row(i) : -1, i};
    const int64_t in_turn = Turn::Of(rows, turns, step).begin + (i - keyed);
    return {in_turn < rows && Find(in_turn) < 0 ? in_turn : -1, -1};
  }

  TF_OPS_INLINE int64_t quads() const {
    return mode == kElements ? CeilDiv(rows * width, kQuad) : visits() * CeilDiv(width, kQuad);
  }

  // For a quad below quads().
  TF_OPS_INLINE Place Locate(int64_t quad, double step = 0) const {
    if (mode == kElements) {
      return {Lanes(quad * kQuad, rows * width), quad * kQuad, quad * kQuad, values.data ? 0 : -1};
    }
    const int64_t per_row = CeilDiv(width, kQuad), i = quad / per_row;
    const int64_t column = (quad - i * per_row) * kQuad;
    const Visit visit = VisitAt(i, step);
    if (visit.row < 0) return {};
    return {Lanes(column, width), visit.row * width + column, column, visit.first};
  }

  // The gradient at a place. For kInOrder, that of the place's i-th key.
  template <typename T>
  TF_OPS_INLINE Quad<T> Read(const Place& place, int64_t i) const {
    if (place.first < 0) return {};
    const int64_t start = slice(i) * width + place.column;
    return LoadOrRepeat<T>(values + (broadcast ? 0 : start), !broadcast, place.lanes);
  }

  // Whether key i is one more step for the place.
  TF_OPS_INLINE bool Continues(int64_t i) const {
    return mode == kInOrder && i < count && !BeginsRow(i);
  }
};

// Enqueues whatever sorting and summing the gradient needs.
Source MakeSource(const Gradient& grad, Repeats repeats, AbsentRows absent_rows,
                  const Device& device);

}  // namespace tf_ops::gpu
