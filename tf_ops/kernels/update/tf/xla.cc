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

  absl::Status UpdateVariable(const Signature::Variable& variable,
                              const Constants<Value>& constants) {
    const TensorShape& shape = in_.shapes[variable.state[0]];
    if (shape.num_elements() == 0) return absl::OkStatus();
    const xla::PrimitiveType type = ComputeType(signature_.dtypes[0]);
    const auto widen = [&](XlaOp op) { return xla::ConvertElementType(op, type); };
    const Features& features = signature_.features;
    const bool sparse = variable.indices >= 0;
    const bool lazy = sparse && features.absent_rows == AbsentRows::kSkip;

    XlaOp grad = xla::Broadcast(xla::Zero(context_->builder(), type), shape.dim_sizes());
    XlaOp present = xla::ConstantR0(context_->builder(), variable.grad >= 0);
    Slices slices;
    if (sparse) slices = {in_.values[variable.indices], widen(in_.values[variable.grad])};
    if (lazy) {
      slices = SumRepeats(slices);
      grad = slices.values;
    } else if (sparse) {
      grad = AddRows(grad, slices);
      present = NamedRows(slices.indices, shape.dim_sizes());
    } else if (variable.grad >= 0) {
      grad = widen(in_.values[variable.grad]);
    }

    const XlaOp* rows = lazy ? &slices.indices : nullptr;
    XlaOp state[kMaxState];
    for (int s = 0; s < signature_.num_state(); ++s)
      state[s] = widen(Load(variable.state[s], rows));
    UpdateByRule(*signature_.rule, features, constants, present, grad, state);
    for (int s = 0; s < signature_.num_state(); ++s) {
      TF_RETURN_IF_ERROR(Store(state[s], variable.state[s], rows, s, constants.options));
    }
    return absl::OkStatus();
  }

  // All of a variable or, given `rows`, those.
  XlaOp Load(int input, const XlaOp* rows) const {
    return rows ? GatherRows(in_.values[input], *rows) : in_.values[input];
  }

  // `s` is the array's position in its variable's state.
  absl::Status Store(XlaOp value, int input, const XlaOp* rows, int s,
                     const Options<Value>& options) {
    if (signature_.rounding[s] == Rounding::kStochastic) {
      const auto word = [&](Value option) { return Word::Of(option.Like(value)); };
      const Word key = NoiseKey(word(options.rounding_seed), word(options.rounding_step), s);
      value = RoundStochastically(value, key, rows);
    }
    value = xla::ConvertElementType(value, ShapeOf(in_.values[input]).element_type());
    if (rows) value = ReplaceRows(in_.values[input], {*rows, value});
    return context_->AssignVariable(input, signature_.dtypes[input], value);
  }

  XlaOpKernelContext* const context_;
  const Signature& signature_;
  Inputs in_;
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

[[maybe_unused]] const bool registered = [] {
  for (const UpdateOp& op : UpdateOps()) {
    if (op.compiles) Register<UpdateKernel>(op.name);
  }
  return true;
}();

}  // namespace
}  // namespace tf_ops::lowering
