#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// Heavy-ball momentum (Polyak, 1964). The slot sums gradients.
struct Momentum {
  static constexpr Name kName = "momentum";
  static constexpr bool kKeepsUntrainedRows = true;
  static constexpr Slot kSlots[] = {"accum"};
  static constexpr Hyper kHypers[] = {"lr", "momentum"};
  static constexpr auto kFormula = R"(
    accum = momentum * accum + grad
    var -= lr * accum)";

  template <typename V>
  struct Terms {
    V lr, momentum;
  };

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& accum) {
    accum = t.momentum * accum + grad;
    var = var - t.lr * accum;
  }
};

// Nesterov's momentum, in the form of Sutskever et al. (2013).
struct NesterovMomentum : Momentum {
  static constexpr Name kName = "nesterov_momentum";
  static constexpr auto kFormula = R"(
    accum = momentum * accum + grad
    var -= lr * (grad + momentum * accum))";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& accum) {
    accum = t.momentum * accum + grad;
    var = var - t.lr * (grad + t.momentum * accum);
  }
};

// The slot sums steps, so a new learning rate acts only on new gradients.
struct KerasMomentum : Momentum {
  static constexpr Name kName = "keras_momentum";
  static constexpr auto kFormula = R"(
    accum = momentum * accum - lr * grad
    var += accum)";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& accum) {
    accum = t.momentum * accum - t.lr * grad;
    var = var + accum;
  }
};

struct KerasNesterovMomentum : Momentum {
  static constexpr Name kName = "keras_nesterov_momentum";
  static constexpr auto kFormula = R"(
    accum = momentum * accum - lr * grad
    var += momentum * accum - lr * grad)";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& accum) {
    accum = t.momentum * accum - t.lr * grad;
    var = var + (t.momentum * accum - t.lr * grad);
  }
};

}  // namespace tf_ops::rules
