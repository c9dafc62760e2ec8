// The XLA kernel of SquaredNorms.
#include "tf_ops/kernels/framework/xla/arrays.h"
#include "tf_ops/kernels/framework/xla/kernel.h"
#include "tf_ops/kernels/framework/xla/slices.h"
#include "tf_ops/kernels/framework/xla/sums.h"
#include "tf_ops/kernels/norms/tf/ops.h"

namespace tf_ops::lowering {
namespace {

class SquaredNormsKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  absl::Status Lower(tensorflow::XlaOpKernelContext* context) override {
    std::vector<int64_t> rows;
    std::vector<tensorflow::DataType> dtypes;
    TF_RETURN_IF_ERROR(GetNodeAttr(def(), "rows", &rows));
    TF_RETURN_IF_ERROR(GetNodeAttr(def(), "Tgrad", &dtypes));
    const auto indices = FindIndices(rows, dtypes.size(), num_inputs(),
                                     [&](int input) { return context->InputShape(input); });
    TF_RETURN_IF_ERROR(indices.status());
    std::vector<xla::XlaOp> squares;
    for (size_t i = 0; i < dtypes.size(); ++i) {
      const xla::PrimitiveType type = ComputeType(dtypes[i]);
      xla::XlaOp grad = xla::ConvertElementType(context->Input(i), type);
      if ((*indices)[i] >= 0) {
        grad = ValuesInRange(SumRepeats({context->Input((*indices)[i]), grad}), rows[i]);
      }
      const xla::XlaOp scale = xla::ConvertElementType(context->Input(num_inputs() - 1), type);
      const xla::XlaOp scaled = grad * scale;
      squares.push_back(xla::Reshape(Total(scaled * scaled), {1}));
    }
    context->SetOutput(0, xla::ConcatInDim(context->builder(), squares, 0));
    return absl::OkStatus();
  }
};

[[maybe_unused]] const bool norms_registered = Register<SquaredNormsKernel>(kSquaredNorms);

}  // namespace
}  // namespace tf_ops::lowering
