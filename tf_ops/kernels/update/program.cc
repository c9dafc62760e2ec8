#include "tf_ops/kernels/update/program.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <clocale>
#include <cstdlib>
#include <iterator>
#include <sstream>
#include <stdexcept>

namespace tf_ops {
namespace {

using Words = std::vector<std::string>;
using Instructions = std::vector<Program::Instruction>;

void Require(bool condition, const std::string& problem) {
  if (!condition) throw std::invalid_argument(problem);
}

void RequireAtMost(size_t count, size_t limit, const char* what) {
  Require(count <= limit, "has more than the " + std::to_string(limit) + " " + what + " allowed");
}

unsigned ToPosition(const std::string& word) {
  unsigned number;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  Require(error == std::errc() && end == word.data() + word.size(), "has a malformed number");
  return number;
}

// GCC 10's from_chars lacks doubles.
double ToNumber(const std::string& word) {
  static const locale_t c_locale = newlocale(LC_ALL_MASK, "C", nullptr);
  char* end;
  errno = 0;
  const double number = strtod_l(word.c_str(), &end, c_locale);
  const bool overflows = errno == ERANGE && std::isinf(number);
  Require(!overflows && end == word.data() + word.size(), "has a malformed number");
  return number;
}

int Arity(Operation operation) {
  return operation < Operation::kAdd ? 1 : operation < Operation::kSelect ? 2 : 3;
}

class Parser {
 public:
  explicit Parser(RuleInfo& rule) : rule_(rule) {}

  void ReadValue(const Words& words) {
    const int value = values_.size();
    const std::string& kind = words[0];
    Value found;
    if (kind == "var" || kind == "grad") {
      int& own = kind == "var" ? program_.var : program_.grad;
      Require(words.size() == 1 && own < 0, "must stand alone, and only once");
      own = value;
      found.varies = true;
    } else if (kind == "slot") {
      found = AddSlot(words, value);
    } else if (kind == "hyper") {
      AddHyper(Argument(words), value);
    } else if (kind == "constant") {
      program_.constants.emplace_back(value, ToNumber(Argument(words)));
      found.is_constant = true;
    } else if (kind == "reduce_sum" || kind == "reduce_max") {
      found = AddReduction(kind == "reduce_sum" ? Reduction::kSum : Reduction::kMax, words, value);
    } else {
      found = AddInstruction(words, value);
    }
    values_.push_back(found);
    program_.varies.push_back(found.varies);
  }

  Program ReadResult(const Words& words) {
    Require(words[0] == "result", "is the last, so it must be the result");
    program_.update.outputs = Operands(words, 1 + rule_.slots.size());
    for (size_t s = 0; s <= rule_.slots.size(); ++s) {
      const int value = program_.update.outputs[s];
      Require(!program_.IsScalar(s) || !values_[value].varies, "gives a scalar slot many values");
      Keep(value);
    }
    for (Program::Sweep& pass : program_.passes) ChooseInstructions(pass);
    ChooseInstructions(program_.update);
    for (size_t s = 0; s <= rule_.slots.size(); ++s) program_.in_place.push_back(MayOverwrite(s));
    return std::move(program_);
  }

 private:
  struct Value {
    bool varies = false, is_constant = false;
    size_t passes = 0;  // How many must run before it is known.
  };

  static const std::string& Argument(const Words& words) {
    Require(words.size() == 2, "needs one argument");
    return words[1];
  }

  std::vector<int> Operands(const Words& words, size_t count) const {
    Require(words.size() == 1 + count, "needs " + std::to_string(count) + " operands");
    std::vector<int> operands;
    for (size_t i = 1; i <= count; ++i) {
      const unsigned operand = ToPosition(words[i]);
      Require(operand < values_.size(), "uses a value that is not defined before it");
      operands.push_back(operand);
    }
    return operands;
  }

  // A scalar one is known after the first pass, as a reduction is.
  Value AddSlot(const Words& words, int value) {
    const bool scalar = words.size() == 3 && words[2] == "scalar";
    const bool wide = scalar || (words.size() == 3 && words[2] == "wide");
    const Extent extent = scalar ? Extent::kVariable : Extent::kElement;
    rule_.slots.push_back({wide ? words[1] : Argument(words), extent, wide});
    program_.slots.push_back(value);
    RequireAtMost(rule_.slots.size(), kMaxSlots, "slots");
    if (scalar) AddPassesUpTo(0);
    return {!scalar, false, scalar};
  }

  void AddPassesUpTo(size_t pass) {
    program_.passes.resize(std::max(program_.passes.size(), pass + 1));
    rule_.passes.resize(program_.passes.size());
  }

  void AddHyper(const std::string& name, int value) {
    for (const ScalarInfo& scalar : rule_.scalars) Require(scalar.name != name, "repeats a name");
    rule_.scalars.push_back({name, std::nullopt});
    program_.hypers.push_back(value);
    RequireAtMost(program_.hypers.size(), kMaxHypers, "hyperparameters");
  }

  // It joins the earliest pass that can compute its operand.
  Value AddReduction(Reduction reduction, const Words& words, int value) {
    const int operand = Operands(words, 1)[0];
    const size_t pass = values_[operand].passes;
    RequireAtMost(pass + 1, kMaxPasses, "reductions in sequence");
    AddPassesUpTo(pass);
    program_.passes[pass].outputs.push_back(operand);
    program_.passes[pass].totals.push_back(value);
    rule_.passes[pass].push_back(reduction);
    RequireAtMost(rule_.passes[pass].size(), kMaxReductions, "reductions side by side");
    Keep(operand);
    return {false, false, pass + 1};
  }

  Value AddInstruction(const Words& words, int value) {
    const auto name = std::find(kOperationNames.begin(), kOperationNames.end(), words[0]);
    Require(name != kOperationNames.end(), "is no known instruction");
    const auto operation = Operation(name - kOperationNames.begin());
    std::vector<int> in = Operands(words, Arity(operation));
    in.resize(3, in[0]);
    Value result;
    for (const int operand : in) {
      result.varies |= values_[operand].varies;
      result.passes = std::max(result.passes, values_[operand].passes);
    }
    auto& list = result.varies        ? each_
                 : result.passes == 0 ? program_.once
                                      : program_.passes[result.passes - 1].after;
    list.push_back({operation, value, {in[0], in[1], in[2]}});
    for (const int operand : in) {
      if (result.varies || values_[operand].passes < result.passes) Keep(operand);
    }
    return result;
  }

  // A value that is computed once, and needed at a later time, becomes a term.
  void Keep(int value) {
    std::vector<int>& terms = program_.terms;
    if (values_[value].varies || values_[value].is_constant) return;
    if (std::find(terms.begin(), terms.end(), value) == terms.end()) terms.push_back(value);
    RequireAtMost(terms.size(), kMaxTerms, "terms of hyperparameters");
  }

  // Those that the sweep's outputs depend on.
  void ChooseInstructions(Program::Sweep& sweep) const {
    sweep.uses.resize(values_.size());
    for (const int value : sweep.outputs) sweep.uses[value] = true;
    for (auto each = each_.rbegin(); each != each_.rend(); ++each) {
      if (!sweep.uses[each->result]) continue;
      sweep.each.push_back(*each);
      for (const int operand : each->operands) sweep.uses[operand] = true;
    }
    std::reverse(sweep.each.begin(), sweep.each.end());
    sweep.joined = Joined(sweep);
  }

  // A sum, difference, quotient or root takes in the products by a term that lead to it, and the
  // sum with a term that follows it. The values between them must have no other use. This moves
  // reads later and results earlier, so MayOverwrite must look at the joined instructions.
  Instructions Joined(const Program::Sweep& sweep) const {
    std::vector<int> uses(values_.size());
    for (const int value : sweep.outputs) ++uses[value];
    for (const Program::Instruction& each : sweep.each) {
      for (int i = 0; i < Arity(each.operation); ++i) ++uses[each.operands[i]];
    }
    Instructions joined;
    const auto sole_source = [&](int value) {
      return std::find_if(joined.begin(), joined.end(), [&](const Program::Instruction& earlier) {
        return earlier.result == value && uses[value] == 1;
      });
    };
    for (Program::Instruction each : sweep.each) {
      if (const auto [term, other] = TermAndOther(each, Operation::kAdd); term >= 0) {
        const auto source = sole_source(other);
        if (source != joined.end() && source->MayTakeTerms() && source->addend < 0) {
          source->result = each.result;
          source->addend = term;
          continue;
        }
      }
      for (int i = 0; each.MayTakeTerms() && i < Arity(each.operation); ++i) {
        const auto source = sole_source(each.operands[i]);
        if (source == joined.end()) continue;
        const auto [term, other] = TermAndOther(*source, Operation::kMul);
        if (term < 0) continue;
        each.factors[i] = term;
        std::replace(each.operands, each.operands + 3, source->result, other);
        joined.erase(source);
      }
      joined.push_back(each);
    }
    return joined;
  }

  // If `each` is `operation` on a term and a varying value, {term, value}. Otherwise {-1, -1}.
  std::pair<int, int> TermAndOther(const Program::Instruction& each, Operation operation) const {
    const int a = each.operands[0], b = each.operands[1];
    if (each.operation != operation || (values_[a].varies && values_[b].varies)) return {-1, -1};
    return values_[a].varies ? std::pair(b, a) : std::pair(a, b);
  }

  bool MayOverwrite(int s) const {
    const std::vector<int>& outputs = program_.update.outputs;
    const int old = s == 0 ? program_.var : program_.slots[s - 1];
    const auto count = [&](int value) { return std::count(outputs.begin(), outputs.end(), value); };
    bool is_made = false;
    for (const Program::Instruction& each : program_.update.joined) {
      if (is_made && std::count(each.operands, each.operands + 3, old) > 0) return false;
      is_made |= each.result == outputs[s];
    }
    return is_made && count(outputs[s]) == 1 && count(old) == 0;
  }

  RuleInfo& rule_;
  Program program_;
  std::vector<Value> values_;
  Instructions each_;
};

}  // namespace

std::shared_ptr<const RuleInfo> ParseProgram(const std::string& name,
                                             const std::vector<std::string>& lines,
                                             std::string* error) {
  auto rule = std::make_shared<RuleInfo>(EmptyRule(name));
  Parser parser(*rule);
  std::string subject = "the program of rule \"" + name + "\" ";
  try {
    RequireAtMost(lines.size(), kMaxInstructions, "instructions");
    for (size_t i = 0; i < lines.size(); ++i) {
      subject = "line " + std::to_string(i) + " of the program of rule \"" + name + "\", \"" +
                lines[i].substr(0, 60) + "\", ";
      std::istringstream line(lines[i]);
      const Words words(std::istream_iterator<std::string>(line), {});
      Require(!words.empty(), "is empty");
      if (i + 1 < lines.size()) {
        parser.ReadValue(words);
      } else {
        rule->program = std::make_shared<Program>(parser.ReadResult(words));
      }
    }
  } catch (const std::invalid_argument& problem) {
    *error = subject + problem.what() + ".";
    return nullptr;
  }
  rule->prepare = [program = rule->program](const double* scalars) {
    return program->Prepare(scalars, [](double number) { return number; });
  };
  if (rule->passes.empty()) return rule;
  rule->settle = [program = rule->program](int pass, const Measured<double>& found,
                                           Constants<double>& c, double* slots) {
    program->Settle(pass, found.of, c, slots, [](double number) { return number; });
  };
  return rule;
}

}  // namespace tf_ops
