// The XLA kernel of ResourceFactorMoment.
#include "tf_ops/kernels/factored_moment/job.h"
#include "tf_ops/kernels/factored_moment/tf/ops.h"
#include "tf_ops/kernels/framework/xla/arrays.h"
#include "tf_ops/kernels/framework/xla/kernel.h"
#include "tf_ops/kernels/framework/xla/slices.h"
#include "tf_ops/kernels/framework/xla/sums.h"
#include "tf_ops/kernels/framework/xla/value.h"

namespace tf_ops::lowering {
namespace {

using xla::XlaOp;

class FactorMomentKernel : public Kernel, FactorInputs {
 public:
  using Kernel::Kernel;

 private:
  absl::Status Lower(tensorflow::XlaOpKernelContext* context) override {
    const std::vector<tensorflow::DataType> dtypes = FactorDtypes(def());
    const tensorflow::DataType dtype = dtypes[kRow];
    Inputs in;
    TF_RETURN_IF_ERROR(in.Read(context, {"row", "column", "moment"}, dtypes));
    TF_RETURN_IF_ERROR(CheckFactorShapes(num_inputs(), [&](int i) { return in.shapes[i]; }));
    const auto dims = in.shapes[kMoment].dim_sizes();
    if (in.shapes[kMoment].num_elements() == 0) return absl::OkStatus();

    const auto widen = [&](XlaOp op) { return xla::ConvertElementType(op, ComputeType(dtype)); };
    const auto scalar = [&](int i) { return Value(widen(Element(in.values[kScalars], i))); };
    const FactorScalars<Value> s = {scalar(0), scalar(1), scalar(2), scalar(3)};
    XlaOp grad = widen(in.values[kGrad]);
    if (num_inputs() > kIndices)
      grad = SumByRow({in.values[kIndices], grad}, in.shapes[kMoment].dim_size(0));
    const XlaOp squares = ClippedSquare(Value(grad), s.grad_scale, s.clip_value).Like(grad);

    const int last = dims.size() - 1;
    const auto blend = [&](int input, int axis) {
      return s.Blend(Value(in.values[input]), Value(Sum(squares, axis)), Value(dims[axis]))
          .Like(grad);
    };
    const XlaOp row = blend(kRow, last), column = blend(kColumn, last - 1);
    const XlaOp mean = Sum(row, last - 1) / xla::ScalarLike(row, dims[last - 1]);
    const XlaOp share = row / Expand(mean, last - 1, in.shapes[kRow].dim_sizes());
    TF_RETURN_IF_ERROR(context->AssignVariable(kRow, dtype, row));
    TF_RETURN_IF_ERROR(context->AssignVariable(kColumn, dtype, column));
    const XlaOp moment = Expand(share, last, dims) * Expand(column, last - 1, dims);
    return context->AssignVariable(
        kMoment, dtypes[kMoment],
        xla::ConvertElementType(moment, ShapeOf(in.values[kMoment]).element_type()));
  }
};

[[maybe_unused]] const bool factored_moment_registered =
    Register<FactorMomentKernel>(kFactorMoment);

}  // namespace
}  // namespace tf_ops::lowering
