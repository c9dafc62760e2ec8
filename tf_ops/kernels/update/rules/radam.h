#pragma once

#include "tf_ops/kernels/update/rules/adam.h"

namespace tf_ops::rules {

// Rectified Adam (Liu et al., 2020). While too few gradients have been seen to trust the second
// moment, it is plain momentum.
struct RAdam {
  static constexpr Name kName = "radam";
  static constexpr bool kKeepsUntrainedRows = true;
  static constexpr Slot kSlots[] = {"m", "v"};
  static constexpr Hyper kHypers[] = {"lr",  "beta1", "beta2", "epsilon", {"sma_threshold", 5},
                                      "step"};
  static constexpr auto kFormula = R"(
    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
    limit = 2 / (1 - beta2) - 1
    length = limit - 2 * step * beta2**step / (1 - beta2**step)
    r = sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
    adaptive = where(length >= sma_threshold, r / (sqrt(v / (1 - beta2**step)) + epsilon), 1)
    var -= lr * adaptive * m / (1 - beta1**step))";

  template <typename V>
  struct Terms {
    Average<V> first, second;
    V step_size, root_weight, epsilon;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S beta1, S beta2, S epsilon, S sma_threshold,
                                        S step) {
    const S power = Pow(beta2, step), limit = 2 / (1 - beta2) - 1;
    const S length = limit - 2 * step * power / (1 - power);
    const S r = Sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length));
    const auto trusted = length >= sma_threshold;
    return {Keeping(beta1), Keeping(beta2), lr * Select(trusted, r, S(1)) / (1 - Pow(beta1, step)),
            Select(trusted, 1 / Sqrt(1 - power), S(0)), epsilon};
  }

  // Until v is trusted it plays no part, even if it has overflowed.
  template <typename AnyTerms, typename V>
  TF_OPS_INLINE static V Divisor(const AnyTerms& t, V v) {
    return Select(t.root_weight > V(0), Sqrt(v) * t.root_weight + t.epsilon, V(1));
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& m, V& v) {
    Adam::UpdateMoments(t, grad, m, v);
    var = var - t.step_size * m / Divisor(t, v);
  }
};

struct RAmsGrad : RAdam {
  static constexpr Name kName = "radam_amsgrad";
  static constexpr Slot kSlots[] = {"m", "v", "vhat"};
  static constexpr auto kFormula = R"(
    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
    vhat = maximum(vhat, v)
    limit = 2 / (1 - beta2) - 1
    length = limit - 2 * step * beta2**step / (1 - beta2**step)
    r = sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
    adaptive = where(length >= sma_threshold, r / (sqrt(vhat / (1 - beta2**step)) + epsilon), 1)
    var -= lr * adaptive * m / (1 - beta1**step))";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& m, V& v, V& vhat) {
    Adam::UpdateMoments(t, grad, m, v);
    vhat = Max(v, vhat);
    var = var - t.step_size * m / Divisor(t, vhat);
  }
};

}  // namespace tf_ops::rules
