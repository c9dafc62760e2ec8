// A Program over runs of elements. Each instruction covers a whole tile before the next begins.
// Where no conversion or option lies between, it reads and writes the arrays themselves.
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
    for (int byte = 0; byte < bytes; byte += kPieceBytes)
      pieces_[count_++] = {static_cast<const char*>(start) + kTilesAhead * bytes + byte, bytes};
  }

  TF_OPS_INLINE int count() const { return count_; }

  // Pieces [begin, end) of this tile's, as far as there are any.
  TF_OPS_INLINE void Fetch(int begin, int end) {
    for (int i = begin; i < Min(end, count_); ++i) {
#pragma GCC unroll 4
      for (int byte = 0; byte < kPieceBytes; byte += 64) __builtin_prefetch(pieces_[i].next + byte);
      pieces_[i].next += pieces_[i].step;
    }
  }

  static constexpr int kTileBytes = 512;

 private:
  static constexpr int kTilesAhead = 6;
  static constexpr int kPieceBytes = kTileBytes / 2;  // A tile of a 16-bit array.

  struct Piece {
    const char* next;
    int64_t step;
  };

  Piece pieces_[(kMaxState + 1) * kTileBytes / kPieceBytes];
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
    const Features features = operands.features;
    for (int s = 0; s <= num_slots_; ++s) {
      Port& port = ports_[s];
      const int input = s == 0 ? program_.var : program_.slots[s - 1];
      const bool is_native = operands.state[s].format.type == kTypeOf<T>;
      port = {static_cast<T*>(operands.state[s].data), kUnused, kUnused};
      if (operands.state[s].format.extent == Extent::kVariable) continue;  // Settle has it.
      port.input = input < 0 ? kUnused : input;
      port.output = totals ? kUnused : sweep_.outputs[s];
      port.reads = input >= 0 && sweep_.uses[input];
      port.reads_directly = is_native && (s > 0 || !features.decay);
      // An old value that another array is to get must outlast this one's store.
      for (int other = 0; !totals && other <= num_slots_; ++other)
        port.reads_directly &= other == s || sweep_.outputs[other] != input;
      port.writes_directly = is_native && !totals && program_.in_place[s];
    }
    ports_[0].writes_directly &=
        !features.average && features.absent_rows != AbsentRows::kSlotsOnly;
    for (const Program::Instruction& instruction : sweep_.joined) Buffer(instruction.result);
  }

  TF_OPS_INLINE void Visit(const Run<T>* runs, int count) {
    const size_t num_reductions = totals_ ? sweep_.outputs.size() : 0;
    for (size_t r = 0; r < num_reductions; ++r) partials_[r] = Neutral<V>(reductions_[r]);
    for (const Run<T>* run = runs; run < runs + count; ++run) {
      if (operands_.streaming) Stream(*run);
      reads_grad_directly_ = MayReadGradDirectly(*run);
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
  static constexpr int64_t kTile = Prefetcher::kTileBytes / sizeof(T);
  static constexpr int kUnused = kMaxInstructions;  // Takes an input that the program ignores.

  // How an array of the state meets the program.
  struct Port {
    T* data;
    int input, output;
    bool reads, reads_directly, writes_directly;
  };

  TF_OPS_INLINE void Fill(int value, T number) {
    if (!sweep_.uses[value]) return;
    T* const buffer = Buffer(value);
    for (int i = 0; i < kTile; i += V::kLanes) V(number).Store(buffer + i);
  }

  // Puts a value in its own buffer.
  TF_OPS_INLINE T* Buffer(int value) { return places_[value] = buffers_[value]; }

  // Not if it is transformed or gets overwritten, as when a ref variable is its own gradient.
  TF_OPS_INLINE bool MayReadGradDirectly(Run<T> run) const {
    const Features features = operands_.features;
    bool may = run.grad && !features.scale && !features.clip && !features.l2;
    for (int s = 0; s <= num_slots_; ++s) {
      if (ports_[s].output == kUnused) continue;
      may &= (operands_.state[s].array() + run.offset).data != run.grad;
    }
    return may;
  }

  TF_OPS_INLINE void Stream(Run<T> run) {
    prefetcher_.Clear();
    if (run.grad) prefetcher_.Add(run.grad, kTile * sizeof(T));
    for (int s = 0; s <= num_slots_ + (!totals_ && operands_.features.average); ++s) {
      const Array array = operands_.state[s].array();
      if (s > num_slots_ || ports_[s].reads || (s == 0 && !totals_))
        prefetcher_.Add((array + run.offset).data, kTile * SizeOf(array.type));
    }
    const int turns = sweep_.joined.size() + 2;
    pieces_a_turn_ = (prefetcher_.count() + turns - 1) / turns;
  }

  // Calls body(i, position, lanes) for the vector at each i of a tile.
  template <typename Body>
  TF_OPS_INLINE static void Along(Run<T> tile, Body body) {
    ForEachVec<T>(tile.size,
                  [&](int64_t i, int lanes) TF_OPS_BODY { body(i, tile.offset + i, lanes); });
  }

  TF_OPS_INLINE void VisitTile(Run<T> tile) {
    int piece = 0;
    const auto prefetch = [&]() TF_OPS_BODY {
      prefetcher_.Fetch(piece, piece + pieces_a_turn_);
      piece += pieces_a_turn_;
    };
    prefetch();
    Load(tile);
    for (const Program::Instruction& instruction : sweep_.joined) {
      prefetch();
      const T *a = places_[instruction.operands[0]], *b = places_[instruction.operands[1]],
              *c = places_[instruction.operands[2]];
      T* const result = places_[instruction.result];
      const auto unrolled = [&](auto function) TF_OPS_BODY {
        if (__builtin_constant_p(tile.size)) {
#pragma GCC unroll 16
          for (int i = 0; i < kTile; i += V::kLanes)
            function(V::Load(a + i), V::Load(b + i), V::Load(c + i)).Store(result + i);
        } else {
          for (int i = 0; i < tile.size; i += V::kLanes)
            function(V::Load(a + i), V::Load(b + i), V::Load(c + i)).Store(result + i);
        }
      };
      if (instruction.HasTerms()) {
        WithTerms(instruction, unrolled);
        continue;
      }
      WithOperation<V>(instruction.operation, unrolled, [&](auto function) TF_OPS_BODY {
        Slowly(function, a, b, tile.size, result);
      });
    }
    prefetch();
    totals_ ? Reduce(tile) : Store(tile);
  }

  // As WithOperation, for a joined instruction. It rounds wherever the separate ones would.
  template <typename Body>
  TF_OPS_INLINE void WithTerms(const Program::Instruction& instruction, Body body) const {
    const auto term = [&](int value, T otherwise)
                          TF_OPS_BODY { return value < 0 ? otherwise : *places_[value]; };
    const T sign = instruction.operation == Operation::kSub ? -1 : 1;
    const V p = term(instruction.factors[0], 1), q = sign * term(instruction.factors[1], 1);
    const V addend = term(instruction.addend, -0.0);  // Adding 0 would turn -0 into 0.
    if (instruction.operation == Operation::kSqrt) {
      body([&](V x, V, V) TF_OPS_BODY { return Sqrt(p * x) + addend; });
    } else if (instruction.operation == Operation::kDiv) {
      body([&](V x, V y, V) TF_OPS_BODY { return p * x / (q * y) + addend; });
    } else {
      body([&](V x, V y, V) TF_OPS_BODY { return Rounded(p * x) + Rounded(q * y) + addend; });
    }
  }

  // For an operation that is too long to unroll or to inline.
  template <typename Function>
  __attribute__((noinline, flatten)) static void Slowly(Function function, const T* a, const T* b,
                                                        int size, T* result) {
    for (int i = 0; i < size; i += V::kLanes)
      function(V::Load(a + i), V::Load(b + i), V(0)).Store(result + i);
  }

  // Instructions take whole vectors, so a tile that is cut short goes through the buffers.
  TF_OPS_INLINE void Load(Run<T> tile) {
    const bool is_whole = tile.size == kTile, present = tile.grad != nullptr;
    const Features features = operands_.features;
    const int grad = program_.grad < 0 ? kUnused : program_.grad;
    if (is_whole && reads_grad_directly_) {
      places_[grad] = const_cast<T*>(tile.grad);
    } else {
      const Elements<T, kMixed> var(operands_, 0);
      T* const grads = Buffer(grad);
      Along(tile, [&](int i, int64_t at, int lanes) TF_OPS_BODY {
        const V given = present ? V::Load(tile.grad + i, lanes) : V(0);
        transforms_.Gradient(given, features.l2 ? var.Load(at, lanes) : V(0)).Store(grads + i);
      });
    }
    for (int s = 0; s <= num_slots_; ++s) {
      const Port port = ports_[s];
      if (port.writes_directly)
        places_[port.output] = is_whole ? port.data + tile.offset : buffers_[port.output];
      if (!port.reads) continue;
      if (is_whole && port.reads_directly) {
        places_[port.input] = port.data + tile.offset;
        continue;
      }
      const Elements<T, kMixed> array(operands_, s);
      T* const values = Buffer(port.input);
      Along(tile, [&](int i, int64_t at, int lanes) TF_OPS_BODY {
        const V value = array.Load(at, lanes);
        (s == 0 ? transforms_.Decayed(present, value) : value).Store(values + i);
      });
    }
  }

  TF_OPS_INLINE void Reduce(Run<T> tile) {
    for (size_t r = 0; r < sweep_.outputs.size(); ++r) {
      const Reduction reduction = reductions_[r];
      const T* const values = places_[sweep_.outputs[r]];
      const V neutral = Neutral<V>(reduction);
      V partial = neutral;
      Along(tile, [&](int i, int64_t, int lanes) TF_OPS_BODY {
        partial = Merge(reduction, partial, FirstLanes(V::Load(values + i), lanes, neutral));
      });
      partials_[r] = Merge(reduction, partials_[r], partial);
    }
  }

  TF_OPS_INLINE void Store(Run<T> tile) {
    const auto is_stored = [&](int s) { return tile.size == kTile && ports_[s].writes_directly; };
    if (!is_stored(0)) {
      const Elements<T, kMixed> var(operands_, 0);
      const Elements<T, false> average(operands_, 1 + num_slots_);
      const bool has_average = operands_.features.average;
      const T* const vars = places_[ports_[0].output];
      Along(tile, [&](int i, int64_t at, int lanes) TF_OPS_BODY {
        V value = V::Load(vars + i), mean = has_average ? average.Load(at, lanes) : V(0);
        transforms_.Finish(tile.grad != nullptr, var.Load(at, lanes), value, mean);
        var.Store(value, at, lanes);
        if (has_average) average.Store(mean, at, lanes);
      });
    }
    for (int s = 1; s <= num_slots_; ++s) {
      if (is_stored(s) || ports_[s].output == ports_[s].input) continue;
      const Elements<T, kMixed> slot(operands_, s);
      const T* const values = places_[ports_[s].output];
      Along(tile, [&](int i, int64_t at, int lanes)
                      TF_OPS_BODY { slot.Store(V::Load(values + i), at, lanes); });
    }
  }

  const Operands<T> operands_;
  const Program& program_;
  const Program::Sweep& sweep_;
  const Reduction* const reductions_;
  double* const totals_;
  const Transforms<V> transforms_;
  const int num_slots_;
  Port ports_[1 + kMaxSlots];  // The variable, and each slot.
  Prefetcher prefetcher_;
  int pieces_a_turn_ = 0;
  bool reads_grad_directly_ = false;
  V partials_[kMaxReductions];
  T* places_[kUnused + 1];  // Where each value's tile is.
  alignas(64) T buffers_[kUnused + 1][kTile];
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
