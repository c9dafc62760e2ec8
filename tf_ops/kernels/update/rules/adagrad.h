#pragma once

#include "tf_ops/kernels/update/rule.h"

namespace tf_ops::rules {

// Adagrad (Duchi, Hazan and Singer, 2011). Epsilon is outside the root.
struct Adagrad {
  static constexpr Name kName = "adagrad";
  static constexpr Slot kSlots[] = {"accum"};
  static constexpr Hyper kHypers[] = {"lr", {"epsilon", 0}};
  static constexpr auto kFormula = R"(
    accum += grad**2
    var -= lr * grad / (sqrt(accum) + epsilon))";

  template <typename V>
  struct Terms {
    V lr, epsilon;
  };

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& accum) {
    accum = accum + grad * grad;
    var = var - t.lr * grad / (Sqrt(accum) + t.epsilon);
  }
};

// Adagrad that only reads its accumulator.
struct FrozenAdagrad : Adagrad {
  static constexpr Name kName = "frozen_adagrad";
  static constexpr auto kFormula = "var -= lr * grad / (sqrt(accum) + epsilon)";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& accum) {
    var = var - t.lr * grad / (Sqrt(accum) + t.epsilon);
  }
};

// One accumulator for each row, as recommender systems have for their embedding tables.
struct RowwiseAdagrad : FrozenAdagrad {
  static constexpr Name kName = "rowwise_adagrad";
  static constexpr Slot kSlots[] = {{"accum", Extent::kRow}};
  static constexpr auto kFormula = R"(
    accum += row_mean(grad**2)
    var -= lr * grad / (sqrt(accum) + epsilon))";

  template <typename S>
  TF_OPS_INLINE static S Accumulate(S accum, S mean_square) {
    return accum + mean_square;
  }

  // In this order, a row needs only one division.
  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& accum) {
    var = var - t.lr / (Sqrt(accum) + t.epsilon) * grad;
  }
};

// Keras 3 has epsilon inside the root.
struct KerasAdagrad : Adagrad {
  static constexpr Name kName = "keras_adagrad";
  static constexpr auto kFormula = R"(
    accum += grad**2
    var -= lr * grad / sqrt(accum + epsilon))";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& accum) {
    accum = accum + grad * grad;
    var = var - t.lr * grad / Sqrt(accum + t.epsilon);
  }
};

}  // namespace tf_ops::rules
