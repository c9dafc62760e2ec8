#pragma once

#include "tf_ops/kernels/update/rules/adam.h"

namespace tf_ops::rules {

// Yogi (Zaheer et al., 2018): Adam whose second moment moves by a bounded step, with proximal
// penalties.
struct Yogi {
  static constexpr Name kName = "yogi";
  static constexpr Slot kSlots[] = {"v", "m"};
  static constexpr Hyper kHypers[] = {"lr",          "beta1", "beta2", "epsilon", "beta1_power",
                                      "beta2_power", "l1",    "l2",    "smooth"};
  static constexpr auto kFormula = R"(
    m = beta1 * m + (1 - beta1) * grad
    v += (1 - beta2) * where(smooth > 0, tanh(10 * (grad**2 - v)), sign(grad**2 - v)) * grad**2
    rate = lr * sqrt(1 - beta2_power) / (1 - beta1_power) / (sqrt(v) + epsilon)
    var = shrink(var - rate * m, rate * l1) / (1 + rate * l2))";

  template <typename V>
  struct Terms {
    Adam::Terms<V> adam;
    V l1, l2, smooth;
  };

  template <typename S>
  TF_OPS_INLINE static Terms<S> Prepare(S lr, S beta1, S beta2, S epsilon, S beta1_power,
                                        S beta2_power, S l1, S l2, S smooth) {
    return {Adam::Prepare(lr, beta1, beta2, epsilon, beta1_power, beta2_power), l1, l2, smooth};
  }

  template <typename V>
  TF_OPS_INLINE static void Descend(const Terms<V>& t, V grad, V direction, V& var, V& v) {
    const V square = RoundedSquare(grad), gap = square - v;
    const V change = t.adam.second.take * Select(t.smooth > V(0), Tanh(10 * gap), Sign(gap));
    v = Select(square == v, v, v + change * square);  // Both may have overflowed.
    const V rate = t.adam.step_size / (Sqrt(v) + t.adam.epsilon);
    var = Shrink(var - rate * direction, rate * t.l1) / (1 + rate * t.l2);
  }

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& v, V& m) {
    m = t.adam.first.Next(m, grad);
    Descend(t, grad, m, var, v);
  }
};

// Without momentum.
struct PlainYogi : Yogi {
  static constexpr Name kName = "plain_yogi";
  static constexpr Slot kSlots[] = {"v"};
  static constexpr auto kFormula = R"(
    v += (1 - beta2) * where(smooth > 0, tanh(10 * (grad**2 - v)), sign(grad**2 - v)) * grad**2
    rate = lr * sqrt(1 - beta2_power) / (1 - beta1_power) / (sqrt(v) + epsilon)
    var = shrink(var - rate * grad, rate * l1) / (1 + rate * l2))";

  template <typename V>
  TF_OPS_INLINE static void Update(const Terms<V>& t, V grad, V& var, V& v) {
    Descend(t, grad, grad, var, v);
  }
};

}  // namespace tf_ops::rules
