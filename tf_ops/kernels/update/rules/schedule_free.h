#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// Schedule-free AdamW (Defazio et al., 2024), as Keras runs it on TensorFlow. Keras recovers the
// paper's average x from the z that it has just updated. beta1 then cancels out, and the variable
// is the running mean of z.
struct ScheduleFree {
  static constexpr Name kName = "schedule_free";
  static constexpr Slot kSlots[] = {"z", "v"};
  static constexpr Hyper kHypers[] = {"lr", "beta2", "epsilon", "beta2_power", "step"};
  static constexpr auto kFormula = R"(
    v = beta2 * v + (1 - beta2) * grad**2
    z -= lr * grad / (sqrt(v / (1 - beta2_power)) + epsilon)
    var += (z - var) / step)";

  template <typename V>
  struct Terms {
    Average<V> second;
    V lr, v_weight, epsilon, z_weight;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S beta2, S epsilon, S beta2_power, S step) {
    return {Keeping(beta2), lr, 1 / (1 - beta2_power), epsilon, 1 / step};
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& z, V& v) {
    v = t.second.Next(v, grad * grad);
    z = z - t.lr * grad / (Sqrt(v * t.v_weight) + t.epsilon);
    // Not an Average, whose weights would round to a sum other than 1 and make the mean drift.
    var = var + (z - var) * t.z_weight;
  }
};

}  // namespace tf_ops::rules
