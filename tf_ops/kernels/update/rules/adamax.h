#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// Adam with the infinity norm (Kingma and Ba, 2015).
struct AdaMax {
  static constexpr Name kName = "adamax";
  static constexpr bool kKeepsUntrainedRows = true;
  static constexpr Slot kSlots[] = {"m", "v"};
  static constexpr Hyper kHypers[] = {"lr", "beta1", "beta2", "epsilon", "beta1_power"};
  static constexpr auto kFormula = R"(
    m = beta1 * m + (1 - beta1) * grad
    v = maximum(beta2 * v, abs(grad))
    var -= lr / (1 - beta1_power) * m / (v + epsilon))";

  template <typename V>
  struct Terms {
    Average<V> first;
    V step_size, beta2, epsilon;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S beta1, S beta2, S epsilon, S beta1_power) {
    return {Keeping(beta1), lr / (1 - beta1_power), beta2, epsilon};
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& m, V& v) {
    m = t.first.Next(m, grad);
    v = Max(Abs(grad), t.beta2 * v);
    var = var - t.step_size * m / (v + t.epsilon);
  }
};

}  // namespace tf_ops::rules
