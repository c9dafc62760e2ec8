// The XLA kernel of every update op.
#include "tf_ops/kernels/framework/xla/arrays.h"
#include "tf_ops/kernels/framework/xla/kernel.h"
#include "tf_ops/kernels/framework/xla/rounding.h"
#include "tf_ops/kernels/framework/xla/slices.h"
#include "tf_ops/kernels/update/tf/ops.h"
#include "tf_ops/kernels/update/tf/xla_rules.h"

namespace tf_ops::lowering {
namespace {

using tensorflow::TensorShape;
using tensorflow::XlaOpKernelContext;
using xla::XlaOp;

// Lowers one op.
class Update {
 public:
  Update(XlaOpKernelContext* context, const Signature& signature)
      : context_(context), signature_(signature) {}

  absl::Status Lower() {
    TF_RETURN_IF_ERROR(in_.Read(context_, signature_.names, signature_.dtypes));
    TF_RETURN_IF_ERROR(CheckShapes(signature_, [&](int i) { return in_.shapes[i]; }));
    if (signature_.check_only) return absl::OkStatus();
    if (signature_.scatter) return Scatter(signature_.variables[0]);
    const bool each =
        std::any_of(signature_.scalars.begin(), signature_.scalars.end(),
                    [&](int input) { return input >= 0 && in_.shapes[input].dims() > 0; });
    Constants<Value> constants;
    for (size_t i = 0; i < signature_.variables.size(); ++i) {
      if (i == 0 || each) constants = PrepareFor(i);
      TF_RETURN_IF_ERROR(UpdateVariable(signature_.variables[i], constants));
    }
    if (signature_.measure_only) {
      const XlaOp sums = xla::ConcatInDim(context_->builder(), sums_, 0);
      context_->SetOutput(0, xla::Reshape(sums, {int64_t(sums_.size()), 2}));
    }
    return absl::OkStatus();
  }

 private:
  // Repeats need no care here, and integers must stay integers.
  absl::Status Scatter(const Signature::Variable& variable) {
    if (in_.shapes[0].num_elements() == 0) return absl::OkStatus();
    TensorShape shape = in_.shapes[0];
    shape.set_dim(0, in_.shapes[variable.indices].num_elements());
    const XlaOp updates = in_.values[variable.grad];
    const Slices slices = {xla::Reshape(in_.values[variable.indices], {shape.dim_size(0)}),
                           in_.shapes[variable.grad].dims() == 0
                               ? xla::Broadcast(updates, shape.dim_sizes())
                               : xla::Reshape(updates, shape.dim_sizes())};
    return context_->AssignVariable(0, signature_.dtypes[0], AddRows(in_.values[0], slices));
  }

  Constants<Value> PrepareFor(int variable) const {
    Value scalars[kMaxScalars];
    for (size_t i = 0; i < signature_.scalars.size(); ++i) {
      const int input = signature_.scalars[i];
      XlaOp value = input >= 0 ? in_.values[input]
                               : xla::ConstantR0<double>(context_->builder(),
                                                         *signature_.rule->scalars[i].fallback);
      if (input >= 0 && in_.shapes[input].dims() > 0) {
        value = Element(value, variable);
      }
      scalars[i] = Value(xla::ConvertElementType(value, xla::F64));
    }
    return PrepareRule(*signature_.rule, scalars);
  }

  absl::Status UpdateVariable(const Signature::Variable& variable, Constants<Value> constants) {
    const TensorShape& shape = in_.shapes[variable.state[0]];
    const xla::PrimitiveType type = ComputeType(signature_.dtypes[0]);
    const auto widen = [&](XlaOp op) { return xla::ConvertElementType(op, type); };
    Features features = signature_.features;
    const bool sparse = variable.indices >= 0 && shape.num_elements() > 0;
    const bool lazy = sparse && features.absent_rows == AbsentRows::kSkip;

    XlaOp grad = xla::Broadcast(xla::Zero(context_->builder(), type), shape.dim_sizes());
    XlaOp present = xla::ConstantR0(context_->builder(), variable.grad >= 0);
    XlaOp real, turn;
    Slices slices;
    if (sparse) slices = {in_.values[variable.indices], widen(in_.values[variable.grad])};
    if (lazy) {
      slices = SumRepeats(slices);
      if (variable.turns > 0) turn = RowsInTurn(slices.indices, shape, variable.turns, constants);
      if (turn.valid() && features.turn_l2) {
        present = AddZeroSlices(slices, turn);
        constants.options = constants.options.ForRows(Value::Mask{present});
        features = features.WithTurn();
      }
      grad = slices.values;
      const XlaOp ones = ValuesInRange({slices.indices, xla::FullLike(grad, 1)}, shape.dim_size(0));
      real = xla::ConvertElementType(ones, xla::PRED);
    } else if (sparse) {
      grad = SumByRow(slices, shape.dim_size(0));
      present = NamedRows(slices.indices, shape.dim_sizes());
    } else if (variable.grad >= 0 && variable.indices < 0) {
      grad = widen(in_.values[variable.grad]);
    }

    const RuleInfo& rule = *signature_.rule;
    const auto rows = [&](int s) {
      return lazy && rule.extent(s) != Extent::kVariable ? &slices.indices : nullptr;
    };
    XlaOp state[kMaxState];
    for (int s = 0; s < signature_.num_state(); ++s)
      state[s] = widen(Load(variable.state[s], rows(s)));
    const Elements elements = {features, grad, present, real};
    if (signature_.measure_only) {
      sums_.push_back(MeasureByRule(rule, elements, constants, state));
      return absl::OkStatus();
    }
    UpdateByRule(rule, elements, constants, state);
    for (int s = 0; s < signature_.num_state(); ++s) {
      if (shape.num_elements() == 0 && rule.extent(s) != Extent::kVariable) continue;
      TF_RETURN_IF_ERROR(Store(state[s], variable.state[s], rows(s), s, constants.options));
    }
    if (!turn.valid() || features.turn_l2) return absl::OkStatus();
    constants.options =
        constants.options.ForRows(Value::Mask{xla::ConstantR0(turn.builder(), false)});
    state[0] = widen(Load(variable.state[0], &turn));
    const Elements resting = {features.WithTurn(), xla::ZerosLike(state[0]), present};
    UpdateByRule(KeepRule(), resting, constants, state);
    return Store(state[0], variable.state[0], &turn, 0, constants.options);
  }

  // The block of Turn::Of, with -1 for the rows that are named or beyond the table.
  static XlaOp RowsInTurn(XlaOp named, const TensorShape& shape, int64_t turns,
                          const Constants<Value>& constants) {
    const int64_t rows = shape.dim_size(0), size = Turn::Size(rows, turns);
    const auto int64 = [](XlaOp x) { return xla::ConvertElementType(x, xla::S64); };
    const auto number = [&](int64_t n) { return xla::ConstantR0(named.builder(), n); };
    const XlaOp step = xla::Max(int64(constants.options.turn.Like(named)), number(0));
    const XlaOp begin = step % number(turns) * number(size);
    const XlaOp block = begin + xla::Iota(named.builder(), xla::S64, size);
    const XlaOp is_out = NamedRows(int64(named) - begin, {size}) | xla::Ge(block, number(rows));
    return xla::Select(is_out, xla::FullLike(block, -1), block);
  }

  // Appends a slice of zeros for each of `rows`. Returns a predicate that is true in the others.
  static XlaOp AddZeroSlices(Slices& slices, XlaOp rows) {
    xla::XlaBuilder* builder = rows.builder();
    xla::Shape shape = ShapeOf(slices.values);
    const int64_t count = shape.dimensions(0), more = ShapeOf(rows).dimensions(0);
    shape.set_dimensions(0, count + more);
    slices = {
        xla::ConcatInDim(builder, {xla::ConvertElementType(slices.indices, xla::S64), rows}, 0),
        xla::PadInDim(slices.values, xla::ScalarLike(slices.values, 0), 0, 0, more)};
    const XlaOp position =
        xla::Iota(builder, xla::ShapeUtil::ChangeElementType(shape, xla::S64), 0);
    return xla::Lt(position, xla::ConstantR0(builder, count));
  }

  // All of a variable or, given `rows`, those.
  XlaOp Load(int input, const XlaOp* rows) const {
    return rows ? GatherRows(in_.values[input], *rows) : in_.values[input];
  }

  // `s` is the array's position in its variable's state.
  absl::Status Store(XlaOp value, int input, const XlaOp* rows, int s,
                     const Options<Value>& options) {
    const xla::PrimitiveType type = ShapeOf(in_.values[input]).element_type();
    if (signature_.rounding[s] == Rounding::kStochastic) {
      const auto word = [&](Value option) { return Word::Of(option.Like(value)); };
      const Word key = NoiseKey(word(options.rounding_seed), word(options.rounding_step), s);
      value = RoundStochastically(value, type, key, rows);
    }
    value = xla::ConvertElementType(value, type);
    if (rows) value = ReplaceRows(in_.values[input], {*rows, value});
    in_.values[input] = value;
    return context_->AssignVariable(input, signature_.dtypes[input], value);
  }

  XlaOpKernelContext* const context_;
  const Signature& signature_;
  Inputs in_;
  std::vector<XlaOp> sums_;  // Of each variable so far, if the op only measures.
};

class UpdateKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  absl::Status Lower(XlaOpKernelContext* context) override {
    const absl::StatusOr<Signature> signature = Bind(def());
    return signature.ok() ? Update(context, *signature).Lower() : signature.status();
  }
};

[[maybe_unused]] const bool update_registered = [] {
  for (const UpdateOp& op : UpdateOps()) {
    if (op.compiles) Register<UpdateKernel>(op.name);
  }
  return true;
}();

}  // namespace
}  // namespace tf_ops::lowering
