// The OpKernel of every update op. It locks, checks and allocates, and only then writes.
#include "tf_ops/kernels/cpu/huge_pages.h"
#include "tf_ops/kernels/framework/device.h"
#include "tf_ops/kernels/framework/gradients.h"
#include "tf_ops/kernels/framework/variables.h"
#include "tf_ops/kernels/update/cpu/apply.h"
#include "tf_ops/kernels/update/tf/ops.h"

namespace tf_ops {
namespace {

using tensorflow::OpKernelConstruction;
using tensorflow::OpKernelContext;
using tensorflow::Tensor;

class UpdateKernel : public Kernel {
 public:
  explicit UpdateKernel(OpKernelConstruction* context) : Kernel(context, kNothingWritten) {
    absl::StatusOr<Signature> signature = Bind(context->def());
    OP_REQUIRES_OK(context, InOp(type_string(), signature.status(), kNothingWritten));
    signature_ = *std::move(signature);
  }

 private:
  absl::Status Run(OpKernelContext* context, Device& device) override {
    if (device.is_gpu() && signature_.rule->program) {
      return absl::UnimplementedError("on a GPU, a rule with a program runs only under XLA.");
    }
    LockedVariables inputs(context, signature_.names, signature_.dtypes);
    TF_RETURN_IF_ERROR(inputs.Lock());
    TF_RETURN_IF_ERROR(CheckShapes(signature_, [&](int i) { return inputs.input(i).shape(); }));
    if (!device.is_gpu()) TF_RETURN_IF_ERROR(CheckValues(inputs));
    if (signature_.check_only) return absl::OkStatus();
    if (signature_.measure_only) return Measure(context, device, MakeJob(inputs, device));
    TF_RETURN_IF_ERROR(inputs.MakeWritable(device));
    for (size_t i = 0; i < signature_.dtypes.size() && !device.is_gpu(); ++i) {
      huge_pages_.Visit(i, inputs.input(i).data(), inputs.input(i).TotalBytes());
    }
    device.Run(MakeJob(inputs, device));
    if (num_outputs() > 0) context->forward_ref_input_to_ref_output(0, 0);
    return absl::OkStatus();
  }

  static absl::Status Measure(OpKernelContext* context, Device& device, Job job) {
    Tensor* sums;
    TF_RETURN_IF_ERROR(context->allocate_output(0, {int64_t(job.targets.size()), 2}, &sums));
    job.sums = ToArray(*sums).As<double>();
    device.Run(job);
    return absl::OkStatus();
  }

  absl::Status CheckValues(const LockedVariables& inputs) const {
    for (const Signature::Limit& limit : signature_.limits) {
      const int input = limit.input;
      const double value = cpu::ReadScalar({ToArray(inputs.input(input))}, 0);
      if (limit.holds(value)) continue;
      return Invalid(signature_.names[input], " must be ", limit.wanted, ", but is ", value, ".");
    }
    for (const Signature::Variable& variable : signature_.variables) {
      if (variable.indices < 0) continue;
      const int var = variable.state[0];
      TF_RETURN_IF_ERROR(
          CheckIndices(inputs.input(variable.indices), signature_.names[variable.indices],
                       inputs.input(var).dim_size(0), [&] { return inputs.Describe(var); }));
    }
    return absl::OkStatus();
  }

  Job MakeJob(const LockedVariables& inputs, const Device& device) const {
    const auto optional = [&](int input) { return input < 0 ? nullptr : &inputs.input(input); };
    Job job;
    job.rule = signature_.rule;
    job.features = signature_.features;
    job.repeats = signature_.repeats;
    job.float64 = signature_.dtypes[0] == tensorflow::DT_DOUBLE;
    for (size_t i = 0; i < signature_.scalars.size(); ++i) {
      const Tensor* value = optional(signature_.scalars[i]);
      job.scalars[i] = value ? Scalar{ToArray(*value), value->dims() == 1}
                             : Scalar{{}, false, *job.rule->scalars[i].fallback};
    }
    Format formats[kMaxState];
    for (int s = 0; s < job.num_state(); ++s) {
      const Type type = ToType(signature_.dtypes[signature_.variables[0].state[s]]);
      formats[s] = {type, job.rule->extent(s), signature_.rounding[s]};
    }
    job.targets.reserve(signature_.variables.size());
    for (const Signature::Variable& variable : signature_.variables) {
      Target& target = job.targets.emplace_back();
      for (int s = 0; s < job.num_state(); ++s) {
        target.state[s] = {inputs.input(variable.state[s]).data(), formats[s]};
      }
      const Tensor& var = inputs.input(variable.state[0]);
      target.grad = ToGradient(device, var.dims() == 0 ? 1 : var.dim_size(0), RowWidth(var),
                               optional(variable.grad), optional(variable.indices));
      target.turns = variable.turns;
      target.grad.broadcast = signature_.scatter && inputs.input(variable.grad).dims() == 0;
    }
    return job;
  }

  Signature signature_;
  cpu::HugePageMover huge_pages_;
};

[[maybe_unused]] const bool update_registered = [] {
  for (const UpdateOp& op : UpdateOps()) {
    Register<UpdateKernel>(op.name, {!op.resources.empty(), op.resources, op.integer_attr});
  }
  return true;
}();

}  // namespace
}  // namespace tf_ops
