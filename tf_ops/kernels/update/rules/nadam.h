#pragma once

#include "tf_ops/kernels/update/rules/adam.h"

namespace tf_ops::rules {

// Nadam with Dozat's (2016) schedule of momentum. The caller gives this step's momentum `mu`, the
// next one's, and the product of all up to this one.
struct Nadam {
  static constexpr Name kName = "nadam";
  static constexpr bool kKeepsUntrainedRows = true;
  static constexpr Slot kSlots[] = {"m", "v"};
  static constexpr Hyper kHypers[] = {"lr",          "beta1", "beta2",   "epsilon",
                                      "beta2_power", "mu",    "mu_next", "mu_product"};
  static constexpr auto kFormula = R"(
    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
    ahead = mu_next * m / (1 - mu_product * mu_next) + (1 - mu) * grad / (1 - mu_product)
    var -= lr * ahead / (sqrt(v / (1 - beta2_power)) + epsilon))";

  template <typename V>
  struct Terms {
    Average<V> first, second;
    V m_weight, grad_weight, v_weight, epsilon;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S beta1, S beta2, S epsilon, S beta2_power, S mu,
                                        S mu_next, S mu_product) {
    return {Keeping(beta1),
            Keeping(beta2),
            lr * mu_next / (1 - mu_product * mu_next),
            lr * (1 - mu) / (1 - mu_product),
            1 / (1 - beta2_power),
            epsilon};
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& m, V& v) {
    Adam::UpdateMoments(t, grad, m, v);
    var = var - (t.m_weight * m + t.grad_weight * grad) / (Sqrt(v * t.v_weight) + t.epsilon);
  }
};

}  // namespace tf_ops::rules
