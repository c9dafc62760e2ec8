// A rule that arrives as data: a list of elementwise instructions, from `@tf_ops.rule`.
//
// Each line but the last defines one value, numbered from 0:
//   var, grad               The variable and its gradient.
//   slot NAME, hyper NAME   These also declare the rule's slots, in order, and its hyperparameters.
//   constant NUMBER
//   OPERATION A [B [C]]     On earlier values. True is 1 and false is 0.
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

// clang-format off
enum class Operation : int8_t {
  kSqrt, kAbs, kSign, kExp, kLog, kTanh, kNeg,
  kAdd, kSub, kMul, kDiv, kPow, kMin, kMax, kLess, kLessEqual, kEqual,
  kSelect,
};
inline constexpr std::array kOperationNames = {
    "sqrt", "abs", "sign", "exp", "log", "tanh", "neg",
    "add", "sub", "mul", "div", "pow", "min", "max", "less", "less_equal", "equal",
    "select"};

// Calls body(function), where function(a, b, c) is the operation. So a loop over many elements
// chooses it only once.
template <typename V, typename Body>
TF_OPS_INLINE void WithOperation(Operation operation, Body body) {
  switch (operation) {
    case Operation::kSqrt: return body([](V a, V, V) { return Sqrt(a); });
    case Operation::kAbs: return body([](V a, V, V) { return Abs(a); });
    case Operation::kSign: return body([](V a, V, V) { return Sign(a); });
    case Operation::kExp: return body([](V a, V, V) { return Exp(a); });
    case Operation::kLog: return body([](V a, V, V) { return Log(a); });
    case Operation::kTanh: return body([](V a, V, V) { return Tanh(a); });
    case Operation::kNeg: return body([](V a, V, V) { return -a; });
    case Operation::kAdd: return body([](V a, V b, V) { return a + b; });
    case Operation::kSub: return body([](V a, V b, V) { return a - b; });
    case Operation::kMul: return body([](V a, V b, V) { return a * b; });
    case Operation::kDiv: return body([](V a, V b, V) { return a / b; });
    case Operation::kPow: return body([](V a, V b, V) { return Pow(a, b); });
    // As in TensorFlow, a NaN on either side comes through.
    case Operation::kMin: return body([](V a, V b, V) { return Select(b == b, Min(a, b), b); });
    case Operation::kMax: return body([](V a, V b, V) { return Select(b == b, Max(a, b), b); });
    case Operation::kLess: return body([](V a, V b, V) { return Truth(a < b, a); });
    case Operation::kLessEqual: return body([](V a, V b, V) { return Truth(a <= b, a); });
    case Operation::kEqual: return body([](V a, V b, V) { return Truth(a == b, a); });
    case Operation::kSelect: return body([](V a, V b, V c) { return Select(a == V(0), c, b); });
  }
}
// clang-format on

struct Program {
  struct Instruction {
    Operation operation;
    int result;
    int operands[3];  // Those that the operation lacks repeat the first.
  };

  // The numbers of values. -1 is one that the program does not mention.
  int var = -1, grad = -1;
  std::vector<int> slots, hypers, results;
  std::vector<std::pair<int, double>> constants;
  std::vector<int> terms;  // Those that depend on hyperparameters alone, and that elements need.

  std::vector<Instruction> once, each;  // To run once a step, and for each element.
  std::vector<bool> varies;             // For each value, whether elements differ in it.

  template <typename V>
  static void Run(const std::vector<Instruction>& instructions, V* values) {
    for (const auto& [operation, result, operands] : instructions) {
      const V a = values[operands[0]], b = values[operands[1]], c = values[operands[2]];
      WithOperation<V>(operation, [&, to = values + result](auto f) { *to = f(a, b, c); });
    }
  }

  // As `Prepare` of step.h. `convert` makes an S of a double.
  template <typename S, typename Convert>
  Constants<S> Prepare(const S* scalars, Convert convert) const {
    S values[kMaxInstructions];
    for (const auto& [value, number] : constants) values[value] = convert(number);
    for (size_t i = 0; i < hypers.size(); ++i) values[hypers[i]] = scalars[kNumOptions + i];
    Run(once, values);
    Constants<S> prepared = Constants<S>::WithOptions(scalars);
    for (size_t i = 0; i < terms.size(); ++i) prepared.terms[i] = values[terms[i]];
    return prepared;
  }
};

// The lines may come from any saved graph. For a malformed or oversized program this returns null,
// and says why in `error`.
std::shared_ptr<const RuleInfo> ParseProgram(const std::string& name,
                                             const std::vector<std::string>& lines,
                                             std::string* error);

}  // namespace tf_ops
