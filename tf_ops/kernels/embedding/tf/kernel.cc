// The OpKernel of every pooled lookup.
#include <optional>

#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"
#include "tf_ops/kernels/embedding/tf/ops.h"
#include "tf_ops/kernels/framework/device.h"
#include "tf_ops/kernels/framework/gradients.h"

namespace tf_ops {
namespace {

using tensorflow::OpKernelContext;
using tensorflow::Tensor;
using tensorflow::TensorShape;

// A variable under its shared lock. Reading it so makes no copy in either of its modes, and leaves
// no reference that would make the update copy it.
class SharedVariable {
 public:
  absl::Status Lock(OpKernelContext* context, tensorflow::DataType dtype) {
    const Tensor& input = context->input(EmbeddingOp::kTable);
    if (input.NumElements() != 1) {
      return Invalid("table must be one variable's handle, but has shape ",
                     input.shape().DebugString(), ".");
    }
    const auto& handle = *static_cast<const tensorflow::ResourceHandle*>(input.data());
    const absl::Status found = LookupResource(context, handle, &variable_);
    if (!absl::IsNotFound(found)) TF_RETURN_IF_ERROR(found);
    if (found.ok()) lock_.emplace(*variable_->mu());
    if (!found.ok() || !variable_->is_initialized) {
      return absl::FailedPreconditionError(
          absl::StrCat("table \"", handle.name(), "\" is not initialized."));
    }
    if (tensor().dtype() == dtype) return absl::OkStatus();
    return Invalid("table \"", handle.name(), "\" has dtype ", DataTypeString(tensor().dtype()),
                   ", but must have dtype ", DataTypeString(dtype), ".");
  }

  const Tensor& tensor() const { return *variable_->tensor(); }

 private:
  tensorflow::core::RefCountPtr<tensorflow::Var> variable_;
  std::optional<tensorflow::tf_shared_lock> lock_;
};

absl::Status CheckSplits(const Bags& bags) {
  const Array splits = bags.splits;
  if (splits.Integer(0) != 0) return Invalid("splits[0] = ", splits.Integer(0), ", but must be 0.");
  for (int64_t b = 1; b <= bags.count; ++b) {
    if (splits.Integer(b) >= splits.Integer(b - 1)) continue;
    return Invalid("splits[", b, "] = ", splits.Integer(b), " is less than the ",
                   splits.Integer(b - 1), " before it.");
  }
  if (splits.Integer(bags.count) == bags.size) return absl::OkStatus();
  return Invalid("splits[", bags.count, "] = ", splits.Integer(bags.count),
                 " is the last, but there are ", bags.size, " ids.");
}

absl::Status CheckIds(const Bags& bags, const TensorShape& shape) {
  const int64_t first = cpu::FindBadIndex(bags.ids, bags.size, bags.rows);
  for (int64_t i = first; first >= 0 && i < bags.size; ++i) {
    const int64_t id = bags.ids.Integer(i);
    if (bags.IsPadding(id) || bags.Row(i) >= 0) continue;
    return Invalid("ids", Position(shape, i), " = ", id, " is outside [",
                   bags.from_end ? -bags.rows : 0, ", ", bags.rows, "), the rows of the table.");
  }
  return absl::OkStatus();
}

class EmbeddingKernel : public Kernel {
 public:
  explicit EmbeddingKernel(tensorflow::OpKernelConstruction* context)
      : Kernel(context), op_(FindEmbeddingOp(type_string())) {
    const auto attrs = EmbeddingAttrs::Read(def());
    OP_REQUIRES_OK(context, InOp(type_string(), attrs.status()));
    attrs_ = *attrs;
  }

 private:
  absl::Status Run(OpKernelContext* context, Device& device) override {
    SharedVariable variable;
    if (op_.resource) TF_RETURN_IF_ERROR(variable.Lock(context, attrs_.dtype));
    const Tensor& first = op_.resource ? variable.tensor() : context->input(op_.kTable);
    const auto shapes = CheckEmbeddingShapes(
        op_, attrs_, [&](int i) { return (i == op_.kTable ? first : context->input(i)).shape(); });
    TF_RETURN_IF_ERROR(shapes.status());
    TensorShape pooled, row;
    shapes->bags.AsTensorShape(&pooled);
    shapes->row.AsTensorShape(&row);

    const Tensor& ids = context->input(op_.kIds);
    Bags bags = attrs_.bags;
    bags.ids = ToArray(ids);
    if (attrs_.ragged) bags.splits = ToArray(context->input(op_.kSplits));
    if (attrs_.weighted) bags.weights = ToArray(context->input(op_.kWeights));
    bags.size = ids.NumElements();
    bags.count = pooled.num_elements();
    bags.width = row.num_elements();
    bags.rows = op_.result == op_.kByTable ? *ToArray(context->input(op_.kLast)).As<int64_t>()
                                           : first.dim_size(0);
    if (bags.rows < 0) return Invalid("rows = ", bags.rows, " is negative.");
    if (!device.is_gpu()) {
      if (attrs_.ragged) TF_RETURN_IF_ERROR(CheckSplits(bags));
      TF_RETURN_IF_ERROR(CheckIds(bags, ids.shape()));
    }

    Tensor* output;
    switch (op_.result) {
      case EmbeddingOp::kPooled:
        TF_RETURN_IF_ERROR(pooled.AppendShapeWithStatus(row));
        TF_RETURN_IF_ERROR(context->allocate_output(0, pooled, &output));
        if (output->NumElements() > 0) device.Run(PoolJob{bags, ToArray(first), ToArray(*output)});
        break;
      case EmbeddingOp::kByWeights:
        TF_RETURN_IF_ERROR(context->allocate_output(0, ids.shape(), &output));
        if (bags.size == 0) break;
        device.Run(WeightGradientJob{bags, ToArray(first), ToArray(context->input(op_.upstream())),
                                     ToArray(*output)});
        break;
      case EmbeddingOp::kByTable:
        if (bags.size == 0) bags.count = 0;
        device.Run(TableGradientJob{bags, ToArray(first), [&](int64_t count) {
                                      return AllocateSlices(context, count, row, device.is_gpu());
                                    }});
        break;
    }
    return absl::OkStatus();
  }

  static TableGradientJob::Slices AllocateSlices(OpKernelContext* context, int64_t count,
                                                 const TensorShape& row, bool is_gpu) {
    TensorShape shape({count});
    Tensor *values, indices;
    if (!shape.AppendShapeWithStatus(row).ok() ||
        !context->allocate_output(0, shape, &values).ok() ||
        !context->allocate_temp(tensorflow::DT_INT64, {count}, &indices).ok()) {
      throw std::bad_alloc();
    }
    context->set_output(1, is_gpu ? MarkAsRising(indices) : indices);
    return {ToArray(indices), ToArray(*values)};
  }

  const EmbeddingOp& op_;
  EmbeddingAttrs attrs_;
};

[[maybe_unused]] const bool embedding_registered = [] {
  for (const EmbeddingOp& op : kEmbeddingOps) {
    OnGpu gpu;
    if (op.resource) gpu.in_host_memory = {"table"};
    if (op.result == op.kByTable) gpu.in_host_memory = {"rows"};
    Register<EmbeddingKernel>(op.name, gpu);
  }
  return true;
}();

}  // namespace
}  // namespace tf_ops
