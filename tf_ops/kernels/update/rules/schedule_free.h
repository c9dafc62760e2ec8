#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// Schedule-free AdamW (Defazio et al., 2024). The variable is y, where gradients are taken. It
// lies between the steps' own point z and their average x, of which `share` is this step's part.
struct ScheduleFreeAdamW {
  static constexpr Name kName = "schedule_free_adamw";
  static constexpr Slot kSlots[] = {"z", "v"};
  static constexpr Hyper kHypers[] = {"lr",          "beta1",        "beta2", "epsilon",
                                      "beta2_power", "weight_decay", "share"};
  static constexpr auto kFormula = R"(
    v = beta2 * v + (1 - beta2) * grad**2
    u = grad / (sqrt(v / (1 - beta2_power)) + epsilon) + weight_decay * var
    z -= lr * u
    var += share * (z - var) - lr * (1 - beta1) * (1 - share) * u)";

  template <typename V>
  struct Terms {
    Average<V> second;
    V lr, var_lr, v_weight, root_weight, epsilon, weight_decay, share;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S beta1, S beta2, S epsilon, S beta2_power,
                                        S weight_decay, S share) {
    const S var_lr = lr * (1 - beta1) * (1 - share), v_weight = 1 / (1 - beta2_power);
    return {Keeping(beta2), lr, var_lr, v_weight, Sqrt(v_weight), epsilon, weight_decay, share};
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& z, V& v) {
    v = t.second.Next(v, grad * grad);
    // u is formed twice, from roots that XLA cannot tell to be equal. It would keep a shared one
    // in a temporary of the variable's size, which takes far longer than a second root.
    const V decay = t.weight_decay * var;
    z = z - t.lr * (grad / (Sqrt(v * t.v_weight) + t.epsilon) + decay);
    const V u = grad / (Sqrt(v) * t.root_weight + t.epsilon) + decay;
    var = var + (t.share * (z - var) - t.var_lr * u);
  }
};

// Between y and x, which lie on one line with z.
struct TowardsZ {
  static constexpr Name kName = "towards_z";
  static constexpr Slot kSlots[] = {"z"};
  static constexpr Hyper kHypers[] = {"share"};
  static constexpr auto kFormula = "var += share * (z - var)";

  template <typename V>
  struct Terms {
    V share;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S share) {
    return {share};
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V, V& var, V& z) {
    var = var + t.share * (z - var);
  }
};

// Keras 3.16's step, in which the variable is the running mean of z. Stored graphs name this rule.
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
