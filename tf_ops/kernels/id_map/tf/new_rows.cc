// The ops that write the rows which have new ids, and their OpKernels. They run on the CPU only.
#include "tf_ops/kernels/id_map/new_rows.h"

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tf_ops/kernels/framework/errors.h"
#include "tf_ops/kernels/id_map/tf/arrays.h"

namespace tf_ops::id_map {
namespace {

using tensorflow::OpKernelContext;
using tensorflow::Tensor;

TF_OPS_REGISTER_OP("TfOps>IdMapFirstVectors")
    .Input("ids: int64")
    .Input("samples: T")
    .Attr("T: {half, bfloat16, float, double}")
    .Output("vectors: T")
    .SetShapeFn([](tensorflow::shape_inference::InferenceContext* c) {
      tensorflow::shape_inference::ShapeHandle ids, samples;
      TF_RETURN_IF_ERROR(c->WithRank(c->input(0), 1, &ids));
      TF_RETURN_IF_ERROR(c->WithRank(c->input(1), 2, &samples));
      c->set_output(0, c->Matrix(c->Dim(ids, 0), c->Dim(samples, 1)));
      return absl::OkStatus();
    })
    .Doc(R"(
Gives each id the vector that it starts at. A hash of the id chooses a sample for each quarter of it.

samples: 1,024 vectors.
)");

TF_OPS_REGISTER_OP("TfOps>IdMapWriteFirstVectors")
    .Input("var: resource")
    .Input("rows: int64")
    .Input("ids: int64")
    .Input("samples: T")
    .Attr("T: {half, bfloat16, float, double}")
    .SetShapeFn(tensorflow::shape_inference::NoOutputs)
    .Doc(R"(
Writes what IdMapFirstVectors gives into rows of a table.

rows: One for each id, in strictly ascending order.
)");

TF_OPS_REGISTER_OP("TfOps>IdMapFillRows")
    .Input("var: resource")
    .Input("rows: int64")
    .Input("value: T")
    .Attr("T: {half, bfloat16, float, double}")
    .SetShapeFn(tensorflow::shape_inference::NoOutputs)
    .Doc(R"(
Sets rows of a vector or a matrix to one number.

rows: In strictly ascending order.
)");

Matrix MatrixOf(const Tensor& tensor) {
  return {static_cast<char*>(tensor.data()), tensor.dims() == 2 ? tensor.dim_size(1) : 1,
          DataTypeSize(tensor.dtype())};
}

absl::Status CheckSamples(const Tensor& ids, const Tensor& samples) {
  if (ids.dims() == 1 && samples.dims() == 2 && samples.dim_size(0) == kSamples)
    return absl::OkStatus();
  return Invalid("ids and samples have the shapes ", ids.shape().DebugString(), " and ",
                 samples.shape().DebugString(), ", but must have [n] and [", kSamples, ", width].");
}

class FirstVectorsKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  absl::Status Run(OpKernelContext* context, Device& device) override {
    const Tensor &ids = context->input(0), &samples = context->input(1);
    TF_RETURN_IF_ERROR(CheckSamples(ids, samples));
    tensorflow::TensorShape shape = ids.shape();
    TF_RETURN_IF_ERROR(shape.AddDimWithStatus(samples.dim_size(1)));
    Tensor* vectors;
    TF_RETURN_IF_ERROR(context->allocate_output(0, shape, &vectors));
    WriteFirstVectors(Values(ids), MatrixOf(samples).data, nullptr, MatrixOf(*vectors),
                      device.Threads());
    return absl::OkStatus();
  }
};

// Of both ops that write a variable.
class NewRowsKernel : public Kernel {
 public:
  explicit NewRowsKernel(tensorflow::OpKernelConstruction* context)
      : Kernel(context, kNothingWritten),
        fills_(num_inputs() == 3),
        dtypes_{input_type(num_inputs() - 1)} {}

 private:
  absl::Status Run(OpKernelContext* context, Device& device) override {
    LockedVariables variables(context, names_, dtypes_);
    TF_RETURN_IF_ERROR(variables.Lock());
    const Tensor &rows = context->input(1), &last = context->input(num_inputs() - 1);
    TF_RETURN_IF_ERROR(Check(variables.input(0), rows, context->input(2), last));
    if (rows.NumElements() == 0) return absl::OkStatus();
    TF_RETURN_IF_ERROR(variables.MakeWritable(device));
    const Matrix to = MatrixOf(variables.input(0));
    const char* const from = MatrixOf(last).data;
    fills_ ? FillRows(Values(rows), from, to, device.Threads())
           : WriteFirstVectors(Values(context->input(2)), from, Values(rows).data, to,
                               device.Threads());
    return absl::OkStatus();
  }

  absl::Status Check(const Tensor& var, const Tensor& rows, const Tensor& ids,
                     const Tensor& last) const {
    if (var.dims() != 2 && !(fills_ && var.dims() == 1))
      return Invalid("var has shape ", var.shape().DebugString(), ", but must be a matrix.");
    TF_RETURN_IF_ERROR(CheckRows("rows", rows, var.dim_size(0)));
    const int64_t *const begin = Values(rows).data, *const end = begin + rows.NumElements();
    if (std::adjacent_find(begin, end, std::greater_equal()) != end)
      return Invalid("rows must be in strictly ascending order.");
    if (fills_) {
      if (last.dims() == 0) return absl::OkStatus();
      return Invalid("value must be a scalar, but has shape ", last.shape().DebugString(), ".");
    }
    TF_RETURN_IF_ERROR(CheckSamples(ids, last));
    if (ids.shape() == rows.shape() && last.dim_size(1) == var.dim_size(1)) return absl::OkStatus();
    return Invalid("There are ", ids.NumElements(), " vectors of width ", last.dim_size(1), " for ",
                   rows.NumElements(), " rows of width ", var.dim_size(1), ".");
  }

  const bool fills_;
  const std::vector<std::string> names_ = {"var"};
  const std::vector<tensorflow::DataType> dtypes_;
};

[[maybe_unused]] const bool new_rows_registered =
    Register<FirstVectorsKernel>("TfOps>IdMapFirstVectors", {false}) &&
    Register<NewRowsKernel>("TfOps>IdMapWriteFirstVectors", {false}) &&
    Register<NewRowsKernel>("TfOps>IdMapFillRows", {false});

}  // namespace
}  // namespace tf_ops::id_map
