// Tells Python what this build holds. A C function rather than an op, because running an op would
// start TensorFlow's runtime before the user has configured it.
#include <string>

#include "tf_ops/kernels/cpu/isa.h"
#include "tf_ops/kernels/rule_table.h"

namespace tf_ops {
namespace {

std::string Quote(const std::string& text) {
  std::string quoted = "\"";
  for (const char c : text) quoted += c == '\n' ? std::string("\\n") : std::string(1, c);
  return quoted + "\"";
}

template <typename Iterator, typename Format>
std::string List(Iterator begin, Iterator end, Format format) {
  std::string list = "[";
  for (Iterator i = begin; i != end; ++i) list += (i == begin ? "" : ",") + format(*i);
  return list + "]";
}

std::string RuleToJson(const RuleInfo& rule) {
  const auto name = [](const ScalarInfo& scalar) { return Quote(scalar.name); };
  return "{\"name\":" + Quote(rule.name) + ",\"formula\":" + Quote(rule.formula) +
         ",\"slots\":" + List(rule.slots.begin(), rule.slots.end(), Quote) +
         ",\"hypers\":" + List(rule.scalars.begin() + kNumOptions, rule.scalars.end(), name) +
         ",\"layerwise\":" + (rule.rate != nullptr ? "true" : "false") +
         ",\"rowwise\":" + (rule.accumulate != nullptr ? "true" : "false") + "}";
}

std::string LibraryToJson() {
  const std::vector<std::string> isas = cpu::SupportedIsas();
  return "{\"isa\":" + Quote(cpu::ActiveIsa()) +
         ",\"isas\":" + List(isas.begin(), isas.end(), Quote) +
         ",\"cuda\":" + (TF_OPS_CUDA ? "true" : "false") +
         ",\"rules\":" + List(AllRules().begin(), AllRules().end(), RuleToJson) + "}";
}

}  // namespace
}  // namespace tf_ops

extern "C" __attribute__((visibility("default"))) const char* tf_ops_describe() {
  static const auto* json = new std::string(tf_ops::LibraryToJson());
  return json->c_str();
}
