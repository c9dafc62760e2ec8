// The rules as data, so that ops and kernels need no template per rule.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tf_ops/kernels/options.h"

namespace tf_ops {

struct ScalarInfo {
  std::string name;
  std::optional<double> fallback;  // Absent where the caller must give a value.
};

struct RuleInfo {
  int index;  // In rules::All, and so in every table of loops.
  std::string name;
  std::string formula;
  std::vector<std::string> slots;
  std::vector<ScalarInfo> scalars;  // The options, then the rule's hyperparameters.
  bool rests_at_zero;
  Constants<double> (*prepare)(const double* scalars);
  // Null unless the rule is layerwise.
  double (*rate)(const Constants<double>&, double var_squares, double direction_squares,
                 double size);
};

const std::vector<RuleInfo>& AllRules();

// Null if there is no such rule.
const RuleInfo* FindRule(std::string_view name);

}  // namespace tf_ops
