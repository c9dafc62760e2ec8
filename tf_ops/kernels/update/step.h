// One step of one element: the options and the rule, in order. The CPU loops, the CUDA kernels
// and the XLA lowering all call this, each with its own value type V.
#pragma once

#include <cstring>
#include <utility>

#include "tf_ops/kernels/update/rule.h"
#include "tf_ops/kernels/update/transforms.h"

namespace tf_ops {

template <typename Rule, typename V>
using TermsOf = typename Rule::template Terms<V>;

template <typename Rule>
inline constexpr int kNumSlots = std::size(Rule::kSlots);
template <typename Rule>
inline constexpr int kNumHypers = std::size(Rule::kHypers);
template <typename Rule>
inline constexpr int kNumTerms = sizeof(TermsOf<Rule, double>) / sizeof(double);

template <typename Rule, typename = void>
inline constexpr bool kHasPrepare = false;
template <typename Rule>
inline constexpr bool kHasPrepare<Rule, std::void_t<decltype(&Rule::template Prepare<double>)>> =
    true;

template <typename Rule, typename = void>
inline constexpr bool kLayerwise = false;
template <typename Rule>
inline constexpr bool kLayerwise<Rule, std::void_t<decltype(&Rule::template Rate<double>)>> = true;

// Where a row-wise rule's slot stands in the state. Zero for any other rule.
template <typename Rule>
inline constexpr int kRowSlot = [] {
  for (int s = 0; s < kNumSlots<Rule>; ++s) {
    if (Rule::kSlots[s].extent == Extent::kRow) return 1 + s;
  }
  return 0;
}();
template <typename Rule>
inline constexpr bool kRowwise = kRowSlot<Rule> > 0;

template <typename Rule, typename = void>
inline constexpr bool kKeepsUntrained = false;
template <typename Rule>
inline constexpr bool kKeepsUntrained<Rule, std::enable_if_t<Rule::kKeepsUntrainedRows>> = true;

template <int kCount>
using Upto = std::make_integer_sequence<int, kCount>;

template <typename Rule, typename S, int... kHyper>
TF_OPS_INLINE TermsOf<Rule, S> PrepareTerms(const S* hypers,
                                            std::integer_sequence<int, kHyper...>) {
  if constexpr (kHasPrepare<Rule>) {
    return Rule::Prepare(hypers[kHyper]...);
  } else {
    return {hypers[kHyper]...};
  }
}

// `scalars` holds the options and then the rule's hyperparameters, in their declared order.
template <typename Rule, typename S>
TF_OPS_INLINE Constants<S> Prepare(const S* scalars) {
  static_assert(kNumSlots<Rule> <= kMaxSlots && kNumHypers<Rule> <= kMaxHypers &&
                kNumTerms<Rule> <= kMaxTerms);
  const auto terms = PrepareTerms<Rule>(scalars + kNumOptions, Upto<kNumHypers<Rule>>());
  Constants<S> constants = Constants<S>::WithOptions(scalars);
  memcpy(static_cast<void*>(constants.terms), &terms, kNumTerms<Rule> * sizeof(S));
  return constants;
}

// A rule and its constants, in the value type that the elements are computed in.
template <typename Rule, typename V>
class Step {
 public:
  static constexpr int kAverage = 1 + kNumSlots<Rule>;  // Its place in the Values.
  using Values = V[kAverage + 1];                       // The variable, the slots, the average.

  // `convert` makes a V of an S.
  template <typename S, typename Convert>
  TF_OPS_INLINE Step(Features features, const Constants<S>& c, Convert convert)
      : transforms_(features, c.options, convert),
        terms_(ConvertTerms(c.terms, convert, Upto<kNumTerms<Rule>>())),
        rate_(convert(c.rate)) {}

  // `present` says whether the gradient named this element's row.
  template <typename Mask>
  TF_OPS_INLINE void Update(Mask present, V grad, Values& state) const {
    V& var = state[0];
    const V before = var;
    grad = transforms_.Gradient(grad, var);
    var = transforms_.Decayed(present, var);
    if constexpr (kLayerwise<Rule>) {
      var = var - rate_ * Direction(grad, state, Upto<kNumSlots<Rule>>());
    } else {
      Apply(grad, state, Upto<kNumSlots<Rule>>());
    }
    transforms_.Finish(present, before, var, state[kAverage]);
  }

  // For a layerwise rule: the direction that Update would take. It leaves the decayed variable in
  // state[0]; the caller sums the squares of both and throws the state away.
  template <typename Mask>
  TF_OPS_INLINE V Measure(Mask present, V grad, Values& state) const {
    grad = transforms_.Gradient(grad, state[0]);
    state[0] = transforms_.Decayed(present, state[0]);
    return Direction(grad, state, Upto<kNumSlots<Rule>>());
  }

  template <typename S, typename Convert, int... kTerm>
  TF_OPS_INLINE static TermsOf<Rule, V> ConvertTerms(const S* terms,
                                                     [[maybe_unused]] Convert convert,
                                                     std::integer_sequence<int, kTerm...>) {
    return {convert(terms[kTerm])...};
  }

 private:
  template <int... kSlot>
  TF_OPS_INLINE void Apply(V grad, Values& state, std::integer_sequence<int, kSlot...>) const {
    Rule::Update(terms_, grad, state[0], state[1 + kSlot]...);
  }

  template <int... kSlot>
  TF_OPS_INLINE V Direction(V grad, Values& state, std::integer_sequence<int, kSlot...>) const {
    return Rule::Direction(terms_, grad, state[0], state[1 + kSlot]...);
  }

  Transforms<V> transforms_;
  TermsOf<Rule, V> terms_;
  V rate_;
};

// A layerwise rule's rate, from the sums of squares of a variable and of its direction.
template <typename Rule, typename S>
TF_OPS_INLINE S Rate(const Constants<S>& c, S var_squares, S direction_squares, S size) {
  const auto terms = Step<Rule, S>::ConvertTerms(c.terms, CastTo<S>(), Upto<kNumTerms<Rule>>());
  return Rule::Rate(terms, Sqrt(var_squares), Sqrt(direction_squares), size);
}

}  // namespace tf_ops
