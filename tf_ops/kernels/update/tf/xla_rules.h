// The rules, as functions on XLA expressions.
#pragma once

#include "tf_ops/kernels/framework/xla/value.h"
#include "tf_ops/kernels/update/options.h"
#include "tf_ops/kernels/update/rule_table.h"

namespace tf_ops::lowering {

// From float64 scalars, in the order of RuleInfo::scalars.
Constants<Value> PrepareRule(const RuleInfo& rule, const Value* scalars);

// Replaces `state` with its value after the step. `grad` has the variable's shape and the state's
// type. `present` is a predicate of that shape, or a scalar.
void UpdateByRule(const RuleInfo& rule, Features features, const Constants<Value>& constants,
                  xla::XlaOp present, xla::XlaOp grad, xla::XlaOp* state);

}  // namespace tf_ops::lowering
