// Every rule as CUDA kernels.
#pragma once

#include <algorithm>

#include "tf_ops/kernels/gpu/batch.h"
#include "tf_ops/kernels/update/gpu/loops.h"
#include "tf_ops/kernels/update/gpu/state.h"
#include "tf_ops/kernels/update/rules/all.h"
#include "tf_ops/kernels/update/step.h"

namespace tf_ops::gpu {

// The hyperparameters are read on the device, where earlier ops may still be computing them.
template <typename Rule>
struct PrepareConstants {
  static constexpr int kCount = kNumOptions + kNumHypers<Rule>;
  Scalar scalars[kCount];
  Constants<double>* constants;

  TF_OPS_INLINE void operator()(int64_t target) const {
    double values[kCount];
    for (int i = 0; i < kCount; ++i) {
      values[i] = scalars[i].Read(target, [](Array half) { return Load<float>(half, 1).lane[0]; });
    }
    constants[target] = Prepare<Rule>(values);
  }
};

template <typename Rule, typename T>
struct RuleKernel {
  static constexpr int kAverage = Step<Rule, T>::kAverage;
  Batch batch;
  Features features;
  Constants<double>* constants;

  // With the extent as a constant, so that the compiler drops the code for the others.
  TF_OPS_INLINE State StateOf(int entry, int s) const {
    State state = batch.StateOf(entry, s);
    state.format.extent = ExtentOf<Rule>(s);
    return state;
  }

  // Loads a thread's places and calls body(step, present, grad, state) for each step of each
  // element. With kWrite it then stores them.
  template <bool kWrite, typename Body>
  TF_OPS_INLINE void ForEachState(int64_t block, int thread, Body body) const {
    const int entry = batch.EntryOf(block);
    const Source& source = batch.entries[entry].grad;
    const Constants<double> own = constants[batch.first_target + entry];
    const bool average = kWrite && features.average;
    const auto visit = [&](const Place& place) {
      Constants<double> here = own;
      here.options = own.options.ForRows(place.first >= 0 || source.turns == 0);
      const Step<Rule, T> step(features, here, CastTo<T>());
      Quad<T> quads[kAverage + 1] = {};
      TF_OPS_UNROLL()
      for (int s = 0; s <= kAverage; ++s) {
        if (s < kAverage || average)
          quads[s] = LoadState<T>(StateOf(entry, s), place, source.width);
      }
      int64_t key = place.first;
      do {
        const Quad<T> grad = source.Read<T>(place, key);
        TF_OPS_UNROLL()
        for (int lane = 0; lane < kQuad; ++lane) {
          if (!kWrite && lane >= place.lanes) continue;
          T state[kAverage + 1];
          for (int s = 0; s <= kAverage; ++s) state[s] = quads[s].lane[lane];
          body(step, place.first >= 0, grad.lane[lane], state);
          for (int s = 0; s <= kAverage; ++s) quads[s].lane[lane] = state[s];
        }
      } while (source.Continues(++key));
      TF_OPS_UNROLL()
      for (int s = 0; s <= kAverage; ++s) {
        if (kWrite && (s < kAverage ? IsWritten<Rule>(s) : average))
          StoreState(quads[s], StateOf(entry, s), place, s, own.options);
      }
    };
    batch.ForEachPlace(entry, block, thread, visit, own.options.turn);
  }
};

template <typename Rule, typename T>
struct Update : RuleKernel<Rule, T> {
  TF_OPS_INLINE void operator()(int64_t block, int thread) const {
    using Values = typename Step<Rule, T>::Values;
    this->template ForEachState<true>(
        block, thread, [](const Step<Rule, T>& step, bool present, T grad, Values& state) {
          step.Update(present, grad, state);
        });
  }
};

// A rule's sums over some of the elements.
struct Tally {
  Totals sums;
  double size = 0;

  TF_OPS_INLINE void Merge(const Tally& other) {
    sums.Merge(other.sums);
    size += other.size;
  }
};

// The read-only pass.
template <typename Rule, typename T>
struct Measure : RuleKernel<Rule, T> {
  Tally* partials;

  TF_OPS_INLINE Tally operator()(int64_t block, int thread) const {
    using Values = typename Step<Rule, T>::Values;
    T first = 0, second = 0, size = 0;
    this->template ForEachState<false>(
        block, thread, [&](const Step<Rule, T>& step, bool present, T grad, Values& state) {
          const Addends<T> addends = step.Measure(present, grad, state);
          first += addends.first;
          second += addends.second;
          size += 1;
        });
    return {{first, second}, size};
  }

  TF_OPS_INLINE void Finish(int64_t block, Tally tally) const { partials[block] = tally; }
};

// Then one block for each variable. It writes the sums if they are asked for, or else settles.
template <typename Rule, typename T>
struct FinishMeasure {
  Batch batch;
  Constants<double>* constants;
  const Tally* partials;
  double* sums;

  TF_OPS_INLINE Tally operator()(int64_t entry, int thread) const {
    return batch.SumBlocks(entry, thread, partials);
  }

  TF_OPS_INLINE void Finish(int64_t entry, Tally tally) const {
    const int64_t target = batch.first_target + entry;
    if (sums != nullptr) {
      sums[2 * target] = tally.sums.first;
      sums[2 * target + 1] = tally.sums.second;
    } else if constexpr (kSettles<Rule>) {
      constexpr bool kHasSlot = kVariableSlot<Rule> > 0;
      T* const stored = static_cast<T*>(batch.entries[entry].state[kVariableSlot<Rule>]);
      double slot = kHasSlot ? *stored : 0;
      Settle<Rule, double>(constants[target], {tally.sums.first, tally.sums.second, tally.size},
                           slot);
      if (kHasSlot) *stored = slot;
    }
  }
};

// For a row-wise rule: one thread for each of the gradient's visits.
template <typename Rule, typename T>
struct AccumulateRows {
  Source grad;
  Array var;
  T* slot;
  Features features;
  const Constants<double>* constants;

  TF_OPS_INLINE void operator()(int64_t i) const {
    const Source::Visit visit = grad.VisitAt(i, constants->options.turn);
    const int64_t row = visit.row, slice = visit.first;
    if (row < 0 || (slice < 0 && !features.l2)) return;
    const Options<double> options = constants->options.ForRows(slice >= 0 || grad.turns == 0);
    const Transforms<T> transforms(features, options, CastTo<T>());
    double sum = 0;
    for (int64_t column = 0; column < grad.width; column += kQuad) {
      const int lanes = Lanes(column, grad.width);
      const Quad<T> values = grad.Read<T>({lanes, 0, column, slice}, slice);
      const Quad<T> weights =
          features.l2 ? Load<T>(var + (row * grad.width + column), lanes) : Quad<T>{};
      for (int lane = 0; lane < kQuad; ++lane) {
        const T value = transforms.Gradient(values.lane[lane], weights.lane[lane]);
        sum += value * value;
      }
    }
    slot[row] = Rule::template Accumulate<double>(slot[row], sum / grad.width);
  }
};

template <typename Rule, typename T>
void ApplyRule(const Job& job, const Device& device) {
  const std::vector<Batch> batches =
      MakeBatches(job.targets, job.repeats, job.features.absent_rows, device, job.features.turn_l2);
  const Features features = job.features.turn_l2 ? job.features.WithTurn() : job.features;
  [[maybe_unused]] Tally* partials =
      kMeasures<Rule> ? AllocatePartials<Tally>(batches, device) : nullptr;
  PrepareConstants<Rule> prepare;
  std::copy_n(job.scalars, prepare.kCount, prepare.scalars);
  prepare.constants = Allocate<Constants<double>>(device, job.targets.size());
  ForEach(device, job.targets.size(), prepare);

  for (const Batch& batch : batches) {
    const RuleKernel<Rule, T> kernel = {batch, features, prepare.constants};
    if constexpr (kMeasures<Rule>) {
      if (kSettles<Rule> || job.sums) {
        const FinishMeasure<Rule, T> finish = {batch, prepare.constants, partials, job.sums};
        LaunchReduction(device, batch.blocks(), Measure<Rule, T>{kernel, partials});
        LaunchReduction(device, batch.count, finish);
      }
      if (job.sums) continue;
    }
    if constexpr (kRowwise<Rule>) {
      for (int i = 0; i < batch.count; ++i) {
        const Batch::Entry& entry = batch.entries[i];
        if (entry.grad.quads() == 0) continue;
        const AccumulateRows<Rule, T> rows = {entry.grad,
                                              {entry.state[0], batch.formats[0].type},
                                              static_cast<T*>(entry.state[kRowSlot<Rule>]),
                                              features,
                                              prepare.constants + batch.first_target + i};
        ForEach(device, entry.grad.visits(), rows);
      }
    }
    Launch(device, batch.blocks(), Update<Rule, T>{kernel});
    if (features.turn_l2) continue;
    const Batch turn = TurnOf(batch, job.targets);
    Launch(device, turn.blocks(),
           Update<rules::Keep, T>{{turn, features.WithTurn(), prepare.constants}});
  }
}

template <typename T, typename... Rules>
auto FindLoop(const RuleInfo& rule, rules::List<Rules...>) {
  void (*const loops[])(const Job&, const Device&) = {ApplyRule<Rules, T>...};
  return loops[rule.index];
}

template <typename T>
void ApplyIn(const Job& job, const Device& device) {
  FindLoop<T>(*job.rule, rules::All())(job, device);
}

}  // namespace tf_ops::gpu
