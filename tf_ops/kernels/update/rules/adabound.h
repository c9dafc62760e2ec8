#pragma once

#include "tf_ops/kernels/update/rules/adam.h"

namespace tf_ops::rules {

// AdaBound (Luo et al., 2019): Adam's rates, clipped to bounds that close in on SGD's.
struct AdaBound {
  static constexpr Name kName = "adabound";
  static constexpr bool kKeepsUntrainedRows = true;
  static constexpr Slot kSlots[] = {"m", "v"};
  static constexpr Hyper kHypers[] = {"lr",       "beta1", "beta2", "epsilon",
                                      "final_lr", "gamma", "step"};
  static constexpr auto kFormula = R"(
    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
    rate = lr * sqrt(1 - beta2**step) / (1 - beta1**step) / (sqrt(v) + epsilon)
    low, high = final_lr * (1 - 1 / (gamma * step + 1)), final_lr * (1 + 1 / (gamma * step))
    var -= clip(rate, low, high) * m)";

  template <typename V>
  struct Terms {
    Average<V> first, second;
    V step_size, epsilon, low, high;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S beta1, S beta2, S epsilon, S final_lr, S gamma,
                                        S step) {
    const auto adam = Adam::Prepare(lr, beta1, beta2, epsilon, Pow(beta1, step), Pow(beta2, step));
    const S low = final_lr * (1 - 1 / (gamma * step + 1)),
            high = final_lr * (1 + 1 / (gamma * step));
    return {adam.first, adam.second, adam.step_size, epsilon, low, high};
  }

  template <typename V>
  TF_OPS_INLINE static V BoundedRate(const Terms<V>& t, V v) {
    return Clamp(t.step_size / (Sqrt(v) + t.epsilon), t.low, t.high);
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& m, V& v) {
    Adam::UpdateMoments(t, grad, m, v);
    var = var - BoundedRate(t, v) * m;
  }
};

// AMSBound, from the same paper: the bounds on AMSGrad.
struct AmsBound : AdaBound {
  static constexpr Name kName = "amsbound";
  static constexpr Slot kSlots[] = {"m", "v", "vhat"};
  static constexpr auto kFormula = R"(
    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
    vhat = maximum(vhat, v)
    rate = lr * sqrt(1 - beta2**step) / (1 - beta1**step) / (sqrt(vhat) + epsilon)
    low, high = final_lr * (1 - 1 / (gamma * step + 1)), final_lr * (1 + 1 / (gamma * step))
    var -= clip(rate, low, high) * m)";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& m, V& v, V& vhat) {
    Adam::UpdateMoments(t, grad, m, v);
    vhat = Max(v, vhat);
    var = var - BoundedRate(t, vhat) * m;
  }
};

}  // namespace tf_ops::rules
