// What an update can do around its rule, whichever rule that is.
#pragma once

#include "tf_ops/kernels/core/arithmetic.h"
#include "tf_ops/kernels/core/state.h"

namespace tf_ops {

inline constexpr int kMaxHypers = 16;
inline constexpr int kMaxTerms = 32;
inline constexpr int kMaxReductions = 8;  // In one pass.

// The options that are in use. These are known when the graph is built.
struct Features {
  bool scale = false;
  bool clip = false;
  bool l2 = false;
  bool decay = false;
  bool average = false;
  AbsentRows absent_rows = AbsentRows::kUpdate;
  bool clip_penalty = false;  // The L2 penalty is added before the clip, and not after.
  bool turn_l2 = false;  // Rows in their turn take a step of the rule. Otherwise they only decay.

  // For a loop that also visits rows in their turn.
  TF_OPS_INLINE Features WithTurn() const {
    Features features = *this;
    features.decay = true;
    features.l2 |= turn_l2;
    return features;
  }
};

// The options' values, which ops take by name beside the rule's hyperparameters.
template <typename V>
struct Options {
  V grad_scale;         // grad *= grad_scale
  V clip_value;         // grad = clip(grad, -clip_value, clip_value)
  V l2_penalty;         // grad += 2 * l2_penalty * var
  V decay;              // var -= decay * var, before the rule
  V average_weight;     // average += average_weight * (var - average), after the rule
  V overwrite_average;  // var = average, where this is positive
  V rounding_seed;      // Whole numbers, from which stochastic rounding takes its noise.
  V rounding_step;
  V turn;             // The step's number, which chooses the rows whose turn it is.
  V turn_decay;       // What those have for `decay`.
  V turn_l2_penalty;  // And for `l2_penalty`.
  V turn_clip_value;  // And for `clip_value`.

  // For rows that the gradient names where `present` holds, and elsewhere for rows in their turn.
  template <typename Mask>
  TF_OPS_INLINE Options ForRows(Mask present) const {
    Options options = *this;
    options.decay = Select(present, decay, turn_decay);
    options.l2_penalty = Select(present, l2_penalty, turn_l2_penalty);
    options.clip_value = Select(present, clip_value, turn_clip_value);
    return options;
  }
};

// Calls visit(name, default, field) for each option. A rule's scalars begin with them, in this
// order.
template <typename V, typename Visit>
TF_OPS_INLINE void ForEachOption(Options<V>& options, Visit visit) {
  visit("grad_scale", 1, options.grad_scale);
  visit("clip_value", 0, options.clip_value);
  visit("l2_penalty", 0, options.l2_penalty);
  visit("decay", 0, options.decay);
  visit("average_weight", 0, options.average_weight);
  visit("overwrite_average", 0, options.overwrite_average);
  visit("rounding_seed", 0, options.rounding_seed);
  visit("rounding_step", 0, options.rounding_step);
  visit("turn", 0, options.turn);
  visit("turn_decay", 0, options.turn_decay);
  visit("turn_l2_penalty", 0, options.turn_l2_penalty);
  visit("turn_clip_value", 0, options.turn_clip_value);
}

inline constexpr int kNumOptions = sizeof(Options<double>) / sizeof(double);
inline constexpr int kMaxScalars = kNumOptions + kMaxHypers;

// All that is constant while one variable takes one step.
template <typename V>
struct Constants {
  Options<V> options;
  V terms[kMaxTerms];  // The fields of the rule's Terms.

  TF_OPS_INLINE static Constants WithOptions(const V* scalars) {
    Constants constants{};
    ForEachOption(constants.options, [&](const char*, double, V& field) { field = *scalars++; });
    return constants;
  }
};

}  // namespace tf_ops
