#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// A gradient step, then the proximal step of L1 and L2 penalties (Duchi and Singer, 2009).
struct ProximalGradientDescent {
  static constexpr Name kName = "proximal_gradient_descent";
  static constexpr std::array<Slot, 0> kSlots = {};
  static constexpr Hyper kHypers[] = {"lr", "l1", "l2"};
  static constexpr auto kFormula = "var = shrink(var - lr * grad, lr * l1) / (1 + lr * l2)";

  template <typename V>
  struct Terms {
    V lr, l1, l2;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S l1, S l2) {
    return {lr, Max(l1, S(0)), l2};
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var) {
    var = Shrink(var - t.lr * grad, t.lr * t.l1) / (1 + t.lr * t.l2);
  }
};

// The same at Adagrad's rate.
struct ProximalAdagrad : ProximalGradientDescent {
  static constexpr Name kName = "proximal_adagrad";
  static constexpr Slot kSlots[] = {"accum"};
  static constexpr auto kFormula = R"(
    accum += grad**2
    rate = lr / sqrt(accum)
    var = shrink(var - rate * grad, rate * l1) / (1 + rate * l2))";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& accum) {
    accum = accum + grad * grad;
    ProximalGradientDescent::Update(Terms<V>{t.lr / Sqrt(accum), t.l1, t.l2}, grad, var);
  }
};

}  // namespace tf_ops::rules
