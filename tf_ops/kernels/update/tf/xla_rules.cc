#include "tf_ops/kernels/update/tf/xla_rules.h"

#include "tf_ops/kernels/framework/xla/arrays.h"
#include "tf_ops/kernels/framework/xla/sums.h"
#include "tf_ops/kernels/update/program.h"
#include "tf_ops/kernels/update/rules/all.h"
#include "tf_ops/kernels/update/step.h"

namespace tf_ops::lowering {
namespace {

using xla::XlaOp;

// One variable's step.
struct Context : Elements {
  Value::Mask named() const { return {present}; }

  // Makes a float64 scalar, or a literal, one of the gradient's type.
  Value operator()(Value scalar) const {
    const XlaOp wide = scalar.Like(xla::Zero(grad.builder(), xla::F64));
    return Value(xla::ConvertElementType(wide, ShapeOf(grad).element_type()));
  }

  XlaOp Whole(Value value) const {
    const XlaOp op = value.Like(grad);
    return ShapeOf(op).dimensions().empty() ? xla::Broadcast(op, ShapeOf(grad).dimensions()) : op;
  }

  // Over the real elements, to a float64 scalar.
  Value Reduce(Reduction reduction, Value value) const {
    const xla::PrimitiveType type = ShapeOf(grad).element_type();
    const XlaOp neutral = Neutral<Value>(reduction).Like(grad);
    const XlaOp all = real.valid() ? xla::Select(real, Whole(value), neutral) : Whole(value);
    if (reduction == Reduction::kSum) return Value(Total(all));
    XlaOp total =
        xla::ReduceAll(all, neutral, xla::CreateScalarMaxComputation(type, grad.builder()));
    // On the CPU, XLA's maximum may drop a NaN.
    total = xla::Select(xla::Any(xla::Ne(all, all)), xla::NanValue(grad.builder(), type), total);
    return Value(xla::ConvertElementType(total, xla::F64));
  }

  Value Size() const {
    if (real.valid()) return Reduce(Reduction::kSum, 1);
    return Value(
        xla::ConstantR0<double>(grad.builder(), xla::ShapeUtil::ElementsIn(ShapeOf(grad))));
  }
};

template <typename Rule>
Reduced<Value> Measure(const Context& context, const Constants<Value>& constants,
                       const XlaOp* state) {
  if constexpr (kMeasures<Rule>) {
    typename Step<Rule, Value>::Values values;
    std::transform(state, state + 1 + kNumSlots<Rule>, values, CastTo<Value>());
    const Addends<Value> addends = Step<Rule, Value>(context.features, constants, context)
                                       .Measure(context.named(), Value(context.grad), values);
    return {context.Reduce(Reduction::kSum, addends.first),
            context.Reduce(Reduction::kSum, addends.second), context.Size()};
  }
  return {};
}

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
  if constexpr (kSettles<Rule>) {
    constexpr bool kHasSlot = kVariableSlot<Rule> > 0;
    XlaOp& stored = state[kVariableSlot<Rule>];
    Value slot = kHasSlot ? Value(xla::ConvertElementType(stored, xla::F64)) : Value();
    Settle<Rule>(constants, Measure<Rule>(context, constants, state), slot);
    if (kHasSlot) stored = context(slot).Like(grad);
  }
  typename RuleStep::Values values;
  std::transform(state, state + count, values, CastTo<Value>());
  if constexpr (kRowwise<Rule>) {
    XlaOp& slot = state[kRowSlot<Rule>];
    slot = AccumulateRows<Rule>(context, constants, state[0], slot);
    values[kRowSlot<Rule>] = Value(
        shape.dimensions().empty() ? slot : xla::BroadcastInDim(slot, shape.dimensions(), {0}));
  }
  RuleStep(context.features, constants, context).Update(context.named(), Value(grad), values);
  for (int s = 0; s < count; ++s) {
    if (IsWritten<Rule>(s)) state[s] = context.Whole(values[s]);
  }
}

void Interpret(const RuleInfo& rule, const Context& context, Constants<Value> constants,
               XlaOp* state) {
  const Program& program = *rule.program;
  const Transforms<Value> transforms(context.features, constants.options, context);
  const int average = 1 + program.slots.size();
  Value values[kMaxInstructions];
  for (const auto& [value, number] : program.constants) values[value] = context(number);
  if (program.var >= 0) values[program.var] = transforms.Decayed(context.named(), Value(state[0]));
  if (program.grad >= 0)
    values[program.grad] = transforms.Gradient(Value(context.grad), Value(state[0]));
  Value scalars[kMaxState];
  for (int s = 1; s < average; ++s) {
    values[program.slots[s - 1]] = Value(state[s]);
    if (program.IsScalar(s)) scalars[s] = Value(xla::ConvertElementType(state[s], xla::F64));
  }
  const auto run = [&](const Program::Sweep& sweep) {
    for (size_t i = 0; i < program.terms.size(); ++i)
      values[program.terms[i]] = context(constants.terms[i]);
    Program::Run(sweep.each, values);
  };
  for (size_t pass = 0; pass < program.passes.size(); ++pass) {
    run(program.passes[pass]);
    Value totals[kMaxReductions];
    for (size_t r = 0; r < rule.passes[pass].size(); ++r)
      totals[r] = context.Reduce(rule.passes[pass][r], values[program.passes[pass].outputs[r]]);
    program.Settle(pass, totals, constants, scalars, [&](double number) {
      return Value(xla::ConstantR0(context.grad.builder(), number));
    });
  }
  run(program.update);

  const std::vector<int>& results = program.update.outputs;
  Value var = values[results[0]], mean(state[average]);
  transforms.Finish(context.named(), Value(state[0]), var, mean);
  state[0] = context.Whole(var);
  for (int s = 1; s < average; ++s) {
    state[s] = program.IsScalar(s) ? context(scalars[s]).Like(context.grad)
                                   : context.Whole(values[results[s]]);
  }
  if (context.features.average) state[average] = context.Whole(mean);
}

struct Lowering {
  Constants<Value> (*prepare)(const Value* scalars);
  Reduced<Value> (*measure)(const Context&, const Constants<Value>&, const XlaOp* state);
  void (*update)(const Context&, Constants<Value>, XlaOp* state);
};

template <typename... Rules>
const Lowering& LoweringOf(const RuleInfo& rule, rules::List<Rules...>) {
  static constexpr Lowering kTable[] = {{Prepare<Rules, Value>, Measure<Rules>, Update<Rules>}...};
  return kTable[rule.index];
}

}  // namespace

Constants<Value> PrepareRule(const RuleInfo& rule, const Value* scalars) {
  if (!rule.program) return LoweringOf(rule, rules::All()).prepare(scalars);
  const XlaOp any = scalars[0].Like({});
  return rule.program->Prepare(scalars,
                               [&](double number) { return Value(xla::ScalarLike(any, number)); });
}

void UpdateByRule(const RuleInfo& rule, const Elements& elements, const Constants<Value>& constants,
                  XlaOp* state) {
  if (rule.program) return Interpret(rule, {elements}, constants, state);
  LoweringOf(rule, rules::All()).update({elements}, constants, state);
}

XlaOp MeasureByRule(const RuleInfo& rule, const Elements& elements,
                    const Constants<Value>& constants, const XlaOp* state) {
  const Reduced<Value> sums = LoweringOf(rule, rules::All()).measure({elements}, constants, state);
  const auto vector = [](Value sum) { return xla::Reshape(sum.Like({}), {1}); };
  return xla::ConcatInDim(elements.grad.builder(), {vector(sums.first), vector(sums.second)}, 0);
}

}  // namespace tf_ops::lowering
