#include "tf_ops/kernels/framework/catalog.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tf_ops/kernels/cpu/isa.h"

namespace tf_ops {
namespace {

using Entry = std::map<std::string, std::string>;

std::vector<Entry>& Entries() {
  static auto* entries = new std::vector<Entry>;
  return *entries;
}

void AppendString(std::string* json, const std::string& text) {
  const auto escaped = absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}});
  absl::StrAppend(json, "\"", escaped, "\"");
}

void AppendEntry(std::string* json, const Entry& entry) {
  const auto field = absl::PairFormatter(AppendString, ":", AppendString);
  absl::StrAppend(json, "{", absl::StrJoin(entry, ",", field), "}");
}

void AppendIsa(std::string* json, cpu::Isa isa) { AppendString(json, cpu::IsaName(isa)); }

std::string LibraryToJson() {
  return absl::StrCat("{\"isa\":\"", cpu::IsaName(cpu::ActiveIsa()), "\",\"isas\":[",
                      absl::StrJoin(cpu::SupportedIsas(), ",", AppendIsa),
                      "],\"cuda\":", TF_OPS_CUDA ? "true" : "false", ",\"catalog\":[",
                      absl::StrJoin(Entries(), ",", AppendEntry), "]}");
}

}  // namespace

bool AddToCatalog(const std::string& kind, const std::string& name, Location location,
                  Entry details) {
  details.insert({{"kind", kind},
                  {"name", name},
                  {"file", location.file},
                  {"line", std::to_string(location.line)}});
  Entries().push_back(std::move(details));
  return true;
}

}  // namespace tf_ops

// A C function rather than an op, because running an op would start TensorFlow's runtime before the
// user has configured it.
extern "C" __attribute__((visibility("default"))) const char* tf_ops_describe() {
  static const auto* json = new std::string(tf_ops::LibraryToJson());
  return json->c_str();
}
