#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// Adafactor (Shazeer and Stern, 2018), for a variable of rank 0 or 1, whose second moment is kept
// whole.
struct Adafactor {
  static constexpr Name kName = "adafactor";
  static constexpr Slot kSlots[] = {"v"};
  static constexpr Hyper kHypers[] = {"lr", "beta2", "epsilon1", "epsilon2", "clip_threshold"};
  static constexpr auto kFormula = R"(
    v = beta2 * v + (1 - beta2) * (grad**2 + epsilon1)
    u = grad / sqrt(v)
    var_rms, u_rms = norm(var) / sqrt(size(var)), norm(u) / sqrt(size(u))
    var -= lr * maximum(epsilon2, var_rms) * u / maximum(1, u_rms / clip_threshold))";

  template <typename V>
  struct Terms {
    V lr, beta2, epsilon1, epsilon2, clip_threshold;
  };

  template <typename V>
  TF_OPS_INLINE static V Moment(const Terms<V>& t, V grad, V v) {
    return t.beta2 * v + (1 - t.beta2) * (grad * grad + t.epsilon1);
  }

  template <typename V>
  TF_OPS_INLINE static Addends<V> Measure(const Terms<V>& t, V grad, V var, V v) {
    return Squares(grad, var, Moment(t, grad, v));
  }

  template <typename V>
  TF_OPS_INLINE static Addends<V> Squares(V grad, V var, V v) {
    const V u = grad / Sqrt(v);
    return {var * var, u * u};
  }

  template <typename S>
  TF_OPS_INLINE static void Settle(Terms<S>& t, Reduced<S> squares) {
    const S var_rms = Sqrt(squares.first / squares.size),
            u_rms = Sqrt(squares.second / squares.size);
    t.lr = t.lr * Max(var_rms, t.epsilon2) / Max(u_rms / t.clip_threshold, S(1));
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& v) {
    v = Moment(t, grad, v);
    Descend(t, grad, var, v);
  }

  template <typename V>
  TF_OPS_INLINE static void Descend(const Terms<V>& t, V grad, V& var, V v) {
    var = var - t.lr * (grad / Sqrt(v));
  }
};

// For a variable of rank 2 or more. The op ResourceFactorMoment has just brought v up to date.
struct FactoredAdafactor : Adafactor {
  static constexpr Name kName = "factored_adafactor";
  static constexpr auto kFormula = R"(
    u = grad / sqrt(v)
    var_rms, u_rms = norm(var) / sqrt(size(var)), norm(u) / sqrt(size(u))
    var -= lr * maximum(epsilon2, var_rms) * u / maximum(1, u_rms / clip_threshold))";

  template <typename V>
  TF_OPS_INLINE static Addends<V> Measure(const Terms<V>&, V grad, V var, V v) {
    return Squares(grad, var, v);
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& v) {
    Descend(t, grad, var, v);
  }
};

}  // namespace tf_ops::rules
