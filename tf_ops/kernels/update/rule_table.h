// The rules as data, so that ops and kernels need no template per rule.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tf_ops/kernels/core/location.h"
#include "tf_ops/kernels/update/options.h"

namespace tf_ops {

struct Program;

struct ScalarInfo {
  std::string name;
  std::optional<double> fallback;  // Absent where the caller must give a value.
};

struct SlotInfo {
  std::string name;
  Extent extent = Extent::kElement;
};

struct RuleInfo {
  int index;  // In rules::All, and so in every table of loops.
  std::string name;
  Location location;
  std::string formula;
  std::vector<SlotInfo> slots;
  std::vector<ScalarInfo> scalars;  // The options, then the rule's hyperparameters.
  bool keeps_untrained_rows;
  std::function<Constants<double>(const double* scalars)> prepare;
  // Null unless the rule is layerwise.
  double (*rate)(const Constants<double>&, double var_squares, double direction_squares,
                 double size);
  double (*accumulate)(double slot, double mean_square);  // Null unless the rule is row-wise.
  std::shared_ptr<const Program> program;                 // If set, `index` has no meaning.

  // Where a row-wise rule's slot stands in the state. Zero for any other rule.
  int row_slot() const {
    for (size_t s = 0; s < slots.size(); ++s) {
      if (slots[s].extent == Extent::kRow) return 1 + s;
    }
    return 0;
  }
};

// With the options, and nothing of its own.
RuleInfo EmptyRule(const std::string& name);

const std::vector<RuleInfo>& AllRules();

// Null if there is no such rule.
const RuleInfo* FindRule(std::string_view name);

}  // namespace tf_ops
