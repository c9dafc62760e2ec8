#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

struct GradientDescent {
  static constexpr Name kName = "gradient_descent";
  static constexpr std::array<Slot, 0> kSlots = {};
  static constexpr Hyper kHypers[] = {"lr"};
  static constexpr auto kFormula = "var -= lr * grad";

  template <typename V>
  struct Terms {
    V lr;
  };

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var) {
    var = var - t.lr * grad;
  }
};

}  // namespace tf_ops::rules
