#include "tf_ops/kernels/update/tf/xla_rules.h"

#include "tf_ops/kernels/framework/xla/arrays.h"
#include "tf_ops/kernels/update/program.h"
#include "tf_ops/kernels/update/rules/all.h"
#include "tf_ops/kernels/update/step.h"

namespace tf_ops::lowering {
namespace {

using xla::XlaOp;

// One variable's step.
struct Context {
  Features features;
  Value::Mask present;
  XlaOp grad;

  // Makes a float64 scalar, or a literal, one of the gradient's type.
  Value operator()(Value scalar) const {
    const XlaOp wide = scalar.Like(xla::Zero(grad.builder(), xla::F64));
    return Value(xla::ConvertElementType(wide, ShapeOf(grad).element_type()));
  }

  XlaOp Whole(Value value) const {
    const XlaOp op = value.Like(grad);
    return ShapeOf(op).dimensions().empty() ? xla::Broadcast(op, ShapeOf(grad).dimensions()) : op;
  }
};

template <typename Rule>
XlaOp AccumulateRows(const Context& context, const Constants<Value>& constants, XlaOp var,
                     XlaOp slot) {
  const xla::Shape shape = ShapeOf(context.grad);
  const Value grad = Transforms<Value>(context.features, constants.options, context)
                         .Gradient(Value(context.grad), Value(var));
  XlaOp sums = (grad * grad).Like(slot);
  double width = 1;
  for (int axis = shape.dimensions().size() - 1; axis > 0; --axis) {
    sums = Sum(sums, axis);
    width *= shape.dimensions(axis);
  }
  return Rule::Accumulate(Value(slot), Value(sums) / width).Like(slot);
}

template <typename Rule>
void Update(const Context& context, Constants<Value> constants, XlaOp* state) {
  using RuleStep = Step<Rule, Value>;
  const XlaOp grad = context.grad;
  const xla::Shape shape = ShapeOf(grad);
  const int count = RuleStep::kAverage + context.features.average;
  typename RuleStep::Values values;
  const auto load = [&] { std::transform(state, state + count, values, CastTo<Value>()); };

  if constexpr (kLayerwise<Rule>) {
    load();
    const Value direction = RuleStep(context.features, constants, context)
                                .Measure(context.present, Value(grad), values);
    const XlaOp size = xla::ConstantR0<double>(grad.builder(), xla::ShapeUtil::ElementsIn(shape));
    constants.rate = Rate<Rule>(constants, Value(SumOfSquares(values[0].Like(grad))),
                                Value(SumOfSquares(direction.Like(grad))), Value(size));
  }
  load();
  if constexpr (kRowwise<Rule>) {
    XlaOp& slot = state[kRowSlot<Rule>];
    slot = AccumulateRows<Rule>(context, constants, state[0], slot);
    values[kRowSlot<Rule>] = Value(
        shape.dimensions().empty() ? slot : xla::BroadcastInDim(slot, shape.dimensions(), {0}));
  }
  RuleStep(context.features, constants, context).Update(context.present, Value(grad), values);
  for (int s = 0; s < count; ++s) {
    if (!kRowwise<Rule> || s != kRowSlot<Rule>) state[s] = context.Whole(values[s]);
  }
}

void Interpret(const Program& program, const Context& context, const Constants<Value>& constants,
               XlaOp* state) {
  const Transforms<Value> transforms(context.features, constants.options, context);
  const int average = 1 + program.slots.size();
  Value values[kMaxInstructions];
  for (const auto& [value, number] : program.constants) values[value] = context(number);
  for (size_t i = 0; i < program.terms.size(); ++i)
    values[program.terms[i]] = context(constants.terms[i]);
  if (program.var >= 0) values[program.var] = transforms.Decayed(context.present, Value(state[0]));
  if (program.grad >= 0)
    values[program.grad] = transforms.Gradient(Value(context.grad), Value(state[0]));
  for (int s = 1; s < average; ++s) values[program.slots[s - 1]] = Value(state[s]);
  Program::Run(program.each, values);

  Value var = values[program.results[0]], mean(state[average]);
  transforms.Finish(context.present, Value(state[0]), var, mean);
  state[0] = context.Whole(var);
  for (int s = 1; s < average; ++s) state[s] = context.Whole(values[program.results[s]]);
  if (context.features.average) state[average] = context.Whole(mean);
}

struct Lowering {
  Constants<Value> (*prepare)(const Value* scalars);
  void (*update)(const Context&, Constants<Value>, XlaOp* state);
};

template <typename... Rules>
const Lowering& LoweringOf(const RuleInfo& rule, rules::List<Rules...>) {
  static constexpr Lowering kTable[] = {{Prepare<Rules, Value>, Update<Rules>}...};
  return kTable[rule.index];
}

}  // namespace

Constants<Value> PrepareRule(const RuleInfo& rule, const Value* scalars) {
  if (!rule.program) return LoweringOf(rule, rules::All()).prepare(scalars);
  const XlaOp any = scalars[0].Like({});
  return rule.program->Prepare(scalars,
                               [&](double number) { return Value(xla::ScalarLike(any, number)); });
}

void UpdateByRule(const RuleInfo& rule, Features features, const Constants<Value>& constants,
                  XlaOp present, XlaOp grad, XlaOp* state) {
  const Context context = {features, {present}, grad};
  if (rule.program) return Interpret(*rule.program, context, constants, state);
  LoweringOf(rule, rules::All()).update(context, constants, state);
}

}  // namespace tf_ops::lowering
