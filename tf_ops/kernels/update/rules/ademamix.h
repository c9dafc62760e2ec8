#pragma once

#include "tf_ops/kernels/update/rules/adam.h"

namespace tf_ops::rules {

// AdEMAMix (Pagliardini, Ablin and Grangier, 2024): Adam with a second, much slower momentum.
struct AdEmaMix {
  static constexpr Name kName = "ademamix";
  static constexpr bool kKeepsUntrainedRows = true;
  static constexpr Slot kSlots[] = {"m", "v", "slow"};
  static constexpr Hyper kHypers[] = {"lr",          "beta1",       "beta2", "epsilon",
                                      "beta1_power", "beta2_power", "beta3", "alpha"};
  static constexpr auto kFormula = R"(
    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
    slow = beta3 * slow + (1 - beta3) * grad
    var -= lr * (m / (1 - beta1_power) + alpha * slow) / (sqrt(v / (1 - beta2_power)) + epsilon))";

  template <typename V>
  struct Terms {
    Average<V> first, second, third;
    V m_weight, slow_weight, v_weight, epsilon;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S beta1, S beta2, S epsilon, S beta1_power,
                                        S beta2_power, S beta3, S alpha) {
    return {Keeping(beta1), Keeping(beta2),        Keeping(beta3), lr / (1 - beta1_power),
            lr * alpha,     1 / (1 - beta2_power), epsilon};
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& m, V& v, V& slow) {
    Adam::UpdateMoments(t, grad, m, v);
    slow = t.third.Next(slow, grad);
    var = var - (t.m_weight * m + t.slow_weight * slow) / (Sqrt(v * t.v_weight) + t.epsilon);
  }
};

}  // namespace tf_ops::rules
