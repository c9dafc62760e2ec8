#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// AddSign (Bello et al., 2017): a longer step where the gradient agrees with its average.
struct AddSign {
  static constexpr Name kName = "add_sign";
  static constexpr bool kKeepsUntrainedRows = true;
  static constexpr Slot kSlots[] = {"m"};
  static constexpr Hyper kHypers[] = {"lr", "alpha", "sign_decay", "beta"};
  static constexpr auto kFormula = R"(
    m = beta * m + (1 - beta) * grad
    var -= lr * (alpha + sign_decay * sign(grad) * sign(m)) * grad)";

  // The rates for a gradient that agrees with m in sign, for one that does not, and for a zero m.
  template <typename V>
  struct Terms {
    V agreeing, opposing, neutral;
    Average<V> average;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S alpha, S sign_decay, S beta) {
    return {lr * (alpha + sign_decay), lr * (alpha - sign_decay), lr * alpha, Keeping(beta)};
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& m) {
    m = t.average.Next(m, grad);
    const V along = Select(grad < V(0), -m, m);
    var =
        var - grad * Select(along > V(0), t.agreeing, Select(along < V(0), t.opposing, t.neutral));
  }
};

// PowerSign, from the same paper: the agreement is an exponent.
struct PowerSign : AddSign {
  static constexpr Name kName = "power_sign";
  static constexpr Hyper kHypers[] = {"lr", "logbase", "sign_decay", "beta"};
  static constexpr auto kFormula = R"(
    m = beta * m + (1 - beta) * grad
    var -= lr * exp(logbase * sign_decay * sign(grad) * sign(m)) * grad)";

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S logbase, S sign_decay, S beta) {
    return {lr * Exp(logbase * sign_decay), lr * Exp(-logbase * sign_decay), lr, Keeping(beta)};
  }
};

}  // namespace tf_ops::rules
