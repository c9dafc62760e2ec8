#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// Adam (Kingma and Ba, 2015), with the bias corrections folded into the step size.
struct Adam {
  static constexpr Name kName = "adam";
  static constexpr bool kKeepsUntrainedRows = true;
  static constexpr Slot kSlots[] = {"m", "v"};
  static constexpr Hyper kHypers[] = {"lr",      "beta1",       "beta2",
                                      "epsilon", "beta1_power", "beta2_power"};
  static constexpr auto kFormula = R"(
    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
    var -= lr * sqrt(1 - beta2_power) / (1 - beta1_power) * m / (sqrt(v) + epsilon))";

  template <typename V>
  struct Terms {
    Average<V> first, second;
    V step_size, epsilon;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S beta1, S beta2, S epsilon, S beta1_power,
                                        S beta2_power) {
    return {Keeping(beta1), Keeping(beta2), lr * Sqrt(1 - beta2_power) / (1 - beta1_power),
            epsilon};
  }

  // Shared with every rule that keeps Adam's two moments.
  template <typename AnyTerms, typename V>
  TF_OPS_INLINE static void UpdateMoments(const AnyTerms& t, V grad, V& m, V& v) {
    m = t.first.Next(m, grad);
    v = t.second.Next(v, grad * grad);
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& m, V& v) {
    UpdateMoments(t, grad, m, v);
    var = var - t.step_size * m / (Sqrt(v) + t.epsilon);
  }
};

// Adam that looks one step of momentum ahead (Dozat, 2016).
struct NesterovAdam : Adam {
  static constexpr Name kName = "nesterov_adam";
  static constexpr auto kFormula = R"(
    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
    ahead = beta1 * m + (1 - beta1) * grad
    var -= lr * sqrt(1 - beta2_power) / (1 - beta1_power) * ahead / (sqrt(v) + epsilon))";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& m, V& v) {
    UpdateMoments(t, grad, m, v);
    var = var - t.step_size * t.first.Next(m, grad) / (Sqrt(v) + t.epsilon);
  }
};

// AMSGrad (Reddi, Kale and Kumar, 2018): Adam over the largest second moment so far.
struct AmsGrad : Adam {
  static constexpr Name kName = "amsgrad";
  static constexpr Slot kSlots[] = {"m", "v", "vhat"};
  static constexpr auto kFormula = R"(
    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
    vhat = maximum(vhat, v)
    var -= lr * sqrt(1 - beta2_power) / (1 - beta1_power) * m / (sqrt(vhat) + epsilon))";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& m, V& v, V& vhat) {
    UpdateMoments(t, grad, m, v);
    vhat = Max(v, vhat);
    var = var - t.step_size * m / (Sqrt(vhat) + t.epsilon);
  }
};

}  // namespace tf_ops::rules
