#pragma once

#include "tf_ops/kernels/update/rules/lamb.h"

namespace tf_ops::rules {

// StableAdamW (Wortsman et al., 2023): AdamW whose rate falls while the second moment lags behind
// the gradient.
struct StableAdamW {
  static constexpr Name kName = "stable_adamw";
  static constexpr Slot kSlots[] = {"v", "m"};
  static constexpr Hyper kHypers[] = {"lr",          "beta1",       "beta2",       "epsilon",
                                      "beta1_power", "beta2_power", "weight_decay"};
  static constexpr auto kFormula = R"(
    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
    rms = sqrt(mean(grad**2 / maximum(v / (1 - beta2_power), epsilon**2)))
    u = m / (1 - beta1_power) / (sqrt(v / (1 - beta2_power)) + epsilon) + weight_decay * var
    var -= lr / maximum(rms, 1) * u)";

  template <typename V>
  struct Terms {
    Average<V> first, second;
    V lr, m_weight, v_weight, epsilon, weight_decay, largest_ratio;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S beta1, S beta2, S epsilon, S beta1_power,
                                        S beta2_power, S weight_decay) {
    return {Keeping(beta1),        Keeping(beta2), lr,           1 / (1 - beta1_power),
            1 / (1 - beta2_power), epsilon,        weight_decay, (1 - beta2_power) / (1 - beta2)};
  }

  template <typename V>
  TF_OPS_INLINE static Addends<V> Measure(const Terms<V>& t, V grad, V, V v) {
    const V square = grad * grad, moment = t.second.Next(v, square) * t.v_weight;
    // The square of a tiny epsilon may be zero. Where a square overflows, the ratio has its limit.
    const V ratio = Select(square == V(0), square, square / Max(moment, t.epsilon * t.epsilon));
    return {Select(square == V(INFINITY), t.largest_ratio, ratio), V(0)};
  }

  template <typename S>
  TF_OPS_INLINE static void Settle(Terms<S>& t, Reduced<S> ratios) {
    t.lr = t.lr / Max(Sqrt(ratios.first / ratios.size), S(1));
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& v, V& m) {
    var = var - t.lr * Lamb::Direction(t, grad, var, m, v);
  }
};

}  // namespace tf_ops::rules
