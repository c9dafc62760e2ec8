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
  TF_OPS_INLINE static V Direction(const Terms<V>& t, V grad, V, V& v) {
    v = t.beta2 * v + (1 - t.beta2) * (grad * grad + t.epsilon1);
    return grad / Sqrt(v);
  }

  template <typename S>
  TF_OPS_INLINE static S Rate(const Terms<S>& t, S var_norm, S direction_norm, S size) {
    return t.lr * Max(var_norm / Sqrt(size), t.epsilon2) /
           Max(direction_norm / Sqrt(size) / t.clip_threshold, S(1));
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
  TF_OPS_INLINE static V Direction(const Terms<V>&, V grad, V, V& v) {
    return grad / Sqrt(v);
  }
};

}  // namespace tf_ops::rules
