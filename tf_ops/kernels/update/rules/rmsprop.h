#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// RMSProp with momentum (Tieleman and Hinton, 2012). Epsilon is inside the root.
struct RmsProp {
  static constexpr Name kName = "rmsprop";
  static constexpr bool kKeepsUntrainedRows = true;
  static constexpr Slot kSlots[] = {"ms", "mom"};
  static constexpr Hyper kHypers[] = {"lr", "rho", "momentum", "epsilon"};
  static constexpr auto kFormula = R"(
    ms = rho * ms + (1 - rho) * grad**2
    mom = momentum * mom + lr * grad / sqrt(ms + epsilon)
    var -= mom)";

  template <typename V>
  struct Terms {
    Average<V> average;
    V lr, momentum, epsilon;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S rho, S momentum, S epsilon) {
    return {Keeping(rho), lr, momentum, epsilon};
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& ms, V& mom) {
    ms = t.average.Next(ms, grad * grad);
    mom = t.momentum * mom + t.lr * grad / Sqrt(ms + t.epsilon);
    var = var - mom;
  }
};

// RMSProp over the gradient's variance instead of its mean square (Graves, 2013). The square of
// the mean is rounded as ms was, so that with a rho of zero they cancel exactly.
struct CenteredRmsProp : RmsProp {
  static constexpr Name kName = "centered_rmsprop";
  static constexpr Slot kSlots[] = {"mg", "ms", "mom"};
  static constexpr auto kFormula = R"(
    mg = rho * mg + (1 - rho) * grad
    ms = rho * ms + (1 - rho) * grad**2
    mom = momentum * mom + lr * grad / sqrt(ms - mg**2 + epsilon)
    var -= mom)";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& mg, V& ms, V& mom) {
    mg = t.average.Next(mg, grad);
    ms = t.average.Next(ms, grad * grad);
    mom = t.momentum * mom + t.lr * grad / Sqrt(ms - RoundedSquare(mg) + t.epsilon);
    var = var - mom;
  }
};

// RMSProp without a momentum slot. Keras 3 adds epsilon inside the root, and Keras 2 outside.
struct PlainRmsProp {
  static constexpr Name kName = "plain_rmsprop";
  static constexpr bool kKeepsUntrainedRows = true;
  static constexpr Slot kSlots[] = {"ms"};
  static constexpr Hyper kHypers[] = {"lr", "rho", {"epsilon", 0}, {"outer_epsilon", 0}};
  static constexpr auto kFormula = R"(
    ms = rho * ms + (1 - rho) * grad**2
    var -= lr * grad / (sqrt(ms + epsilon) + outer_epsilon))";

  template <typename V>
  struct Terms {
    Average<V> average;
    V lr, epsilon, outer_epsilon;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S rho, S epsilon, S outer_epsilon) {
    return {Keeping(rho), lr, epsilon, outer_epsilon};
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& ms) {
    ms = t.average.Next(ms, grad * grad);
    var = var - t.lr * grad / (Sqrt(ms + t.epsilon) + t.outer_epsilon);
  }
};

struct PlainCenteredRmsProp : PlainRmsProp {
  static constexpr Name kName = "plain_centered_rmsprop";
  static constexpr Slot kSlots[] = {"mg", "ms"};
  static constexpr auto kFormula = R"(
    mg = rho * mg + (1 - rho) * grad
    ms = rho * ms + (1 - rho) * grad**2
    var -= lr * grad / (sqrt(ms - mg**2 + epsilon) + outer_epsilon))";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& mg, V& ms) {
    mg = t.average.Next(mg, grad);
    ms = t.average.Next(ms, grad * grad);
    var = var - t.lr * grad / (Sqrt(ms - RoundedSquare(mg) + t.epsilon) + t.outer_epsilon);
  }
};

}  // namespace tf_ops::rules
