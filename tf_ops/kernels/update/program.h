// A rule that arrives as data: a list of instructions, from `@tf_ops.rule`.
//
// Each line but the last defines one value, numbered from 0:
//   var, grad               The variable and its gradient.
//   slot NAME, hyper NAME   These also declare the rule's slots, in order, and its hyperparameters.
//   slot NAME wide          One that keeps the type of the arithmetic beside 16-bit ones.
//   slot NAME scalar        Likewise, with one value for the whole variable.
//   constant NUMBER
//   OPERATION A [B [C]]     On earlier values. True is 1 and false is 0.
//   reduce_sum A, reduce_max A
//                           Over the variable, or under absent_rows "skip" over the rows in use.
// The last line is `result VAR SLOT...`, the values that replace the variable and the slots.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "tf_ops/kernels/core/arithmetic.h"
#include "tf_ops/kernels/update/rule_table.h"

namespace tf_ops {

inline constexpr int kMaxInstructions = 256;
inline constexpr int kMaxPasses = 8;

// A NaN on either side comes through.
template <typename V>
TF_OPS_INLINE V Larger(V a, V b) {
  return Select(b == b, Max(a, b), b);
}

template <typename V>
TF_OPS_INLINE V Neutral(Reduction reduction) {
  return reduction == Reduction::kSum ? V(0) : V(-INFINITY);
}

template <typename V>
TF_OPS_INLINE V Merge(Reduction reduction, V a, V b) {
  return reduction == Reduction::kSum ? a + b : Larger(a, b);
}

// clang-format off
enum class Operation : int8_t {
  kSqrt, kAbs, kSign, kExp, kLog, kTanh, kNeg, kFloor, kLog1p, kExpm1, kCos, kSin, kErf,
  kAdd, kSub, kMul, kDiv, kPow, kMin, kMax, kLess, kLessEqual, kEqual, kMod, kAtan2,
  kSelect,
};
inline constexpr std::array kOperationNames = {
    "sqrt", "abs", "sign", "exp", "log", "tanh", "neg", "floor", "log1p", "expm1", "cos", "sin",
    "erf",
    "add", "sub", "mul", "div", "pow", "min", "max", "less", "less_equal", "equal", "mod", "atan2",
    "select"};

// Calls body(function), where function(a, b, c) is the operation. So a loop over many elements
// chooses it only once. For one of many machine instructions, it calls `slow` instead.
template <typename V, typename Body, typename Slow>
TF_OPS_INLINE void WithOperation(Operation operation, Body body, Slow slow) {
  switch (operation) {
    case Operation::kSqrt: return body([](V a, V, V) { return Sqrt(a); });
    case Operation::kAbs: return body([](V a, V, V) { return Abs(a); });
    case Operation::kSign: return body([](V a, V, V) { return Sign(a); });
    case Operation::kExp: return slow([](V a, V, V) { return Exp(a); });
    case Operation::kLog: return slow([](V a, V, V) { return Log(a); });
    case Operation::kTanh: return slow([](V a, V, V) { return Tanh(a); });
    case Operation::kNeg: return body([](V a, V, V) { return -a; });
    case Operation::kFloor: return body([](V a, V, V) { return Floor(a); });
    case Operation::kLog1p: return slow([](V a, V, V) { return Log1p(a); });
    case Operation::kExpm1: return slow([](V a, V, V) { return Expm1(a); });
    case Operation::kCos: return slow([](V a, V, V) { return Cos(a); });
    case Operation::kSin: return slow([](V a, V, V) { return Sin(a); });
    case Operation::kErf: return slow([](V a, V, V) { return Erf(a); });
    case Operation::kAdd: return body([](V a, V b, V) { return a + b; });
    case Operation::kSub: return body([](V a, V b, V) { return a - b; });
    case Operation::kMul: return body([](V a, V b, V) { return a * b; });
    case Operation::kDiv: return body([](V a, V b, V) { return a / b; });
    case Operation::kPow: return slow([](V a, V b, V) { return Pow(a, b); });
    // As in TensorFlow, a NaN on either side comes through.
    case Operation::kMin: return body([](V a, V b, V) { return Select(b == b, Min(a, b), b); });
    case Operation::kMax: return body([](V a, V b, V) { return Larger(a, b); });
    case Operation::kLess: return body([](V a, V b, V) { return Truth(a < b, a); });
    case Operation::kLessEqual: return body([](V a, V b, V) { return Truth(a <= b, a); });
    case Operation::kEqual: return body([](V a, V b, V) { return Truth(a == b, a); });
    case Operation::kMod: return slow([](V a, V b, V) { return Mod(a, b); });
    case Operation::kAtan2: return slow([](V a, V b, V) { return Atan2(a, b); });
    case Operation::kSelect: return body([](V a, V b, V c) { return Select(a == V(0), c, b); });
  }
}
// clang-format on

struct Program {
  struct Instruction {
    Operation operation;
    int result;
    int operands[3];  // Those that the operation lacks repeat the first.
    // Only in `joined`: the terms that scale the operands, and one added to the result. Each may be
    // -1, for none.
    int factors[2] = {-1, -1};
    int addend = -1;

    bool MayTakeTerms() const {
      return operation == Operation::kAdd || operation == Operation::kSub ||
             operation == Operation::kDiv || operation == Operation::kSqrt;
    }
    bool HasTerms() const { return factors[0] >= 0 || factors[1] >= 0 || addend >= 0; }
  };

  // A walk over the elements: a read-only pass, or the update.
  struct Sweep {
    std::vector<Instruction> each;
    std::vector<Instruction> joined;  // The same for the CPU, in fewer and larger instructions.
    std::vector<int> outputs;         // A pass reduces these, and the update stores them.
    std::vector<int> totals;          // The value that each reduction defines.
    std::vector<Instruction> after;   // To run once, on those.
    std::vector<bool> uses;           // For each value, whether it is needed.
  };

  // The numbers of values. -1 is one that the program does not mention.
  int var = -1, grad = -1;
  std::vector<int> slots, hypers;
  std::vector<std::pair<int, double>> constants;
  std::vector<int> terms;  // Those that are the same for all elements, and that a sweep needs.

  std::vector<Instruction> once;  // To run first.
  std::vector<Sweep> passes;
  Sweep update;
  // For each of its outputs, whether the instruction that makes it may overwrite the old value.
  std::vector<bool> in_place;
  std::vector<bool> varies;  // For each value, whether elements differ in it.

  // Of an array of the state.
  bool IsScalar(size_t s) const { return s > 0 && !varies[slots[s - 1]]; }

  template <typename V>
  static void Run(const std::vector<Instruction>& instructions, V* values) {
    for (const Instruction& each : instructions) {
      const V a = values[each.operands[0]], b = values[each.operands[1]],
              c = values[each.operands[2]];
      const auto call = [&](auto f) { values[each.result] = f(a, b, c); };
      WithOperation<V>(each.operation, call, call);
    }
  }

  // As `Prepare` of step.h. `convert` makes an S of a double.
  template <typename S, typename Convert>
  Constants<S> Prepare(const S* scalars, Convert convert) const {
    S values[kMaxInstructions] = {};
    for (const auto& [value, number] : constants) values[value] = convert(number);
    for (size_t i = 0; i < hypers.size(); ++i) values[hypers[i]] = scalars[kNumOptions + i];
    Run(once, values);
    Constants<S> prepared = Constants<S>::WithOptions(scalars);
    for (size_t i = 0; i < terms.size(); ++i) prepared.terms[i] = values[terms[i]];
    return prepared;
  }

  // As `Settle` of step.h. The first pass reads the scalar slots in `state`, and the last writes.
  template <typename S, typename Convert>
  void Settle(int pass, const S* totals, Constants<S>& c, S* state, Convert convert) const {
    S values[kMaxInstructions] = {};
    for (const auto& [value, number] : constants) values[value] = convert(number);
    for (size_t i = 0; i < terms.size(); ++i) values[terms[i]] = c.terms[i];
    for (const int value : passes[pass].totals) values[value] = *totals++;
    for (size_t s = 0; pass == 0 && s < slots.size(); ++s) {
      if (IsScalar(1 + s)) values[slots[s]] = state[1 + s];
    }
    Run(passes[pass].after, values);
    for (size_t s = 1; pass + 1 == int(passes.size()) && s <= slots.size(); ++s) {
      if (IsScalar(s)) state[s] = values[update.outputs[s]];
    }
    for (size_t i = 0; i < terms.size(); ++i) c.terms[i] = values[terms[i]];
  }
};

// The lines may come from any saved graph. For a malformed or oversized program this returns null,
// and says why in `error`.
std::shared_ptr<const RuleInfo> ParseProgram(const std::string& name,
                                             const std::vector<std::string>& lines,
                                             std::string* error);

}  // namespace tf_ops
