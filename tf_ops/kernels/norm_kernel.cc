// The OpKernel of SquaredNorms.
#include "tf_ops/kernels/cpu/norms.h"
#include "tf_ops/kernels/device.h"
#include "tf_ops/kernels/gradients.h"
#include "tf_ops/ops/norm_ops.h"

namespace tf_ops {
namespace {

using tensorflow::Tensor;

class SquaredNormsKernel : public Kernel {
 public:
  explicit SquaredNormsKernel(tensorflow::OpKernelConstruction* context) : Kernel(context) {
    std::vector<tensorflow::DataType> dtypes;
    OP_REQUIRES_OK(context, context->GetAttr("rows", &rows_));
    OP_REQUIRES_OK(context, context->GetAttr("Tgrad", &dtypes));
    count_ = dtypes.size();
  }

 private:
  absl::Status Run(tensorflow::OpKernelContext* context) override {
    const auto indices = FindIndices(rows_, count_, num_inputs(),
                                     [&](int input) { return context->input(input).shape(); });
    TF_RETURN_IF_ERROR(indices.status());
    std::vector<Target> targets(count_);
    for (int i = 0; i < count_; ++i) {
      const Tensor& values = context->input(i);
      if ((*indices)[i] < 0) {
        targets[i].grad = ToGradient(1, values.NumElements(), &values, nullptr);
        continue;
      }
      const Tensor& rows = context->input((*indices)[i]);
      TF_RETURN_IF_ERROR(CheckIndices(rows, absl::StrCat("indices[", (*indices)[i] - count_, "]"),
                                      rows_[i], [] { return "its variable"; }));
      targets[i].grad = ToGradient(rows_[i], RowWidth(values), &values, &rows);
    }
    Tensor* squares;
    TF_RETURN_IF_ERROR(context->allocate_output(0, {count_}, &squares));
    const double* scale = ToArray(context->input(num_inputs() - 1)).As<double>();
    cpu::SquaredNorms(targets, *scale, ToArray(*squares).As<double>(), PoolOf(context));
    return absl::OkStatus();
  }

  std::vector<int64_t> rows_;
  int count_ = 0;
};

REGISTER_KERNEL_BUILDER(Name(kSquaredNorms).Device(tensorflow::DEVICE_CPU), SquaredNormsKernel);

}  // namespace
}  // namespace tf_ops
