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
};

}  // namespace tf_ops
