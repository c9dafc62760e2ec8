// The arrays that a step reads and writes: a variable, its slots and its moving average.
#pragma once

#include "tf_ops/kernels/core/array.h"
#include "tf_ops/kernels/core/gradient.h"

namespace tf_ops {

inline constexpr int kMaxSlots = 6;
inline constexpr int kMaxState = kMaxSlots + 2;

// What an array has one value for.
enum class Extent : int8_t { kElement, kRow, kVariable };

// How a result gets into a narrower type.
enum class Rounding : int8_t { kNearest, kStochastic };

struct Format {
  Type type = Type::kFloat32;
  Extent extent = Extent::kElement;
  Rounding rounding = Rounding::kNearest;
};

struct State {
  void* data = nullptr;
  Format format;

  TF_OPS_INLINE Array array() const { return {data, format.type}; }

  // How many values it has for a row of the variable.
  TF_OPS_INLINE int64_t PerRow(int64_t width) const {
    return format.extent == Extent::kElement ? width : format.extent == Extent::kRow ? 1 : 0;
  }
};

// One variable's part in a job.
struct Target {
  State state[kMaxState];  // The variable, the rule's slots and, if in use, the average.
  Gradient grad;
  int32_t turns = 0;  // If positive, the rows that slices do not name take turns. See Turn.
};

// A table is cut into `turns` blocks of consecutive rows, and each step is the turn of one.
struct Turn {
  int64_t begin, end;

  TF_OPS_INLINE static int64_t Size(int64_t rows, int64_t turns) {
    return turns > 0 ? (rows + turns - 1) / turns : 0;
  }

  TF_OPS_INLINE static Turn Of(int64_t rows, int64_t turns, double step) {
    const int64_t block = turns > 0 && step >= 0 && step < 0x1p62 ? int64_t(step) % turns : 0;
    const int64_t size = Size(rows, turns);
    return {Min(block * size, rows), Min((block + 1) * size, rows)};
  }
};

}  // namespace tf_ops
