// A rule is a struct with:
//   kName, kSlots, kHypers  Its names.
//   kFormula                The rule in NumPy's notation. The docs show it and the tests run it.
//   Terms<V>                The values that stay the same for a whole step.
//   Prepare(hypers...)      Optional. Computes the terms, once a step and in float64. Without it
//                           the terms are the hyperparameters.
//   Update(terms, grad, var, slots...)
//   kKeepsUntrainedRows     Optional. True if nothing changes while the gradient and all slots are
//                           zero, which lets a sweep pass over rows that were never trained.
//   kSeesRows               Optional. True if Update takes `named` before grad, which is 0 in the
//                           rows that a sparse gradient does not name, and otherwise 1.
//
// A rule whose step depends on the whole variable gets a read-only pass before Update:
//   Measure(terms, grad, var, slots...)  An element's Addends. It takes only as many of these
//                                        arguments as it reads, and the others are not loaded.
//   Settle(terms, reduced)  Changes the terms, given the sums. A slot of Extent::kVariable comes
//                           as a third argument, and only Settle may use it. Without Settle, the
//                           pass runs only in the op ResourceMeasureRule, which returns the sums.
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
  enum Access { kWritten, kMeasuredOnly };  // Update must not use the latter.

  constexpr Slot(const char* name, Extent extent = Extent::kElement, Access access = kWritten)
      : name(name), extent(extent), access(access) {}

  const char* name;
  Extent extent;
  Access access;
};

template <typename V>
struct Addends {
  V first, second;
};

// The sums of the Addends, and how many elements gave them.
template <typename S>
struct Reduced {
  S first, second, size;
};

// A hyperparameter: `"lr"`, or with a default `{"epsilon", 1e-8}`.
struct Hyper {
  constexpr Hyper(const char* name) : name(name) {}
  constexpr Hyper(const char* name, double fallback) : name(name), fallback(fallback) {}

  const char* name;
  std::optional<double> fallback;
};

}  // namespace tf_ops
