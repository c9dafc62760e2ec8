#include "tf_ops/kernels/rule_table.h"

#include <sstream>

#include "tf_ops/kernels/rules/all.h"
#include "tf_ops/kernels/step.h"

namespace tf_ops {
namespace {

ScalarInfo ParseScalar(const std::string& declaration) {
  const size_t equals = declaration.find('=');
  if (equals == std::string::npos) return {declaration, std::nullopt};
  return {declaration.substr(0, equals), std::stoi(declaration.substr(equals + 1))};
}

std::string Dedent(const char* text) {
  std::istringstream lines(text);
  std::string result;
  for (std::string line; std::getline(lines >> std::ws, line);) result += line + "\n";
  return result;
}

template <typename Rule>
RuleInfo Describe(int index) {
  RuleInfo info = EmptyRule(Rule::kName);
  info.index = index;
  info.formula = Dedent(Rule::kFormula);
  info.slots.assign(Rule::kSlots.begin(), Rule::kSlots.end());
  for (const char* hyper : Rule::kHypers) info.scalars.push_back(ParseScalar(hyper));
  info.rests_at_zero = kRests<Rule>;
  info.prepare = Prepare<Rule, double>;
  if constexpr (kLayerwise<Rule>) info.rate = Rate<Rule, double>;
  if constexpr (kRowwise<Rule>) info.accumulate = Rule::template Accumulate<double>;
  return info;
}

template <typename... Rules>
std::vector<RuleInfo> DescribeAll(rules::List<Rules...>) {
  int index = 0;
  return {Describe<Rules>(index++)...};
}

}  // namespace

RuleInfo EmptyRule(const std::string& name) {
  RuleInfo info{};
  info.name = name;
  for (const char* option : kOptions) info.scalars.push_back(ParseScalar(option));
  return info;
}

const std::vector<RuleInfo>& AllRules() {
  static const auto* rules = new std::vector<RuleInfo>(DescribeAll(rules::All()));
  return *rules;
}

const RuleInfo* FindRule(std::string_view name) {
  for (const RuleInfo& rule : AllRules()) {
    if (rule.name == name) return &rule;
  }
  return nullptr;
}

}  // namespace tf_ops
