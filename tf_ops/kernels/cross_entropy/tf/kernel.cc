// The OpKernel of every cross-entropy op.
#include "tf_ops/kernels/cpu/huge_pages.h"
#include "tf_ops/kernels/cross_entropy/job.h"
#include "tf_ops/kernels/cross_entropy/tf/ops.h"
#include "tf_ops/kernels/framework/device.h"
#include "tf_ops/kernels/framework/gradients.h"

namespace tf_ops {
namespace {

using tensorflow::OpKernelContext;
using tensorflow::Tensor;
using tensorflow::TensorShape;

Array OrNull(const Tensor& tensor) { return tensor.NumElements() == 0 ? Array() : ToArray(tensor); }

Matrix ToMatrix(const Tensor& tensor, int64_t classes) {
  const int64_t width = tensor.dims() == 0 ? 1 : tensor.dim_size(tensor.dims() - 1);
  return {ToArray(tensor), tensor.NumElements() == width ? 0 : width, width == classes};
}

class CrossEntropyKernel : public Kernel {
 public:
  explicit CrossEntropyKernel(tensorflow::OpKernelConstruction* context)
      : Kernel(context),
        op_(FindCrossEntropyOp(type_string())),
        sparse_(DataTypeIsInteger(input_type(op_.kLabels))) {
    if (!op_.stock()) OP_REQUIRES_OK(context, context->GetAttr("ignore_index", &ignore_index_));
    OP_REQUIRES_OK(context,
                   InOp(type_string(), CheckCrossEntropyAttrs(input_types(), ignore_index_)));
  }

 private:
  absl::Status Run(OpKernelContext* context, Device& device) override {
    const auto shapes =
        CheckCrossEntropyShapes(op_, sparse_, [&](int i) { return context->input(i).shape(); });
    TF_RETURN_IF_ERROR(shapes.status());
    TensorShape logits, loss;
    shapes->logits.AsTensorShape(&logits);
    shapes->loss.AsTensorShape(&loss);

    CrossEntropyJob job =
        ReadInputs(context, loss.num_elements(), logits.dim_size(logits.dims() - 1));
    if (job.rows > 0 && job.classes == 0) {
      return Invalid("there are no classes in logits of shape ", logits.DebugString(), ".");
    }
    if (sparse_ && !device.is_gpu()) TF_RETURN_IF_ERROR(CheckLabels(job, loss));

    int index = 0;
    for (const CrossEntropyOp::Output kind : op_.outputs()) {
      TensorShape shape;
      shapes->Of(kind).AsTensorShape(&shape);
      Tensor* output;
      TF_RETURN_IF_ERROR(kind == op_.kGrad ? context->forward_input_or_allocate_output(
                                                 {op_.kLogits}, index, shape, &output)
                                           : context->allocate_output(index, shape, &output));
      ++index;
      if (kind == op_.kLoss) job.loss = ToArray(*output);
      if (kind == op_.kStats) job.stats = ToArray(*output).As<RowStats>();
      if (kind == op_.kPredicted) job.predicted = ToArray(*output).As<int64_t>();
      if (kind != op_.kGrad) continue;
      job.grad = ToArray(*output);
      if (!device.is_gpu() && job.grad.data != job.logits.values.data)
        cpu::PreferHugePages(output->data(), output->TotalBytes());
    }
    if (job.rows > 0) device.Run(job);
    return absl::OkStatus();
  }

  CrossEntropyJob ReadInputs(OpKernelContext* context, int64_t rows, int64_t classes) const {
    CrossEntropyJob job;
    job.rows = rows;
    job.classes = classes;
    job.float64 = input_type(op_.kLogits) == tensorflow::DT_DOUBLE;
    job.logits = ToMatrix(context->input(op_.kLogits), classes);
    if (sparse_) job.sparse_labels = ToArray(context->input(op_.kLabels));
    if (!sparse_) job.dense_labels = ToMatrix(context->input(op_.kLabels), classes);
    job.ignores = !ignore_index_.empty();
    if (job.ignores) job.ignore_index = ignore_index_[0];
    const auto option = [&](int i) { return op_.takes(i) ? OrNull(context->input(i)) : Array(); };
    job.class_weights = option(op_.kWeights);
    job.smoothing = option(op_.kSmoothing);
    job.soft_cap = option(op_.kSoftCap);
    job.z_loss = option(op_.kZLoss);
    if (op_.takes_stats()) job.stats = ToArray(context->input(op_.stats())).As<RowStats>();
    if (op_.takes_upstream()) job.upstream = ToArray(context->input(op_.upstream()));
    return job;
  }

  static absl::Status CheckLabels(const CrossEntropyJob& job, const TensorShape& shape) {
    for (int64_t row = 0; row < job.rows; ++row) {
      const int64_t label = job.sparse_labels.Integer(row);
      if ((label >= 0 && label < job.classes) || job.Ignored(row)) continue;
      return Invalid("labels", Position(shape, row), " = ", label, " is outside [0, ", job.classes,
                     "), the classes of the logits.");
    }
    return absl::OkStatus();
  }

  const CrossEntropyOp& op_;
  const bool sparse_;
  std::vector<int64_t> ignore_index_;
};

[[maybe_unused]] const bool cross_entropy_registered = [] {
  for (const CrossEntropyOp& op : kCrossEntropyOps) Register<CrossEntropyKernel>(op.name);
  return true;
}();

}  // namespace
}  // namespace tf_ops
