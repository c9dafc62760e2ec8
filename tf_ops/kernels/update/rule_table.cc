#include "tf_ops/kernels/update/rule_table.h"

#include <sstream>

#include "tf_ops/kernels/update/rules/all.h"
#include "tf_ops/kernels/update/step.h"

namespace tf_ops {
namespace {

std::string Dedent(const char* text) {
  std::istringstream lines(text);
  std::string result;
  for (std::string line; std::getline(lines >> std::ws, line);) result += line + "\n";
  return result;
}

template <typename Rule>
RuleInfo Describe(int index) {
  RuleInfo info = EmptyRule(Rule::kName.text);
  info.location = Rule::kName.location;
  info.index = index;
  info.formula = Dedent(Rule::kFormula);
  for (const Slot slot : Rule::kSlots) {
    const bool wide = slot.extent != Extent::kElement || slot.access == Slot::kMeasuredOnly;
    info.slots.push_back({slot.name, slot.extent, wide});
  }
  for (const Hyper hyper : Rule::kHypers) info.scalars.push_back({hyper.name, hyper.fallback});
  info.keeps_untrained_rows = kKeepsUntrained<Rule>;
  info.prepare = Prepare<Rule, double>;
  if constexpr (kMeasures<Rule>) info.passes = {{Reduction::kSum, Reduction::kSum}};
  if constexpr (kSettles<Rule>) {
    info.settle = [](int, const Measured<double>& found, Constants<double>& c, double* slots) {
      Settle<Rule, double>(c, {found.of[0], found.of[1], found.size}, slots[kVariableSlot<Rule>]);
    };
  }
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
  Options<double> options;
  ForEachOption(options, [&](const char* option, double fallback, double&) {
    info.scalars.push_back({option, fallback});
  });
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
