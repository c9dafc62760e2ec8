#pragma once

#include "tf_ops/kernels/update/rules/radam.h"

namespace tf_ops::rules {

// AdaBelief (Zhuang et al., 2020): Adam over the variance of the gradient around its average,
// rectified as RAdam is. In rows without a gradient, TensorFlow Addons has `absent_weight` zero.
struct AdaBelief {
  static constexpr Name kName = "adabelief";
  static constexpr bool kSeesRows = true;
  static constexpr Slot kSlots[] = {"m", "v"};
  static constexpr Hyper kHypers[] = {
      "lr", "beta1", "beta2", "epsilon", "sma_threshold", "step", "rectify", {"absent_weight", 1}};
  static constexpr auto kFormula = R"(
    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + where(named, 1, absent_weight) * ((1 - beta2) * (grad - m)**2 + epsilon)
    limit = 2 / (1 - beta2) - 1
    length = limit - 2 * step * beta2**step / (1 - beta2**step)
    r = sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
    adaptive = 1 / (sqrt(v / (1 - beta2**step)) + epsilon)
    adaptive = where(rectify > 0, where(length >= sma_threshold, r * adaptive, 1), adaptive)
    var -= lr * adaptive * m / (1 - beta1**step))";

  template <typename V>
  struct Terms {
    Average<V> first, second;
    V step_size, root_weight, epsilon, absent_weight;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S beta1, S beta2, S epsilon, S sma_threshold, S step,
                                        S rectify, S absent_weight) {
    const RAdam::Terms<S> r = RAdam::Prepare(lr, beta1, beta2, epsilon, sma_threshold, step);
    const auto rectifies = rectify > S(0);
    return {r.first,
            r.second,
            Select(rectifies, r.step_size, lr / (1 - Pow(beta1, step))),
            Select(rectifies, r.root_weight, 1 / Sqrt(1 - Pow(beta2, step))),
            epsilon,
            absent_weight};
  }

  template <typename V>
  TF_OPS_INLINE static void UpdateMoments(const Terms<V>& t, V named, V grad, V& m, V& v) {
    m = t.first.Next(m, grad);
    const V surprise = grad - m, weight = Select(named > V(0), named, t.absent_weight);
    v = t.second.keep * v + weight * (t.second.take * surprise * surprise + t.epsilon);
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V named, V grad, V& var, V& m, V& v) {
    UpdateMoments(t, named, grad, m, v);
    var = var - t.step_size * m / RAdam::Divisor(t, v);
  }
};

struct AmsBelief : AdaBelief {
  static constexpr Name kName = "adabelief_amsgrad";
  static constexpr Slot kSlots[] = {"m", "v", "vhat"};
  static constexpr auto kFormula = R"(
    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + where(named, 1, absent_weight) * ((1 - beta2) * (grad - m)**2 + epsilon)
    vhat = maximum(vhat, v)
    limit = 2 / (1 - beta2) - 1
    length = limit - 2 * step * beta2**step / (1 - beta2**step)
    r = sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
    adaptive = 1 / (sqrt(vhat / (1 - beta2**step)) + epsilon)
    adaptive = where(rectify > 0, where(length >= sma_threshold, r * adaptive, 1), adaptive)
    var -= lr * adaptive * m / (1 - beta1**step))";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V named, V grad, V& var, V& m, V& v,
                                   V& vhat) {
    UpdateMoments(t, named, grad, m, v);
    vhat = Max(v, vhat);
    var = var - t.step_size * m / RAdam::Divisor(t, vhat);
  }
};

}  // namespace tf_ops::rules
