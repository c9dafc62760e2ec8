#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// NovoGrad (Ginsburg et al., 2019): momentum over gradients that are divided by an average of their
// whole norm.
struct NovoGrad {
  static constexpr Name kName = "novograd";
  static constexpr Slot kSlots[] = {"m", {"v", Extent::kVariable}};
  static constexpr Hyper kHypers[] = {"lr", "beta1", "beta2", "epsilon", "weight_decay"};
  static constexpr auto kFormula = R"(
    v = beta2 * v + (1 - beta2) * sum(grad**2)
    m = beta1 * m - lr * (grad / (sqrt(v) + epsilon) + weight_decay * var)
    var += m)";

  template <typename V>
  struct Terms {
    Average<V> second;
    V lr, beta1, epsilon, weight_decay, v;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S beta1, S beta2, S epsilon, S weight_decay) {
    return {Keeping(beta2), lr, beta1, epsilon, weight_decay, S(0)};
  }

  template <typename V>
  TF_OPS_INLINE static Addends<V> Measure(const Terms<V>&, V grad) {
    return {grad * grad, V(0)};
  }

  template <typename S>
  TF_OPS_INLINE static void Settle(Terms<S>& t, Reduced<S> squares, S& v) {
    t.v = v = t.second.Next(v, squares.first);
  }

  template <typename V>
  TF_OPS_INLINE static void Descend(const Terms<V>& t, V grad, V v, V& var, V& m) {
    m = t.beta1 * m - t.lr * (grad / (Sqrt(v) + t.epsilon) + t.weight_decay * var);
    var = var + m;
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& m, V&) {
    Descend(t, grad, t.v, var, m);
  }
};

// As in TensorFlow Addons, the largest v so far is kept for each element.
struct AmsNovoGrad : NovoGrad {
  static constexpr Name kName = "novograd_amsgrad";
  static constexpr Slot kSlots[] = {"m", {"v", Extent::kVariable}, "vhat"};
  static constexpr auto kFormula = R"(
    v = beta2 * v + (1 - beta2) * sum(grad**2)
    vhat = maximum(vhat, v)
    m = beta1 * m - lr * (grad / (sqrt(vhat) + epsilon) + weight_decay * var)
    var += m)";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& m, V&, V& vhat) {
    vhat = Max(t.v, vhat);
    Descend(t, grad, vhat, var, m);
  }
};

}  // namespace tf_ops::rules
