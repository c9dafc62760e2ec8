// What the options do before and after a rule, to one element.
#pragma once

#include "tf_ops/kernels/update/options.h"

namespace tf_ops {

// `present` says whether the gradient named the element's row.
template <typename V>
class Transforms {
 public:
  // `convert` makes a V of an S.
  template <typename S, typename Convert>
  TF_OPS_INLINE Transforms(Features features, const Options<S>& options, Convert convert)
      : features_(features),
        grad_scale_(convert(options.grad_scale)),
        clip_value_(convert(options.clip_value)),
        l2_penalty_(convert(options.l2_penalty)),
        decay_(convert(options.decay)),
        average_weight_(convert(options.average_weight)),
        overwrite_average_(convert(options.overwrite_average)) {}

  // `var` is the variable before its decay.
  TF_OPS_INLINE V Gradient(V grad, V var) const {
    if (features_.scale) grad = grad * grad_scale_;
    if (features_.clip && features_.clip_penalty) return Clipped(Penalized(grad, var));
    return Penalized(features_.clip ? Clipped(grad) : grad, var);
  }

  template <typename Mask>
  TF_OPS_INLINE V Decayed(Mask present, V var) const {
    if (!features_.decay) return var;
    const V decayed = var - var * decay_;
    return features_.absent_rows == AbsentRows::kNoDecay ? Select(present, decayed, var) : decayed;
  }

  // `before` is the variable as it was before its decay.
  template <typename Mask>
  TF_OPS_INLINE void Finish(Mask present, V before, V& var, V& average) const {
    if (features_.absent_rows == AbsentRows::kSlotsOnly) var = Select(present, var, before);
    if (features_.average) {
      average = Average<V>{1 - average_weight_, average_weight_}.Next(average, var);
      var = Select(overwrite_average_ > V(0), average, var);
    }
  }

 private:
  TF_OPS_INLINE V Clipped(V grad) const { return Clamp(grad, -clip_value_, clip_value_); }
  TF_OPS_INLINE V Penalized(V grad, V var) const {
    return features_.l2 ? grad + (l2_penalty_ + l2_penalty_) * var : grad;
  }

  Features features_;
  V grad_scale_, clip_value_, l2_penalty_, decay_, average_weight_, overwrite_average_;
};

// The usual `convert`.
template <typename V>
struct CastTo {
  template <typename S>
  TF_OPS_INLINE V operator()(S value) const {
    return V(value);
  }
};

}  // namespace tf_ops
