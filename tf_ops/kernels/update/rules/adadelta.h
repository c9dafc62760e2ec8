#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// Adadelta (Zeiler, 2012).
struct Adadelta {
  static constexpr Name kName = "adadelta";
  static constexpr bool kKeepsUntrainedRows = true;
  static constexpr Slot kSlots[] = {"accum", "accum_update"};
  static constexpr Hyper kHypers[] = {"lr", "rho", "epsilon"};
  static constexpr auto kFormula = R"(
    accum = rho * accum + (1 - rho) * grad**2
    update = grad * sqrt(accum_update + epsilon) / sqrt(accum + epsilon)
    accum_update = rho * accum_update + (1 - rho) * update**2
    var -= lr * update)";

  template <typename V>
  struct Terms {
    Average<V> average;
    V lr, epsilon;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S rho, S epsilon) {
    return {Keeping(rho), lr, epsilon};
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& accum, V& accum_update) {
    accum = t.average.Next(accum, grad * grad);
    // One root instead of two. In this order, no part overflows unless the square itself does.
    const V update_squared = grad / (accum + t.epsilon) * grad * (accum_update + t.epsilon);
    accum_update = t.average.Next(accum_update, update_squared);
    var = var - t.lr * Sign(grad) * Sqrt(update_squared);
  }
};

}  // namespace tf_ops::rules
