// A rule over runs of elements, a vector at a time.
#pragma once

#include "tf_ops/kernels/cpu/simd/vec.h"
#include "tf_ops/kernels/update/cpu/simd.h"
#include "tf_ops/kernels/update/step.h"

namespace tf_ops::cpu::TF_OPS_ISA {

// Loads each vector of the runs and calls body(step, present, grad, state, lanes). With kWrite it
// then stores the state.
template <typename Rule, bool kWrite, typename T, typename Body>
TF_OPS_INLINE void ForEachState(const Operands<T>& operands, const Run<T>* runs, int count,
                                Body body) {
  using V = Vec<T>;
  constexpr int kAverage = Step<Rule, V>::kAverage;
  const Step<Rule, V> step(operands.features, *operands.constants, CastTo<V>());
  const bool average = kWrite && operands.features.average;
  const bool streaming = operands.streaming;
  constexpr int kAhead = 1024 / sizeof(T);  // The hardware's own prefetch stops at each page.
  for (int r = 0; r < count; ++r) {
    const Run<T> run = runs[r];
    T* arrays[kAverage + 1];
#pragma GCC unroll 8
    for (int s = 0; s < kAverage; ++s) arrays[s] = operands.state[s] + run.offset;
    arrays[kAverage] = average ? operands.state[kAverage] + run.offset : nullptr;

    ForEachVec<T>(run.size, [&](int64_t i, int lanes) TF_OPS_BODY {
      typename Step<Rule, V>::Values state;
#pragma GCC unroll 8
      for (int s = 0; s < kAverage; ++s) state[s] = V::Load(arrays[s] + i, lanes);
      state[kAverage] = average ? V::Load(arrays[kAverage] + i, lanes) : V(0);
      const bool present = run.grad != nullptr;
      if (streaming) {
#pragma GCC unroll 8
        for (int s = 0; s < kAverage; ++s) __builtin_prefetch(arrays[s] + i + kAhead);
        if (average) __builtin_prefetch(arrays[kAverage] + i + kAhead);
        if (present) __builtin_prefetch(run.grad + i + kAhead);
      }
      body(step, present, present ? V::Load(run.grad + i, lanes) : V(0), state, lanes);
      if constexpr (kWrite) {
#pragma GCC unroll 8
        for (int s = 0; s < kAverage; ++s) state[s].Store(arrays[s] + i, lanes);
        if (average) state[kAverage].Store(arrays[kAverage] + i, lanes);
      }
    });
  }
}

template <typename Rule, typename T>
void UpdateRuns(const Operands<T>& operands, const Run<T>* runs, int count) {
  ForEachState<Rule, true>(operands, runs, count,
                           [](const auto& step, bool present, Vec<T> grad, auto& state, int)
                               TF_OPS_BODY { step.Update(present, grad, state); });
}

template <typename Rule, typename T>
void MeasureRuns(const Operands<T>& operands, const Run<T>* runs, int count, Squares* sums) {
  using V = Vec<T>;
  V var_squares = 0, direction_squares = 0;
  ForEachState<Rule, false>(operands, runs, count,
                            [&](const auto& step, bool present, V grad, auto& state, int lanes)
                                TF_OPS_BODY {
                                  V direction = step.Measure(present, grad, state);
                                  if (lanes < V::kLanes)
                                    direction = Select(V::First(lanes), direction, V(0));
                                  var_squares = var_squares + state[0] * state[0];
                                  direction_squares = direction_squares + direction * direction;
                                });
  sums->var += var_squares.Sum();
  sums->direction += direction_squares.Sum();
}

template <typename T>
void MeasureGradient(const Operands<T>& operands, const Run<T>* runs, int count, Squares* sums) {
  using V = Vec<T>;
  const Transforms<V> transforms(operands.features, operands.constants->options, CastTo<V>());
  V squares = 0;
  for (int r = 0; r < count; ++r) {
    ForEachVec<T>(runs[r].size, [&](int64_t i, int lanes) TF_OPS_BODY {
      const V grad = transforms.Gradient(V::Load(runs[r].grad + i, lanes));
      squares = squares + grad * grad;
    });
  }
  sums->direction += squares.Sum();
}

template <typename Rule, typename T>
constexpr RuleLoops<T> LoopsOfRule() {
  if constexpr (kLayerwise<Rule>) {
    return {UpdateRuns<Rule, T>, MeasureRuns<Rule, T>};
  } else if constexpr (kRowwise<Rule>) {
    return {UpdateRuns<Rule, T>, MeasureGradient<T>};
  } else {
    return {UpdateRuns<Rule, T>, nullptr};
  }
}

}  // namespace tf_ops::cpu::TF_OPS_ISA
