// A Program over runs of elements. Each instruction covers a whole tile before the next begins.
#pragma once

#include "tf_ops/kernels/cpu/simd/vec.h"
#include "tf_ops/kernels/update/cpu/state.h"
#include "tf_ops/kernels/update/program.h"
#include "tf_ops/kernels/update/transforms.h"

namespace tf_ops::cpu::TF_OPS_ISA {

template <typename T, bool kMixed>
class Interpreter {
 public:
  TF_OPS_INLINE explicit Interpreter(const Operands<T>& operands)
      : operands_(operands),
        program_(*operands.program),
        transforms_(operands.features, operands.constants->options, CastTo<V>()),
        num_slots_(program_.slots.size()) {
    for (const auto& [value, number] : program_.constants) Fill(value, number);
    for (size_t i = 0; i < program_.terms.size(); ++i) {
      Fill(program_.terms[i], operands.constants->terms[i]);
    }
  }

  TF_OPS_INLINE void Update(Run<T> run) {
    for (int64_t start = 0; start < run.size; start += kTile) {
      const Run<T> tile = {run.offset + start, Min(kTile, run.size - start),
                           run.grad ? run.grad + start : nullptr};
      // With a constant size the loops unroll.
      tile.size == kTile ? UpdateTile({tile.offset, kTile, tile.grad}) : UpdateTile(tile);
    }
  }

 private:
  using V = Vec<T>;
  static constexpr int64_t kTile = 512 / sizeof(T), kVectors = kTile / V::kLanes;
  static constexpr int64_t kAhead = 3 * kTile;

  TF_OPS_INLINE void Fill(int value, T number) {
    for (V& vector : values_[value]) vector = number;
  }

  // Calls body(j, position, lanes) for the j-th vector of a tile.
  template <typename Body>
  TF_OPS_INLINE static void Along(Run<T> tile, Body body) {
    ForEachVec<T>(tile.size, [&](int64_t i, int lanes)
                                 TF_OPS_BODY { body(i / V::kLanes, tile.offset + i, lanes); });
  }

  TF_OPS_INLINE V* Input(int value) { return values_[value < 0 ? kMaxInstructions : value]; }

  TF_OPS_INLINE void UpdateTile(Run<T> tile) {
    Load(tile);
    const int count = (tile.size + V::kLanes - 1) / V::kLanes;
    for (const Program::Instruction& instruction : program_.each) {
      const V *a = values_[instruction.operands[0]], *b = values_[instruction.operands[1]],
              *c = values_[instruction.operands[2]];
      V* result = values_[instruction.result];
      WithOperation<V>(instruction.operation, [&](auto function) TF_OPS_BODY {
#pragma GCC unroll 8
        for (int i = 0; i < count; ++i) result[i] = function(a[i], b[i], c[i]);
      });
    }
    Store(tile);
  }

  TF_OPS_INLINE void Load(Run<T> tile) {
    const bool present = tile.grad != nullptr, ahead = operands_.streaming;
    const Elements<T, kMixed> var(operands_, 0);
    V *const vars = Input(program_.var), *const grads = Input(program_.grad);
    Along(tile, [&](int j, int64_t at, int lanes) TF_OPS_BODY {
      if (ahead) var.Prefetch(at + kAhead);
      if (ahead && present) __builtin_prefetch(tile.grad + j * V::kLanes + kAhead);
      const V value = var.Load(at, lanes);
      grads[j] =
          transforms_.Gradient(present ? V::Load(tile.grad + j * V::kLanes, lanes) : V(0), value);
      vars[j] = transforms_.Decayed(present, value);
    });
    for (int s = 0; s < num_slots_; ++s) {
      const Elements<T, kMixed> slot(operands_, 1 + s);
      V* const values = Input(program_.slots[s]);
      Along(tile, [&](int j, int64_t at, int lanes) TF_OPS_BODY {
        if (ahead) slot.Prefetch(at + kAhead);
        values[j] = slot.Load(at, lanes);
      });
    }
  }

  TF_OPS_INLINE void Store(Run<T> tile) {
    const Elements<T, kMixed> var(operands_, 0);
    const Elements<T, false> average(operands_, 1 + num_slots_);
    const bool has_average = operands_.features.average;
    const V* const vars = values_[program_.results[0]];
    Along(tile, [&](int j, int64_t at, int lanes) TF_OPS_BODY {
      V value = vars[j], mean = has_average ? average.Load(at, lanes) : V(0);
      transforms_.Finish(tile.grad != nullptr, var.Load(at, lanes), value, mean);
      var.Store(value, at, lanes);
      if (has_average) average.Store(mean, at, lanes);
    });
    for (int s = 1; s <= num_slots_; ++s) {
      const Elements<T, kMixed> slot(operands_, s);
      const V* const values = values_[program_.results[s]];
      Along(tile,
            [&](int j, int64_t at, int lanes) TF_OPS_BODY { slot.Store(values[j], at, lanes); });
    }
  }

  const Operands<T> operands_;
  const Program& program_;
  const Transforms<V> transforms_;
  const int num_slots_;
  V values_[kMaxInstructions + 1][kVectors];  // The last takes an input that the program ignores.
};

// Flattened, so that no library function is compiled here for this instruction set and then linked
// into the code of another.
template <typename T>
__attribute__((flatten)) void InterpretRuns(const Operands<T>& operands, const Run<T>* runs,
                                            int count) {
  const auto run = [&](auto&& interpreter) {
    for (int r = 0; r < count; ++r) interpreter.Update(runs[r]);
  };
  if constexpr (kMayBeMixed<T>) {
    if (operands.mixed) return run(Interpreter<T, true>(operands));
  }
  run(Interpreter<T, false>(operands));
}

}  // namespace tf_ops::cpu::TF_OPS_ISA
