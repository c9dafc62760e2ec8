#include "tf_ops/kernels/xla/rules.h"

#include "tf_ops/kernels/rules/all.h"
#include "tf_ops/kernels/step.h"
#include "tf_ops/kernels/xla/arrays.h"

namespace tf_ops::lowering {
namespace {

template <typename Rule>
void Update(Features features, Constants<Value> constants, xla::XlaOp present, xla::XlaOp grad,
            xla::XlaOp* state) {
  using RuleStep = Step<Rule, Value>;
  const xla::Shape shape = ShapeOf(grad);
  const xla::XlaOp float64 = xla::Zero(grad.builder(), xla::F64);
  const auto narrow = [&](Value scalar) {
    return Value(xla::ConvertElementType(scalar.Like(float64), shape.element_type()));
  };
  const int count = RuleStep::kAverage + features.average;
  typename RuleStep::State values;
  const auto load = [&] { std::transform(state, state + count, values, CastTo<Value>()); };

  if constexpr (kLayerwise<Rule>) {
    load();
    const Value direction =
        RuleStep(features, constants, narrow).Measure(Value::Mask{present}, Value(grad), values);
    constants.rate = Rate<Rule>(constants, Value(SumOfSquares(values[0].Like(grad))),
                                Value(SumOfSquares(direction.Like(grad))),
                                Value(xla::ScalarLike(float64, xla::ShapeUtil::ElementsIn(shape))));
  }
  load();
  RuleStep(features, constants, narrow).Update(Value::Mask{present}, Value(grad), values);
  for (int s = 0; s < count; ++s) {
    state[s] = values[s].Like(grad);
    if (ShapeOf(state[s]).dimensions().empty())
      state[s] = xla::Broadcast(state[s], shape.dimensions());
  }
}

template <typename... Rules>
const RuleLowering* Lowerings(rules::List<Rules...>) {
  static constexpr RuleLowering kTable[] = {{Prepare<Rules, Value>, Update<Rules>}...};
  return kTable;
}

}  // namespace

const RuleLowering& LoweringOf(const RuleInfo& rule) { return Lowerings(rules::All())[rule.index]; }

}  // namespace tf_ops::lowering
