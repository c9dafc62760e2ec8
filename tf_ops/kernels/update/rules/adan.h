#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// Adan (Xie et al., 2022): Nesterov's momentum, from the change between successive gradients.
struct Adan {
  static constexpr Name kName = "adan";
  static constexpr Slot kSlots[] = {"m", "d", "n", "last"};
  static constexpr Hyper kHypers[] = {"lr",      "beta1",        "beta2", "beta3",
                                      "epsilon", "weight_decay", "step"};
  static constexpr auto kFormula = R"(
    change = where(step > 1, grad - last, 0)
    m = beta1 * m + (1 - beta1) * grad
    d = beta2 * d + (1 - beta2) * change
    n = beta3 * n + (1 - beta3) * (grad + beta2 * change)**2
    last = grad
    u = m / (1 - beta1**step) + beta2 * d / (1 - beta2**step)
    var = (var - lr * u / (sqrt(n / (1 - beta3**step)) + epsilon)) / (1 + lr * weight_decay))";

  template <typename V>
  struct Terms {
    Average<V> first, second, third;
    V m_weight, d_weight, n_weight, epsilon, decay, step;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S beta1, S beta2, S beta3, S epsilon, S weight_decay,
                                        S step) {
    return {Keeping(beta1),
            Keeping(beta2),
            Keeping(beta3),
            lr / (1 - Pow(beta1, step)),
            lr * beta2 / (1 - Pow(beta2, step)),
            1 / (1 - Pow(beta3, step)),
            epsilon,
            lr * weight_decay / (1 + lr * weight_decay),
            step};
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& m, V& d, V& n, V& last) {
    const V change = Select(t.step > V(1), grad - last, V(0)),
            ahead = grad + t.second.keep * change;
    m = t.first.Next(m, grad);
    d = t.second.Next(d, change);
    n = t.third.Next(n, ahead * ahead);
    last = grad;
    var = var - (t.m_weight * m + t.d_weight * d) / (Sqrt(n * t.n_weight) + t.epsilon);
    var = var - t.decay * var;
  }
};

}  // namespace tf_ops::rules
