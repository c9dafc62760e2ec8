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

class Parser {
 public:
  explicit Parser(RuleInfo& rule) : rule_(rule) {}

  void ReadValue(const Words& words) {
    const int value = program_.varies.size();
    const std::string& kind = words[0];
    bool varies = true;
    if (kind == "var" || kind == "grad") {
      int& own = kind == "var" ? program_.var : program_.grad;
      Require(words.size() == 1 && own < 0, "must stand alone, and only once");
      own = value;
    } else if (kind == "slot") {
      rule_.slots.push_back({Argument(words)});
      program_.slots.push_back(value);
      RequireAtMost(rule_.slots.size(), kMaxSlots, "slots");
    } else if (kind == "hyper") {
      AddHyper(Argument(words), value);
      varies = false;
    } else if (kind == "constant") {
      program_.constants.emplace_back(value, ToNumber(Argument(words)));
      varies = false;
    } else {
      varies = AddInstruction(words, value);
    }
    program_.varies.push_back(varies);
    is_constant_.push_back(kind == "constant");
  }

  Program ReadResult(const Words& words) {
    Require(words[0] == "result", "is the last, so it must be the result");
    program_.results = Operands(words, 1 + rule_.slots.size());
    for (const int value : program_.results) UseForElements(value);
    return std::move(program_);
  }

 private:
  static const std::string& Argument(const Words& words) {
    Require(words.size() == 2, "needs one argument");
    return words[1];
  }

  std::vector<int> Operands(const Words& words, size_t count) const {
    Require(words.size() == 1 + count, "needs " + std::to_string(count) + " operands");
    std::vector<int> operands;
    for (size_t i = 1; i <= count; ++i) {
      const unsigned operand = ToPosition(words[i]);
      Require(operand < program_.varies.size(), "uses a value that is not defined before it");
      operands.push_back(operand);
    }
    return operands;
  }

  void AddHyper(const std::string& name, int value) {
    for (const ScalarInfo& scalar : rule_.scalars) Require(scalar.name != name, "repeats a name");
    rule_.scalars.push_back({name, std::nullopt});
    program_.hypers.push_back(value);
    RequireAtMost(program_.hypers.size(), kMaxHypers, "hyperparameters");
  }

  // Returns whether its value varies.
  bool AddInstruction(const Words& words, int value) {
    const auto name = std::find(kOperationNames.begin(), kOperationNames.end(), words[0]);
    Require(name != kOperationNames.end(), "is no known instruction");
    const auto operation = Operation(name - kOperationNames.begin());
    std::vector<int> in = Operands(words, operation < Operation::kAdd      ? 1
                                          : operation < Operation::kSelect ? 2
                                                                           : 3);
    in.resize(3, in[0]);
    const bool varies = program_.varies[in[0]] || program_.varies[in[1]] || program_.varies[in[2]];
    (varies ? program_.each : program_.once).push_back({operation, value, {in[0], in[1], in[2]}});
    for (int i = 0; varies && i < 3; ++i) UseForElements(in[i]);
    return varies;
  }

  void UseForElements(int value) {
    std::vector<int>& terms = program_.terms;
    if (program_.varies[value] || is_constant_[value]) return;
    if (std::find(terms.begin(), terms.end(), value) == terms.end()) terms.push_back(value);
    RequireAtMost(terms.size(), kMaxTerms, "terms of hyperparameters");
  }

  RuleInfo& rule_;
  Program program_;
  std::vector<bool> is_constant_;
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
  return rule;
}

}  // namespace tf_ops
