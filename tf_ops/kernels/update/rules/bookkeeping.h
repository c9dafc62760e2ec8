// Rules that train nothing, but need the same loops.
#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// Leaves the step to the options: weight decay alone, or a moving average alone.
struct Keep {
  static constexpr Name kName = "keep";
  static constexpr std::array<Slot, 0> kSlots = {};
  static constexpr std::array<Hyper, 0> kHypers = {};
  static constexpr auto kFormula = "var = var";

  template <typename V>
  struct Terms {};

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>&, V, V&) {}
};

// Only measures: the sums of squares behind an L2 penalty, and behind the norm of its gradient.
struct Squares : Keep {
  static constexpr Name kName = "squares";

  template <typename V>
  TF_OPS_INLINE static Addends<V> Measure(const Terms<V>&, V grad, V var) {
    return {var * var, grad * grad};
  }
};

// Scatter-add, and the accumulation of gradients.
struct Add : Keep {
  static constexpr Name kName = "add";
  static constexpr auto kFormula = "var += grad";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>&, V grad, V& var) {
    var = var + grad;
  }
};

// Writes rows without making the variable copy-on-read, as stock's scatter_update would.
struct Assign : Keep {
  static constexpr Name kName = "assign";
  static constexpr auto kFormula = "var = grad";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>&, V grad, V& var) {
    var = grad;
  }
};

// Clears an accumulator in place. Assigning a constant would share its buffer and cost a copy.
struct Zero : Keep {
  static constexpr Name kName = "zero";
  static constexpr auto kFormula = "var = zeros_like(var)";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>&, V, V& var) {
    var = V(0);
  }
};

}  // namespace tf_ops::rules
