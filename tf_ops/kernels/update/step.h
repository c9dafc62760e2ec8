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

template <typename Result, typename... Arguments>
constexpr int Arity(Result (*)(Arguments...)) {
  return sizeof...(Arguments);
}

// How many arrays of the state a rule's Measure reads, or -1 if it has none.
template <typename Rule, typename = void>
inline constexpr int kNumMeasured = -1;
template <typename Rule>
inline constexpr int kNumMeasured<Rule, std::void_t<decltype(&Rule::template Measure<double>)>> =
    Arity(&Rule::template Measure<double>) - 2;
template <typename Rule>
inline constexpr bool kMeasures = kNumMeasured<Rule> >= 0;

template <typename Rule, typename = void>
inline constexpr bool kSettles = false;
template <typename Rule>
inline constexpr bool kSettles<Rule, std::void_t<decltype(&Rule::template Settle<double>)>> = true;

// Where the slot of that extent stands in the state. Zero if there is none.
template <typename Rule, Extent kExtent>
inline constexpr int kSlotOf = [] {
  for (int s = 0; s < kNumSlots<Rule>; ++s) {
    if (Rule::kSlots[s].extent == kExtent) return 1 + s;
  }
  return 0;
}();
template <typename Rule>
inline constexpr int kRowSlot = kSlotOf<Rule, Extent::kRow>;
template <typename Rule>
inline constexpr int kVariableSlot = kSlotOf<Rule, Extent::kVariable>;
template <typename Rule>
inline constexpr bool kRowwise = kRowSlot<Rule> > 0;

// A bit for each array of the state that an element's Update does not write.
template <typename Rule>
inline constexpr int kUnwritten = [] {
  int bits = 0;
  for (int s = 0; s < kNumSlots<Rule>; ++s) {
    const Slot slot = Rule::kSlots[s];
    if (slot.extent != Extent::kElement || slot.access == Slot::kMeasuredOnly) bits |= 2 << s;
  }
  return bits;
}();

template <typename Rule>
TF_OPS_INLINE constexpr Extent ExtentOf(int s) {
  if (s > 0 && s == kRowSlot<Rule>) return Extent::kRow;
  return s > 0 && s == kVariableSlot<Rule> ? Extent::kVariable : Extent::kElement;
}

template <typename Rule>
TF_OPS_INLINE constexpr bool IsWritten(int s) {
  return (kUnwritten<Rule> >> s & 1) == 0;
}

template <typename Rule, typename = void>
inline constexpr bool kTakesNamed = false;
template <typename Rule>
inline constexpr bool kTakesNamed<Rule, std::enable_if_t<Rule::kSeesRows>> = true;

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
        terms_(ConvertTerms(c.terms, convert, Upto<kNumTerms<Rule>>())) {}

  // `present` says whether the gradient named this element's row.
  template <typename Mask>
  TF_OPS_INLINE void Update(Mask present, V grad, Values& state) const {
    V& var = state[0];
    const V before = var;
    grad = transforms_.Gradient(grad, var);
    var = transforms_.Decayed(present, var);
    Apply(present, grad, state, Upto<kNumSlots<Rule>>());
    transforms_.Finish(present, before, var, state[kAverage]);
  }

  // It spoils state[0].
  template <typename Mask>
  TF_OPS_INLINE Addends<V> Measure(Mask present, V grad, Values& state) const {
    grad = transforms_.Gradient(grad, state[0]);
    state[0] = transforms_.Decayed(present, state[0]);
    return Measure(grad, state, Upto<kNumMeasured<Rule>>());
  }

  template <typename S, typename Convert, int... kTerm>
  TF_OPS_INLINE static TermsOf<Rule, V> ConvertTerms(const S* terms,
                                                     [[maybe_unused]] Convert convert,
                                                     std::integer_sequence<int, kTerm...>) {
    return {convert(terms[kTerm])...};
  }

 private:
  template <typename Mask, int... kSlot>
  TF_OPS_INLINE void Apply([[maybe_unused]] Mask present, V grad, Values& state,
                           std::integer_sequence<int, kSlot...>) const {
    if constexpr (kTakesNamed<Rule>) {
      Rule::Update(terms_, Truth(present, grad), grad, state[0], state[1 + kSlot]...);
    } else {
      Rule::Update(terms_, grad, state[0], state[1 + kSlot]...);
    }
  }

  template <int... kArray>
  TF_OPS_INLINE Addends<V> Measure(V grad, [[maybe_unused]] Values& state,
                                   std::integer_sequence<int, kArray...>) const {
    return Rule::Measure(terms_, grad, state[kArray]...);
  }

  Transforms<V> transforms_;
  TermsOf<Rule, V> terms_;
};

// `slot` is the value of the rule's slot of Extent::kVariable, if it has one.
template <typename Rule, typename S>
TF_OPS_INLINE void Settle(Constants<S>& c, Reduced<S> totals, [[maybe_unused]] S& slot) {
  auto terms = Step<Rule, S>::ConvertTerms(c.terms, CastTo<S>(), Upto<kNumTerms<Rule>>());
  if constexpr (kVariableSlot<Rule> > 0) {
    Rule::Settle(terms, totals, slot);
  } else {
    Rule::Settle(terms, totals);
  }
  memcpy(static_cast<void*>(c.terms), &terms, kNumTerms<Rule> * sizeof(S));
}

}  // namespace tf_ops
