// A rule is a struct with:
//   kName, kSlots, kHypers  Its names.
//   kFormula                The rule in NumPy's notation. The docs show it and the tests run it.
//   Terms<V>                The values that stay the same for a whole step.
//   Prepare(hypers...)      Optional. Computes the terms, once a step and in float64. Without it
//                           the terms are the hyperparameters.
//   Update(terms, grad, var, slots...)
//   kKeepsUntrainedRows     Optional. True if nothing changes while the gradient and all slots are
//                           zero, which lets a sweep pass over rows that were never trained.
//
// A layerwise rule, whose step length depends on the whole variable, has instead of Update:
//   Direction(terms, grad, var, slots...)  Updates the slots and returns the direction.
//   Rate(terms, var_norm, direction_norm, size)  So that var -= rate * direction.
//
// A row-wise rule has a slot of Extent::kRow. Update only reads it, after:
//   Accumulate(slot, mean_square)  Its new value, given the mean square of the row's gradient.
//                                  A mean square of zero must change nothing.
#pragma once

#include <array>
#include <optional>

#include "tf_ops/kernels/core/arithmetic.h"
#include "tf_ops/kernels/core/location.h"
#include "tf_ops/kernels/core/state.h"

namespace tf_ops {

// A slot as a rule declares it: `"m"`, or `{"accum", Extent::kRow}`.
struct Slot {
  constexpr Slot(const char* name, Extent extent = Extent::kElement) : name(name), extent(extent) {}

  const char* name;
  Extent extent;
};

// A hyperparameter: `"lr"`, or with a default `{"epsilon", 1e-8}`.
struct Hyper {
  constexpr Hyper(const char* name) : name(name) {}
  constexpr Hyper(const char* name, double fallback) : name(name), fallback(fallback) {}

  const char* name;
  std::optional<double> fallback;
};

}  // namespace tf_ops
