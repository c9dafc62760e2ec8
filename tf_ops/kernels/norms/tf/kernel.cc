// The OpKernel of SquaredNorms.
#include "tf_ops/kernels/framework/device.h"
#include "tf_ops/kernels/framework/gradients.h"
#include "tf_ops/kernels/norms/job.h"
#include "tf_ops/kernels/norms/tf/ops.h"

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
  absl::Status Run(tensorflow::OpKernelContext* context, Device& device) override {
    const auto indices = FindIndices(rows_, count_, num_inputs(),
                                     [&](int input) { return context->input(input).shape(); });
    TF_RETURN_IF_ERROR(indices.status());
    std::vector<Target> targets(count_);
    for (int i = 0; i < count_; ++i) {
      const Tensor& values = context->input(i);
      if ((*indices)[i] < 0) {
        targets[i].grad = ToGradient(device, 1, values.NumElements(), &values, nullptr);
        continue;
      }
      const Tensor& rows = context->input((*indices)[i]);
      if (!device.is_gpu()) {
        const std::string name = absl::StrCat("indices[", (*indices)[i] - count_, "]");
        TF_RETURN_IF_ERROR(CheckIndices(rows, name, rows_[i], [] { return "its variable"; }));
      }
      targets[i].grad = ToGradient(device, rows_[i], RowWidth(values), &values, &rows);
    }
    Tensor* squares;
    TF_RETURN_IF_ERROR(context->allocate_output(0, {count_}, &squares));
    const double* scale = ToArray(context->input(num_inputs() - 1)).As<double>();
    device.Run(NormsJob{std::move(targets), scale, ToArray(*squares).As<double>()});
    return absl::OkStatus();
  }

  std::vector<int64_t> rows_;
  int count_ = 0;
};

[[maybe_unused]] const bool norms_registered = Register<SquaredNormsKernel>(kSquaredNorms);

}  // namespace
}  // namespace tf_ops
