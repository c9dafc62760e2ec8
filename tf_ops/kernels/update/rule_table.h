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
  bool wide = false;  // It has the type of the arithmetic, whatever the other slots have.
};

enum class Reduction : int8_t { kSum, kMax };

// What a read-only pass has found in some or all of a variable.
template <typename S>
struct Measured {
  S of[kMaxReductions];
  S size;  // The number of elements.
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
  std::vector<std::vector<Reduction>> passes;  // What each read-only pass reduces.
  // Changes the constants after a pass. `slots` has the values of Extent::kVariable, at their
  // places in the state. If this is null, a step runs no pass.
  std::function<void(int pass, const Measured<double>&, Constants<double>&, double* slots)> settle;
  double (*accumulate)(double slot, double mean_square);  // Null unless the rule is row-wise.
  std::shared_ptr<const Program> program;                 // If set, `index` has no meaning.

  // Where the slot of that extent stands in the state. Zero if there is none.
  int SlotOf(Extent extent) const {
    for (size_t s = 0; s < slots.size(); ++s) {
      if (slots[s].extent == extent) return 1 + s;
    }
    return 0;
  }

  // Of an array of the state.
  Extent extent(size_t s) const {
    return s > 0 && s <= slots.size() ? slots[s - 1].extent : Extent::kElement;
  }
};

// With the options, and nothing of its own.
RuleInfo EmptyRule(const std::string& name);

const std::vector<RuleInfo>& AllRules();

// Null if there is no such rule.
const RuleInfo* FindRule(std::string_view name);

// The rule that changes nothing. Under it, the options alone act.
inline const RuleInfo& KeepRule() {
  static const RuleInfo& keep = *FindRule("keep");
  return keep;
}

}  // namespace tf_ops
