#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// Lion (Chen et al., 2023): every weight moves by the same distance.
struct Lion {
  static constexpr Name kName = "lion";
  static constexpr bool kKeepsUntrainedRows = true;
  static constexpr Slot kSlots[] = {"m"};
  static constexpr Hyper kHypers[] = {"lr", "beta1", "beta2"};
  static constexpr auto kFormula = R"(
    var -= lr * sign(beta1 * m + (1 - beta1) * grad)
    m = beta2 * m + (1 - beta2) * grad)";

  template <typename V>
  struct Terms {
    Average<V> direction, momentum;
    V lr;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S beta1, S beta2) {
    return {Keeping(beta1), Keeping(beta2), lr};
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& m) {
    var = var - t.lr * Sign(t.direction.Next(m, grad));
    m = t.momentum.Next(m, grad);
  }
};

}  // namespace tf_ops::rules
