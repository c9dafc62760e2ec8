// What an update can do around its rule, whichever rule that is.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "tf_ops/kernels/core/arithmetic.h"

namespace tf_ops {

inline constexpr int kMaxSlots = 6;
inline constexpr int kMaxState = kMaxSlots + 2;  // The variable, its slots and its average.
inline constexpr int kMaxHypers = 16;
inline constexpr int kMaxTerms = 32;

// What happens to the rows that a sparse gradient does not name.
enum class AbsentRows : int8_t {
  kUpdate,     // They take a step with a zero gradient.
  kNoDecay,    // The same, without weight decay.
  kSlotsOnly,  // Their slots take that step, and their weights stay.
  kSkip,       // Nothing.
};

// The options that are in use. These are known when the graph is built.
struct Features {
  bool scale = false;
  bool clip = false;
  bool decay = false;
  bool average = false;
  AbsentRows absent_rows = AbsentRows::kUpdate;
  uint8_t stochastic = 0;  // A bit for each array of the state that rounds so. Those are bfloat16.

  TF_OPS_INLINE bool IsStochastic(int place) const { return stochastic >> place & 1; }
};

// The options' values, which ops take by name beside the rule's hyperparameters.
template <typename V>
struct Options {
  V grad_scale;         // grad *= grad_scale
  V clip_value;         // grad = clip(grad, -clip_value, clip_value)
  V decay;              // var -= decay * var, before the rule
  V average_weight;     // average += average_weight * (var - average), after the rule
  V overwrite_average;  // var = average, where this is positive
  V rounding_seed;      // Whole numbers, from which stochastic rounding takes its noise.
  V rounding_step;
};

inline constexpr Hyper kOptions[] = {
    {"grad_scale", 1},        {"clip_value", 0},    {"decay", 0},        {"average_weight", 0},
    {"overwrite_average", 0}, {"rounding_seed", 0}, {"rounding_step", 0}};
inline constexpr int kNumOptions = std::size(kOptions);
inline constexpr int kMaxScalars = kNumOptions + kMaxHypers;

// All that is constant while one variable takes one step.
template <typename V>
struct Constants {
  Options<V> options;
  V terms[kMaxTerms];  // The fields of the rule's Terms.
  V rate;              // Set for a layerwise rule, once the variable was measured.

  TF_OPS_INLINE static Constants WithOptions(const V* scalars) {
    Constants constants{};
    memcpy(static_cast<void*>(&constants.options), scalars, sizeof(Options<V>));
    return constants;
  }
};

}  // namespace tf_ops
