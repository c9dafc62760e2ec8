// A Program over runs of elements. Each instruction covers a whole tile before the next begins.
#pragma once

#include "tf_ops/kernels/cpu/simd/vec.h"
#include "tf_ops/kernels/update/cpu/state.h"
#include "tf_ops/kernels/update/program.h"
#include "tf_ops/kernels/update/transforms.h"

namespace tf_ops::cpu::TF_OPS_ISA {

// Asks for the cache lines of a later tile, a few between instructions. All at once, they would
// stall the processor, and then leave memory idle while it computes.
class Prefetcher {
 public:
  TF_OPS_INLINE void Clear() { count_ = 0; }

  // An array of which each tile takes `bytes`.
  TF_OPS_INLINE void Add(const void* start, int bytes) {
    for (int byte = 0; byte < bytes; byte += 64)
      lines_[count_++] = {static_cast<const char*>(start) + kTilesAhead * bytes + byte, bytes};
  }

  TF_OPS_INLINE int count() const { return count_; }

  // Lines [begin, end) of this tile's, as far as there are any.
  TF_OPS_INLINE void Fetch(int begin, int end) {
    for (int i = begin; i < Min(end, count_); ++i) {
      __builtin_prefetch(lines_[i].next);
      lines_[i].next += lines_[i].step;
    }
  }

  static constexpr int kTileBytes = 512;

 private:
  static constexpr int kTilesAhead = 3;

  struct Line {
    const char* next;
    int64_t step;
  };

  Line lines_[(kMaxState + 1) * kTileBytes / 64];
  int count_ = 0;
};

template <typename T, bool kMixed>
class Interpreter {
 public:
  // `totals` is null for the update, and otherwise takes what the pass finds.
  TF_OPS_INLINE Interpreter(const Operands<T>& operands, double* totals)
      : operands_(operands),
        program_(*operands.rule->program),
        sweep_(totals ? program_.passes[operands.pass] : program_.update),
        reductions_(totals ? operands.rule->passes[operands.pass].data() : nullptr),
        totals_(totals),
        transforms_(operands.features, operands.constants->options, CastTo<V>()),
        num_slots_(program_.slots.size()) {
    for (const auto& [value, number] : program_.constants) Fill(value, number);
    for (size_t i = 0; i < program_.terms.size(); ++i)
      Fill(program_.terms[i], operands.constants->terms[i]);
    const auto uses = [&](int value) { return value >= 0 && sweep_.uses[value]; };
    reads_[0] = !totals || uses(program_.var) || operands.features.l2;
    for (int s = 0; s < num_slots_; ++s) reads_[1 + s] = uses(program_.slots[s]);
  }

  TF_OPS_INLINE void Visit(const Run<T>* runs, int count) {
    const size_t num_reductions = totals_ ? sweep_.outputs.size() : 0;
    for (size_t r = 0; r < num_reductions; ++r) partials_[r] = Neutral<V>(reductions_[r]);
    for (const Run<T>* run = runs; run < runs + count; ++run) {
      if (operands_.streaming) Stream(*run);
      for (int64_t start = 0; start < run->size; start += kTile) {
        const Run<T> tile = {run->offset + start, Min(kTile, run->size - start),
                             run->grad ? run->grad + start : nullptr};
        // With a constant size the loops unroll.
        tile.size == kTile ? VisitTile({tile.offset, kTile, tile.grad}) : VisitTile(tile);
      }
    }
    for (size_t r = 0; r < num_reductions; ++r) {
      T lanes[V::kLanes];
      partials_[r].Store(lanes);
      for (const T lane : lanes) totals_[r] = Merge<double>(reductions_[r], totals_[r], lane);
    }
  }

 private:
  using V = Vec<T>;
  static constexpr int64_t kTile = Prefetcher::kTileBytes / sizeof(T), kVectors = kTile / V::kLanes;

  TF_OPS_INLINE void Fill(int value, T number) {
    if (!sweep_.uses[value]) return;
    for (V& vector : values_[value]) vector = number;
  }

  TF_OPS_INLINE void Stream(Run<T> run) {
    prefetcher_.Clear();
    if (run.grad) prefetcher_.Add(run.grad, kTile * sizeof(T));
    for (int s = 0; s <= num_slots_ + (!totals_ && operands_.features.average); ++s) {
      const Array array = operands_.state[s].array();
      if (s > num_slots_ || reads_[s])
        prefetcher_.Add((array + run.offset).data, kTile * SizeOf(array.type));
    }
    const int turns = sweep_.each.size() + 2;
    lines_a_turn_ = (prefetcher_.count() + turns - 1) / turns;
  }

  // Calls body(j, position, lanes) for the j-th vector of a tile.
  template <typename Body>
  TF_OPS_INLINE static void Along(Run<T> tile, Body body) {
    ForEachVec<T>(tile.size, [&](int64_t i, int lanes)
                                 TF_OPS_BODY { body(i / V::kLanes, tile.offset + i, lanes); });
  }

  TF_OPS_INLINE V* Input(int value) { return values_[value < 0 ? kMaxInstructions : value]; }

  TF_OPS_INLINE void VisitTile(Run<T> tile) {
    int line = 0;
    const auto prefetch = [&]() TF_OPS_BODY {
      prefetcher_.Fetch(line, line + lines_a_turn_);
      line += lines_a_turn_;
    };
    prefetch();
    Load(tile);
    const int count = (tile.size + V::kLanes - 1) / V::kLanes;
    for (const Program::Instruction& instruction : sweep_.each) {
      prefetch();
      const V *a = values_[instruction.operands[0]], *b = values_[instruction.operands[1]],
              *c = values_[instruction.operands[2]];
      V* result = values_[instruction.result];
      WithOperation<V>(
          instruction.operation,
          [&](auto function) TF_OPS_BODY {
#pragma GCC unroll 8
            for (int i = 0; i < count; ++i) result[i] = function(a[i], b[i], c[i]);
          },
          [&](auto function) TF_OPS_BODY { Slowly(function, a, b, count, result); });
    }
    prefetch();
    totals_ ? Reduce(tile) : Store(tile);
  }

  // For an operation that is too long to unroll or to inline.
  template <typename Function>
  __attribute__((noinline, flatten)) static void Slowly(Function function, const V* a, const V* b,
                                                        int count, V* result) {
    for (int i = 0; i < count; ++i) result[i] = function(a[i], b[i], b[i]);
  }

  TF_OPS_INLINE void Load(Run<T> tile) {
    const bool present = tile.grad != nullptr, reads_var = reads_[0];
    const Elements<T, kMixed> var(operands_, 0);
    V *const vars = Input(program_.var), *const grads = Input(program_.grad);
    Along(tile, [&](int j, int64_t at, int lanes) TF_OPS_BODY {
      const V value = reads_var ? var.Load(at, lanes) : V(0);
      grads[j] =
          transforms_.Gradient(present ? V::Load(tile.grad + j * V::kLanes, lanes) : V(0), value);
      vars[j] = transforms_.Decayed(present, value);
    });
    for (int s = 0; s < num_slots_; ++s) {
      if (!reads_[1 + s]) continue;
      const Elements<T, kMixed> slot(operands_, 1 + s);
      V* const values = Input(program_.slots[s]);
      Along(tile,
            [&](int j, int64_t at, int lanes) TF_OPS_BODY { values[j] = slot.Load(at, lanes); });
    }
  }

  TF_OPS_INLINE void Reduce(Run<T> tile) {
    for (size_t r = 0; r < sweep_.outputs.size(); ++r) {
      const Reduction reduction = reductions_[r];
      const V *const values = values_[sweep_.outputs[r]], neutral = Neutral<V>(reduction);
      V partial = neutral;
      Along(tile, [&](int j, int64_t, int lanes) TF_OPS_BODY {
        partial = Merge(reduction, partial, FirstLanes(values[j], lanes, neutral));
      });
      partials_[r] = Merge(reduction, partials_[r], partial);
    }
  }

  TF_OPS_INLINE void Store(Run<T> tile) {
    const Elements<T, kMixed> var(operands_, 0);
    const Elements<T, false> average(operands_, 1 + num_slots_);
    const bool has_average = operands_.features.average;
    const V* const vars = values_[sweep_.outputs[0]];
    Along(tile, [&](int j, int64_t at, int lanes) TF_OPS_BODY {
      V value = vars[j], mean = has_average ? average.Load(at, lanes) : V(0);
      transforms_.Finish(tile.grad != nullptr, var.Load(at, lanes), value, mean);
      var.Store(value, at, lanes);
      if (has_average) average.Store(mean, at, lanes);
    });
    for (int s = 1; s <= num_slots_; ++s) {
      if (sweep_.outputs[s] == program_.slots[s - 1]) continue;
      const Elements<T, kMixed> slot(operands_, s);
      const V* const values = values_[sweep_.outputs[s]];
      Along(tile,
            [&](int j, int64_t at, int lanes) TF_OPS_BODY { slot.Store(values[j], at, lanes); });
    }
  }

  const Operands<T> operands_;
  const Program& program_;
  const Program::Sweep& sweep_;
  const Reduction* const reductions_;
  double* const totals_;
  const Transforms<V> transforms_;
  const int num_slots_;
  bool reads_[1 + kMaxSlots];  // The variable, and each slot.
  Prefetcher prefetcher_;
  int lines_a_turn_ = 0;
  V partials_[kMaxReductions];
  V values_[kMaxInstructions + 1][kVectors];  // The last takes an input that the program ignores.
};

// Flattened, so that no library function is compiled here for this instruction set and then linked
// into the code of another.
template <typename T>
__attribute__((noinline, flatten)) void InterpretPass(const Operands<T>& operands,
                                                      const Run<T>* runs, int count,
                                                      double* totals) {
  if constexpr (kMayBeMixed<T>) {
    if (operands.mixed) return Interpreter<T, true>(operands, totals).Visit(runs, count);
  }
  Interpreter<T, false>(operands, totals).Visit(runs, count);
}

template <typename T>
void InterpretUpdate(const Operands<T>& operands, const Run<T>* runs, int count) {
  InterpretPass(operands, runs, count, nullptr);
}

}  // namespace tf_ops::cpu::TF_OPS_ISA
