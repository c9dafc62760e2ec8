// A rule over runs of elements, a vector at a time.
#pragma once

#include "tf_ops/kernels/cpu/simd/vec.h"
#include "tf_ops/kernels/update/cpu/state.h"
#include "tf_ops/kernels/update/rules/adam.h"
#include "tf_ops/kernels/update/rules/bookkeeping.h"
#include "tf_ops/kernels/update/step.h"

namespace tf_ops::cpu::TF_OPS_ISA {

// The sum of the squares of a run's gradient, as the rule gets it.
template <bool kMixed, typename T>
TF_OPS_INLINE T SumGradientSquares(const Operands<T>& operands,
                                   const Transforms<Vec<T>>& transforms, Run<T> run) {
  using V = Vec<T>;
  const Elements<T, kMixed> var(operands, 0);
  const bool l2 = operands.features.l2;
  V squares = 0;
  ForEachVec<T>(run.size, [&](int64_t i, int lanes) TF_OPS_BODY {
    const V grad = transforms.Gradient(run.grad ? V::Load(run.grad + i, lanes) : V(0),
                                       l2 ? var.Load(run.offset + i, lanes) : V(0));
    squares = squares + grad * grad;
  });
  return squares.Sum();
}

// What a loop may assume of its operands, so that the compiler can drop the branches for the rest.
enum class Promise {
  kNothing,
  kCompact,    // IsCompact holds, so the only options are scaling and decay.
  kNoOptions,  // HasNoOptions holds.
};

TF_OPS_INLINE Features Given(Promise promise, Features features) {
  if (promise == Promise::kNothing) return features;
  Features left;
  left.scale = promise == Promise::kCompact && features.scale;
  left.decay = promise == Promise::kCompact && features.decay;
  return left;
}

// Loads each vector of the runs and calls body(step, present, grad, state, lanes). With kWrite it
// then stores the state.
template <typename Rule, bool kMixed, bool kWrite, Promise kPromise = Promise::kNothing, typename T,
          typename Body>
TF_OPS_INLINE void ForEachState(const Operands<T>& operands, const Run<T>* runs, int count,
                                Body body) {
  using V = Vec<T>;
  constexpr int kAverage = Step<Rule, V>::kAverage;
  const Features features = Given(kPromise, operands.features);
  const Step<Rule, V> step(features, *operands.constants, CastTo<V>());
  const bool has_average = kWrite && features.average;
  const bool streaming = operands.streaming, l2 = features.l2;
  // The hardware's own prefetch stops at each page.
  constexpr int kAhead = (kMixed ? 3072 : 2048) / sizeof(T);
  const Elements<T, false> average(operands, kAverage);
  Elements<T, kMixed> arrays[kAverage];
#pragma GCC unroll 8
  for (int s = 0; s < kAverage; ++s) {
    arrays[s] = {operands, s};
    if (kPromise == Promise::kCompact) arrays[s].Assume(CompactFormat(s));
  }

  const auto visit = [&](const Run<T> run, V row_slot) TF_OPS_BODY {
    // Whether the loop reads an array, at the elements' positions.
    const auto reads = [&](int s) TF_OPS_BODY {
      if (ExtentOf<Rule>(s) != Extent::kElement) return false;
      return kWrite ? IsWritten<Rule>(s) : s < kNumMeasured<Rule> || (s == 0 && l2);
    };
    const bool present = run.grad != nullptr;
    // One array that is only read arrives sooner if the hardware is left to fetch it.
    const bool prefetches = streaming && (kWrite || present || kNumMeasured<Rule> > 1);
    ForEachVec<T>(run.size, [&](int64_t i, int lanes) TF_OPS_BODY {
      const int64_t at = run.offset + i;
      typename Step<Rule, V>::Values state;
#pragma GCC unroll 8
      for (int s = 0; s < kAverage; ++s) state[s] = reads(s) ? arrays[s].Load(at, lanes) : row_slot;
      state[kAverage] = has_average ? average.Load(at, lanes) : V(0);
      if (prefetches) {
#pragma GCC unroll 8
        for (int s = 0; s < kAverage; ++s) {
          if (reads(s)) arrays[s].Prefetch(at + kAhead);
        }
        if (has_average) average.Prefetch(at + kAhead);
        if (present) __builtin_prefetch(run.grad + i + kAhead);
      }
      body(step, present, present ? V::Load(run.grad + i, lanes) : V(0), state, lanes);
      if constexpr (kWrite) {
#pragma GCC unroll 8
        for (int s = 0; s < kAverage; ++s) {
          if (IsWritten<Rule>(s)) arrays[s].Store(state[s], at, lanes);
        }
        if (has_average) average.Store(state[kAverage], at, lanes);
      }
    });
  };

  if constexpr (kRowwise<Rule>) {
    const Transforms<V> transforms(operands.features, operands.constants->options, CastTo<V>());
    T* const slot = static_cast<T*>(operands.state[kRowSlot<Rule>].data);
    const double share = 1.0 / operands.width;
    // All sums first, so that no row's update waits for its own.
    for (int r = 0; r < count && operands.whole_rows; ++r) {
      if (runs[r].grad == nullptr && !operands.features.l2) continue;
      ForEachRow(runs[r], operands.width, [&](int64_t row, Run<T> part) TF_OPS_BODY {
        const T squares = SumGradientSquares<kMixed>(operands, transforms, part);
        slot[row] = Rule::template Accumulate<double>(slot[row], share * squares);
      });
    }
    for (int r = 0; r < count; ++r) {
      ForEachRow(runs[r], operands.width,
                 [&](int64_t row, Run<T> part) TF_OPS_BODY { visit(part, slot[row]); });
    }
  } else {
    for (int r = 0; r < count; ++r) visit(runs[r], 0);
  }
}

// With AVX2, rounding is what limits compact state. A loop without the other formats and the rarer
// options makes up for some of that, but adds to the build, so only the rule of large models has
// one.
template <typename Rule>
inline constexpr bool kHasCompactLoop = std::is_same_v<Rule, rules::Adam>;

// These compute so little that the branches for the options would show in their time.
template <typename Rule>
inline constexpr bool kHasLoopWithoutOptions =
    std::is_same_v<Rule, rules::Add> || std::is_same_v<Rule, rules::Squares>;

TF_OPS_INLINE bool AtMostScalesAndDecays(Features features) {
  return !features.clip && !features.l2 && !features.average &&
         (features.absent_rows == AbsentRows::kUpdate || features.absent_rows == AbsentRows::kSkip);
}

TF_OPS_INLINE bool HasNoOptions(Features features) {
  return AtMostScalesAndDecays(features) && !features.scale && !features.decay;
}

template <typename T>
TF_OPS_INLINE bool IsCompact(const Operands<T>& operands, int num_slots) {
  bool is_compact = AtMostScalesAndDecays(operands.features);
  for (int s = 0; s <= num_slots; ++s) {
    const Format format = operands.state[s].format, wanted = CompactFormat(s);
    is_compact &= format.type == wanted.type && format.rounding == wanted.rounding;
  }
  return is_compact;
}

// A function for each loop, or the registers that the mixed one needs would slow the plain one.
template <typename Rule, bool kMixed, Promise kPromise, typename T>
__attribute__((noinline)) void UpdateLoop(const Operands<T>& operands, const Run<T>* runs,
                                          int count) {
  const auto update = [](const auto& step, bool present, Vec<T> grad, auto& state, int)
                          TF_OPS_BODY { step.Update(present, grad, state); };
  ForEachState<Rule, kMixed, true, kPromise>(operands, runs, count, update);
}

template <typename Rule, typename T>
void UpdateRuns(const Operands<T>& operands, const Run<T>* runs, int count) {
  if constexpr (kMayBeMixed<T> && kHasCompactLoop<Rule>) {
    if (IsCompact(operands, kNumSlots<Rule>))
      return UpdateLoop<Rule, true, Promise::kCompact>(operands, runs, count);
  }
  if constexpr (kMayBeMixed<T>) {
    if (operands.mixed) return UpdateLoop<Rule, true, Promise::kNothing>(operands, runs, count);
  }
  if constexpr (kHasLoopWithoutOptions<Rule>) {
    if (HasNoOptions(operands.features))
      return UpdateLoop<Rule, false, Promise::kNoOptions>(operands, runs, count);
  }
  UpdateLoop<Rule, false, Promise::kNothing>(operands, runs, count);
}

template <typename Rule, typename T>
void MeasureRuns(const Operands<T>& operands, const Run<T>* runs, int count, double* totals) {
  using V = Vec<T>;
  V first = 0, second = 0;
  const auto measure = [&](const auto& step, bool present, V grad, auto& state, int lanes)
                           TF_OPS_BODY {
                             const Addends<V> addends = step.Measure(present, grad, state);
                             first = first + FirstLanes(addends.first, lanes, V(0));
                             second = second + FirstLanes(addends.second, lanes, V(0));
                           };
  if (kMayBeMixed<T> && operands.mixed) {
    ForEachState<Rule, kMayBeMixed<T>, false>(operands, runs, count, measure);
  } else if (kHasLoopWithoutOptions<Rule> && HasNoOptions(operands.features)) {
    ForEachState<Rule, false, false, Promise::kNoOptions>(operands, runs, count, measure);
  } else {
    ForEachState<Rule, false, false>(operands, runs, count, measure);
  }
  totals[0] += first.Sum();
  totals[1] += second.Sum();
}

template <typename T>
void MeasureGradient(const Operands<T>& operands, const Run<T>* runs, int count, double* totals) {
  const Transforms<Vec<T>> transforms(operands.features, operands.constants->options,
                                      CastTo<Vec<T>>());
  for (int r = 0; r < count; ++r)
    *totals += SumGradientSquares<kMayBeMixed<T>>(operands, transforms, runs[r]);
}

template <typename Rule, typename T>
constexpr RuleLoops<T> LoopsOfRule() {
  if constexpr (kMeasures<Rule>) {
    return {UpdateRuns<Rule, T>, MeasureRuns<Rule, T>};
  } else if constexpr (kRowwise<Rule>) {
    return {UpdateRuns<Rule, T>, MeasureGradient<T>};
  } else {
    return {UpdateRuns<Rule, T>, nullptr};
  }
}

}  // namespace tf_ops::cpu::TF_OPS_ISA
