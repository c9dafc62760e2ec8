#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// LARS (You, Gitman and Ginsburg, 2017): momentum over steps whose length is in proportion to the
// variable's norm. Where `adapt` is zero, it is plain momentum.
struct Lars {
  static constexpr Name kName = "lars";
  static constexpr Slot kSlots[] = {"m"};
  static constexpr Hyper kHypers[] = {"lr",           "momentum", "trust",   "epsilon",
                                      "weight_decay", "adapt",    "nesterov"};
  static constexpr auto kFormula = R"(
    u = grad + weight_decay * var
    u *= lr * where(adapt * norm(var) * norm(u) > 0, trust * norm(var) / (norm(u) + epsilon), 1)
    m = momentum * m + u
    var -= where(nesterov > 0, momentum * m + u, m))";

  template <typename V>
  struct Terms {
    V lr, momentum, trust, epsilon, weight_decay, adapt, nesterov;
  };

  template <typename V>
  TF_OPS_INLINE static V Direction(const Terms<V>& t, V grad, V var) {
    return grad + t.weight_decay * var;
  }

  template <typename V>
  TF_OPS_INLINE static Addends<V> Measure(const Terms<V>& t, V grad, V var) {
    const V u = Direction(t, grad, var);
    return {var * var, u * u};
  }

  template <typename S>
  TF_OPS_INLINE static void Settle(Terms<S>& t, Reduced<S> squares) {
    const S var_norm = Sqrt(squares.first), u_norm = Sqrt(squares.second);
    t.lr = t.lr * Select(t.adapt * var_norm * u_norm > S(0),
                         t.trust * var_norm / (u_norm + t.epsilon), S(1));
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& m) {
    const V u = t.lr * Direction(t, grad, var);
    m = t.momentum * m + u;
    var = var - Select(t.nesterov > V(0), t.momentum * m + u, m);
  }
};

}  // namespace tf_ops::rules
