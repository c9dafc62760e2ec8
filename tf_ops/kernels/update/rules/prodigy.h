#pragma once

#include "tf_ops/kernels/update/rules/adam.h"

namespace tf_ops::rules {

// Prodigy (Mishchenko and Defazio, 2023): Adam at a rate in proportion to d, its estimate of the
// distance to the solution. The caller makes `next_d` of all variables' sums of
// grad * (start - var) and of the new abs(s).
struct Prodigy {
  static constexpr Name kName = "prodigy";
  static constexpr Slot kSlots[] = {
      "s", {"start", Extent::kElement, Slot::kMeasuredOnly}, "m", "v"};
  static constexpr Hyper kHypers[] = {"lr",           "beta1", "beta2",  "epsilon", "beta3",
                                      "weight_decay", "d",     "next_d", "s_weight"};
  static constexpr auto kFormula = R"(
    s = beta3 * s + s_weight * grad
    m = beta1 * m + (1 - beta1) * d * grad
    v = beta2 * v + (1 - beta2) * (d * grad)**2
    var -= lr * d * (m / (sqrt(v) + next_d * epsilon) + weight_decay * var))";

  template <typename V>
  struct Terms {
    Average<V> first, second, third;
    V d, step_size, epsilon, weight_decay;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S beta1, S beta2, S epsilon, S beta3, S weight_decay,
                                        S d, S next_d, S s_weight) {
    return {Keeping(beta1), Keeping(beta2),   {beta3, s_weight}, d,
            lr * d,         next_d * epsilon, weight_decay};
  }

  template <typename V>
  TF_OPS_INLINE static Addends<V> Measure(const Terms<V>& t, V grad, V var, V s, V start) {
    return {grad * (start - var), Abs(t.third.Next(s, grad))};
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& s, V&, V& m, V& v) {
    s = t.third.Next(s, grad);
    Adam::UpdateMoments(t, t.d * grad, m, v);
    var = var - t.step_size * (m / (Sqrt(v) + t.epsilon) + t.weight_decay * var);
  }
};

}  // namespace tf_ops::rules
