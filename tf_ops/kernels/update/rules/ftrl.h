#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// Follow the regularized leader (McMahan et al., 2013).
struct Ftrl {
  static constexpr Name kName = "ftrl";
  static constexpr Slot kSlots[] = {"accum", "linear"};
  static constexpr Hyper kHypers[] = {"lr", "l1", "l2", "lr_power", {"l2_shrinkage", 0}};
  static constexpr auto kFormula = R"(
    growth = (accum + grad**2)**-lr_power - accum**-lr_power
    accum += grad**2
    linear += grad + 2 * l2_shrinkage * var - growth / lr * var
    var = -shrink(linear, l1) / (accum**-lr_power / lr + 2 * l2))";

  template <typename V>
  struct Terms {
    V grad_weight, growth_weight, l1, two_l2, power, two_l2_shrinkage;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S l1, S l2, S lr_power, S l2_shrinkage) {
    return {S(1), 1 / lr, l1, 2 * l2, -lr_power, 2 * l2_shrinkage};
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& accum, V& linear) {
    const V before = Pow(accum, t.power);
    accum = accum + grad * grad;
    const V after = Pow(accum, t.power);
    linear = linear + (t.grad_weight * (grad + t.two_l2_shrinkage * var) -
                       (after - before) * t.growth_weight * var);
    // The Select keeps 0 / 0 out of a weight whose accumulator is still zero.
    var = Select(Abs(linear) <= t.l1, V(0),
                 -Shrink(linear, t.l1) / (after * t.growth_weight + t.two_l2));
  }
};

// Ftrl that stores lr * linear, and so also works where lr is zero.
struct ScaledFtrl : Ftrl {
  static constexpr Name kName = "scaled_ftrl";
  static constexpr auto kFormula = R"(
    growth = (accum + grad**2)**-lr_power - accum**-lr_power
    accum += grad**2
    linear += lr * (grad + 2 * l2_shrinkage * var) - growth * var
    var = -shrink(linear, lr * l1) / (accum**-lr_power + 2 * lr * l2))";

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S l1, S l2, S lr_power, S l2_shrinkage) {
    return {lr, S(1), lr * l1, 2 * lr * l2, -lr_power, 2 * l2_shrinkage};
  }
};

}  // namespace tf_ops::rules
