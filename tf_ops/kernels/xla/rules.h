// The rules, as functions on XLA expressions.
#pragma once

#include "tf_ops/kernels/options.h"
#include "tf_ops/kernels/rule_table.h"
#include "tf_ops/kernels/xla/value.h"

namespace tf_ops::lowering {

struct RuleLowering {
  // From float64 scalars, in the order of RuleInfo::scalars.
  Constants<Value> (*prepare)(const Value* scalars);

  // Replaces `state` with its value after the step. `grad` has the state's shape and type.
  // `present` is a predicate of that shape, or a scalar.
  void (*update)(Features, Constants<Value>, xla::XlaOp present, xla::XlaOp grad,
                 xla::XlaOp* state);
};

const RuleLowering& LoweringOf(const RuleInfo& rule);

}  // namespace tf_ops::lowering
