// The OpKernel of ResourceFactorMoment.
#include "tf_ops/kernels/factored_moment/job.h"
#include "tf_ops/kernels/factored_moment/tf/ops.h"
#include "tf_ops/kernels/framework/gradients.h"
#include "tf_ops/kernels/framework/variables.h"

namespace tf_ops {
namespace {

using tensorflow::Tensor;

class FactorMomentKernel : public Kernel, FactorInputs {
 public:
  explicit FactorMomentKernel(tensorflow::OpKernelConstruction* context)
      : Kernel(context, kNothingWritten), dtypes_(FactorDtypes(def())) {}

 private:
  absl::Status Run(tensorflow::OpKernelContext* context, Device& device) override {
    LockedVariables inputs(context, names_, dtypes_);
    TF_RETURN_IF_ERROR(inputs.Lock());
    TF_RETURN_IF_ERROR(
        CheckFactorShapes(num_inputs(), [&](int i) { return inputs.input(i).shape(); }));
    const Tensor& moment = inputs.input(kMoment);
    const Tensor* indices = num_inputs() > kIndices ? &inputs.input(kIndices) : nullptr;
    if (indices != nullptr && !device.is_gpu()) {
      TF_RETURN_IF_ERROR(CheckIndices(*indices, "indices", moment.dim_size(0),
                                      [&] { return inputs.Describe(kMoment); }));
    }
    if (moment.NumElements() == 0) return absl::OkStatus();
    TF_RETURN_IF_ERROR(inputs.MakeWritable(device));

    const int64_t rows = moment.dim_size(moment.dims() - 2),
                  columns = moment.dim_size(moment.dims() - 1);
    const FactorJob job = {
        ToArray(inputs.input(kRow)),
        ToArray(inputs.input(kColumn)),
        ToArray(moment),
        moment.NumElements() / (rows * columns),
        rows,
        columns,
        ToGradient(device, moment.dim_size(0), RowWidth(moment), &inputs.input(kGrad), indices),
        ToArray(inputs.input(kScalars)).As<FactorScalars<double>>()};
    device.Run(job);
    return absl::OkStatus();
  }

  const std::vector<std::string> names_ = {"row", "column", "moment"};
  const std::vector<tensorflow::DataType> dtypes_;
};

[[maybe_unused]] const bool factored_moment_registered =
    Register<FactorMomentKernel>(kFactorMoment, {true, {"row", "column", "moment"}});

}  // namespace
}  // namespace tf_ops
