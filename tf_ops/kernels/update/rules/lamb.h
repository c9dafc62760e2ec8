#pragma once

#include "tf_ops/kernels/update/rules/adam.h"

namespace tf_ops::rules {

// LAMB (You et al., 2020): Adam's direction, at a length in proportion to the variable's norm.
// `weight_decay` is part of that direction. Where `adapt` is zero, the length is Adam's.
struct Lamb {
  static constexpr Name kName = "lamb";
  static constexpr Slot kSlots[] = {"m", "v"};
  static constexpr Hyper kHypers[] = {
      "lr",        "beta1", "beta2", "epsilon", "beta1_power", "beta2_power", {"weight_decay", 0},
      {"adapt", 1}};
  static constexpr auto kFormula = R"(
    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
    u = m / (1 - beta1_power) / (sqrt(v / (1 - beta2_power)) + epsilon) + weight_decay * var
    var -= lr * where(adapt * norm(var) * norm(u) > 0, norm(var) / norm(u), 1) * u)";

  template <typename V>
  struct Terms {
    Average<V> first, second;
    V lr, m_weight, v_weight, epsilon, weight_decay, adapt;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S beta1, S beta2, S epsilon, S beta1_power,
                                        S beta2_power, S weight_decay, S adapt) {
    return {Keeping(beta1),        Keeping(beta2), lr,           1 / (1 - beta1_power),
            1 / (1 - beta2_power), epsilon,        weight_decay, adapt};
  }

  template <typename AnyTerms, typename V>
  TF_OPS_INLINE static V Direction(const AnyTerms& t, V grad, V var, V& m, V& v) {
    Adam::UpdateMoments(t, grad, m, v);
    return m * t.m_weight / (Sqrt(v * t.v_weight) + t.epsilon) + t.weight_decay * var;
  }

  template <typename V>
  TF_OPS_INLINE static Addends<V> Measure(const Terms<V>& t, V grad, V var, V m, V v) {
    const V u = Direction(t, grad, var, m, v);
    return {var * var, u * u};
  }

  template <typename S>
  TF_OPS_INLINE static void Settle(Terms<S>& t, Reduced<S> squares) {
    const S var_norm = Sqrt(squares.first), u_norm = Sqrt(squares.second);
    t.lr = t.lr * Select(t.adapt * var_norm * u_norm > S(0), var_norm / u_norm, S(1));
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& m, V& v) {
    var = var - t.lr * Direction(t, grad, var, m, v);
  }
};

}  // namespace tf_ops::rules
