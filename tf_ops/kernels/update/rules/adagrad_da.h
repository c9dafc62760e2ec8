#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// Adagrad by dual averaging (Duchi, Hazan and Singer, 2011): the weights follow from the sums.
struct AdagradDa {
  static constexpr Name kName = "adagrad_da";
  static constexpr Slot kSlots[] = {"gradient_accumulator", "gradient_squared_accumulator"};
  static constexpr Hyper kHypers[] = {"lr", "l1", "l2", "step"};
  static constexpr auto kFormula = R"(
    gradient_accumulator += grad
    gradient_squared_accumulator += grad**2
    divisor = step * lr * l2 + sqrt(gradient_squared_accumulator)
    var = -lr * shrink(gradient_accumulator, step * l1) / divisor)";

  template <typename V>
  struct Terms {
    V minus_lr, l1, l2;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S l1, S l2, S step) {
    return {-lr, step * Max(l1, S(0)), step * lr * l2};
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& sum, V& squares) {
    sum = sum + grad;
    squares = squares + grad * grad;
    var = t.minus_lr * Shrink(sum, t.l1) / (t.l2 + Sqrt(squares));
  }
};

}  // namespace tf_ops::rules
