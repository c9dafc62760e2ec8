// The rules, as functions on XLA expressions.
#pragma once

#include "tf_ops/kernels/framework/xla/value.h"
#include "tf_ops/kernels/update/options.h"
#include "tf_ops/kernels/update/rule_table.h"

namespace tf_ops::lowering {

// From float64 scalars, in the order of RuleInfo::scalars.
Constants<Value> PrepareRule(const RuleInfo& rule, const Value* scalars);

// What a rule gets for one variable, or for those of its rows that a lazy step visits.
struct Elements {
  Features features;
  xla::XlaOp grad;     // In the state's type.
  xla::XlaOp present;  // A predicate of grad's shape, or a scalar.
  xla::XlaOp real;     // If set, a predicate of that shape which is false for padding.
};

// Replaces `state` with its value after the step.
void UpdateByRule(const RuleInfo& rule, const Elements& elements, const Constants<Value>& constants,
                  xla::XlaOp* state);

// The two float64 sums of a built-in rule's pass, as a vector.
xla::XlaOp MeasureByRule(const RuleInfo& rule, const Elements& elements,
                         const Constants<Value>& constants, const xla::XlaOp* state);

}  // namespace tf_ops::lowering
