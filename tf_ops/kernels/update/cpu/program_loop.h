// A Program over runs of elements. Each instruction covers a whole tile before the next begins.
#pragma once

#include "tf_ops/kernels/cpu/simd/vec.h"
#include "tf_ops/kernels/update/cpu/simd.h"
#include "tf_ops/kernels/update/program.h"
#include "tf_ops/kernels/update/transforms.h"

namespace tf_ops::cpu::TF_OPS_ISA {

template <typename T>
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

  TF_OPS_INLINE void Fill(int value, T number) {
    for (V& vector : values_[value]) vector = number;
  }

  // Calls body(value's vector, memory, lanes) along a tile of an array, and prefetches a later one.
  template <typename Element, typename Body>
  TF_OPS_INLINE void Along(int value, Element* memory, int64_t size, bool prefetch, Body body) {
    V* vectors = values_[value < 0 ? kMaxInstructions : value];
    ForEachVec<T>(size, [&](int64_t i, int lanes) TF_OPS_BODY {
      if (prefetch) __builtin_prefetch(memory + i + 3 * kTile);
      body(vectors[i / V::kLanes], memory + i, lanes);
    });
  }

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
    const T* var = operands_.state[0] + tile.offset;
    Along(program_.var, var, tile.size, ahead, [&](V& value, const T* from, int lanes) TF_OPS_BODY {
      value = transforms_.Decayed(present, V::Load(from, lanes));
    });
    Along(program_.grad, present ? tile.grad : var, tile.size, ahead && present,
          [&](V& value, const T* from, int lanes)
              TF_OPS_BODY { value = transforms_.Gradient(present ? V::Load(from, lanes) : V(0)); });
    for (int s = 0; s < num_slots_; ++s) {
      Along(program_.slots[s], operands_.state[1 + s] + tile.offset, tile.size, ahead,
            [](V& value, const T* from, int lanes) TF_OPS_BODY { value = V::Load(from, lanes); });
    }
  }

  TF_OPS_INLINE void Store(Run<T> tile) {
    T* const var = operands_.state[0] + tile.offset;
    T* const average =
        operands_.features.average ? operands_.state[1 + num_slots_] + tile.offset : nullptr;
    Along(program_.results[0], var, tile.size, false, [&](V value, T* to, int lanes) TF_OPS_BODY {
      V mean = average ? V::Load(average + (to - var), lanes) : V(0);
      transforms_.Finish(tile.grad != nullptr, V::Load(to, lanes), value, mean);
      value.Store(to, lanes);
      if (average) mean.Store(average + (to - var), lanes);
    });
    for (int s = 1; s <= num_slots_; ++s) {
      Along(program_.results[s], operands_.state[s] + tile.offset, tile.size, false,
            [](V value, T* to, int lanes) TF_OPS_BODY { value.Store(to, lanes); });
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
  Interpreter<T> interpreter(operands);
  for (int r = 0; r < count; ++r) interpreter.Update(runs[r]);
}

}  // namespace tf_ops::cpu::TF_OPS_ISA
