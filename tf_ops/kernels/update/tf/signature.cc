#include "tf_ops/kernels/update/tf/signature.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tf_ops/kernels/framework/errors.h"
#include "tf_ops/kernels/update/program.h"

namespace tf_ops {
namespace {

using tensorflow::PartialTensorShape;
using tensorflow::shape_inference::InferenceContext;

template <typename Items, typename Name>
std::string JoinNames(const Items& items, Name name) {
  return absl::StrJoin(items, ", ", [&](std::string* out, const auto& x) { *out += name(x); });
}

absl::Status CheckSparseShapes(const Signature& signature, const Signature::Variable& variable,
                               const PartialTensorShape& var, const ShapeOfInput& shape_of) {
  const auto& names = signature.names;
  const PartialTensorShape indices = shape_of(variable.indices), grad = shape_of(variable.grad);
  if (var.dims() == 0) {
    return Invalid(names[variable.state[0]], " is a scalar, so it has no rows to index.");
  }
  if (!signature.scatter && !indices.unknown_rank() && indices.dims() != 1) {
    return Invalid(names[variable.indices], " must be a vector, but has shape ",
                   indices.DebugString(), ".");
  }
  if (var.unknown_rank() || indices.unknown_rank()) return absl::OkStatus();
  if (signature.scatter && grad.dims() == 0) return absl::OkStatus();
  PartialTensorShape expected = indices;
  for (int d = 1; d < var.dims(); ++d)
    TF_RETURN_IF_ERROR(expected.AddDimWithStatus(var.dim_size(d)));
  if (grad.IsCompatibleWith(expected)) return absl::OkStatus();
  return Invalid(names[variable.grad], " has shape ", grad.DebugString(), ", but must have shape ",
                 expected.DebugString(), ": one row of ", names[variable.state[0]], " ",
                 var.DebugString(), " for each of ", names[variable.indices], " ",
                 indices.DebugString(), ".");
}

absl::Status CheckSmallSlot(const std::string& name, Extent extent, const PartialTensorShape& var,
                            const PartialTensorShape& slot) {
  if (extent == Extent::kVariable) {
    if (slot.dims() <= 0) return absl::OkStatus();
    return Invalid(name, " must be a scalar, but has shape ", slot.DebugString(), ".");
  }
  PartialTensorShape rows = var;
  if (var.dims() > 1) rows.RemoveDimRange(1, var.dims());
  if (slot.IsCompatibleWith(rows)) return absl::OkStatus();
  return Invalid(name, " has shape ", slot.DebugString(),
                 ", but must have one value for each row of ", var.DebugString(), ".");
}

}  // namespace

int Signature::AddInput(std::string name) {
  names.push_back(std::move(name));
  return names.size() - 1;
}

int Signature::AddState(std::string name, tensorflow::DataType dtype) {
  dtypes.push_back(dtype);
  return AddInput(std::move(name));
}

absl::Status Signature::SetRule(const std::string& name, const std::vector<std::string>& program) {
  if (!program.empty()) {
    std::string error;
    parsed = ParseProgram(name, program, &error);
    if (parsed == nullptr) return Invalid(error);
  }
  rule = parsed ? parsed.get() : FindRule(name);
  if (rule == nullptr) {
    return Invalid("there is no rule \"", name, "\". The rules are: ",
                   JoinNames(AllRules(), [](const RuleInfo& r) { return r.name; }), ".");
  }
  scalars.assign(rule->scalars.size(), -1);
  return absl::OkStatus();
}

absl::Status Signature::AddScalar(const std::string& name, const std::string& scalar) {
  for (size_t i = 0; i < scalars.size(); ++i) {
    if (rule->scalars[i].name != scalar) continue;
    if (scalars[i] >= 0) return Invalid("hyperparameter \"", scalar, "\" is given twice.");
    scalars[i] = AddInput(name);
    features.scale |= scalar == "grad_scale";
    features.clip |= scalar == "clip_value";
    features.l2 |= scalar == "l2_penalty";
    features.decay |= scalar == "decay";
    features.turn_l2 |= scalar == "turn_l2_penalty";
    return absl::OkStatus();
  }
  return Invalid("rule \"", rule->name, "\" has no hyperparameter \"", scalar, "\". It takes: ",
                 JoinNames(rule->scalars, [](const ScalarInfo& s) { return s.name; }), ".");
}

absl::Status Signature::CheckScalarsAreComplete() const {
  for (size_t i = 0; i < scalars.size(); ++i) {
    if (scalars[i] < 0 && !rule->scalars[i].fallback) {
      return Invalid("rule \"", rule->name, "\" needs the hyperparameter \"", rule->scalars[i].name,
                     "\".");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckShapes(const Signature& signature, const ShapeOfInput& shape_of) {
  const auto& names = signature.names;
  const int64_t count = signature.variables.size();
  for (const int input : signature.scalars) {
    if (input < 0) continue;
    const PartialTensorShape shape = shape_of(input);
    if (shape.dims() <= 0) continue;
    if (!signature.per_variable_scalars) {
      return Invalid(names[input], " must be a scalar, but has shape ", shape.DebugString(), ".");
    }
    if (!shape.IsCompatibleWith(PartialTensorShape({count}))) {
      return Invalid(names[input], " must be a scalar or have one value per variable, shape [",
                     count, "], but has shape ", shape.DebugString(), ".");
    }
  }
  for (const Signature::Variable& variable : signature.variables) {
    const PartialTensorShape var = shape_of(variable.state[0]);
    const auto check_like_var = [&](int input) {
      const PartialTensorShape shape = shape_of(input);
      if (shape.IsCompatibleWith(var)) return absl::OkStatus();
      return Invalid(names[input], " has shape ", shape.DebugString(), ", but ",
                     names[variable.state[0]], " has shape ", var.DebugString(), ".");
    };
    for (int s = 1; s < signature.num_state(); ++s) {
      const int input = variable.state[s];
      const Extent extent = signature.rule->extent(s);
      TF_RETURN_IF_ERROR(extent == Extent::kElement
                             ? check_like_var(input)
                             : CheckSmallSlot(names[input], extent, var, shape_of(input)));
    }
    if (variable.indices >= 0) {
      TF_RETURN_IF_ERROR(CheckSparseShapes(signature, variable, var, shape_of));
    } else if (variable.grad >= 0) {
      TF_RETURN_IF_ERROR(check_like_var(variable.grad));
    }
  }
  return absl::OkStatus();
}

tensorflow::OpShapeInferenceFn ShapeFunction(const UpdateOp& op) {
  return [op](InferenceContext* c) -> absl::Status {
    const absl::StatusOr<Signature> signature = op.bind([c](absl::string_view name) -> auto& {
      const tensorflow::AttrValue* value;
      return c->GetAttr(name, &value).ok() ? *value : tensorflow::AttrValue::default_instance();
    });
    if (!signature.ok()) return signature.status();
    if (c->num_outputs() > 0)
      c->set_output(
          0, signature->measure_only ? c->Matrix(signature->variables.size(), 2) : c->input(0));
    return CheckShapes(*signature, [&](int input) -> PartialTensorShape {
      if (op.resources.empty() || input >= static_cast<int>(signature->dtypes.size())) {
        return ToPartialShape(c, c->input(input));
      }
      return HeldShape(c, input);
    });
  };
}

}  // namespace tf_ops
