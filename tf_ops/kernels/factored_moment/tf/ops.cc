// The pass of Adafactor that comes before its rule.
#include "tf_ops/kernels/factored_moment/tf/ops.h"

#include "tensorflow/core/framework/node_def.pb.h"
#include "tf_ops/kernels/framework/catalog.h"
#include "tf_ops/kernels/framework/errors.h"

namespace tf_ops {

std::vector<tensorflow::DataType> FactorDtypes(const tensorflow::NodeDef& node) {
  const bool float64 = node.attr().at("T").type() == tensorflow::DT_DOUBLE;
  const auto wide = float64 ? tensorflow::DT_DOUBLE : tensorflow::DT_FLOAT;
  const auto compact = node.attr().find("bfloat16_moment");
  const bool narrow = !float64 && compact != node.attr().end() && compact->second.b();
  return {wide, wide, narrow ? tensorflow::DT_BFLOAT16 : wide};
}

absl::Status CheckFactorShapes(int num_inputs, const ShapeOfInput& shape_of) {
  using tensorflow::PartialTensorShape;
  const auto expect = [&](int input, const char* name, const PartialTensorShape& expected) {
    if (shape_of(input).IsCompatibleWith(expected)) return absl::OkStatus();
    return Invalid(name, " has shape ", shape_of(input).DebugString(), ", but must have shape ",
                   expected.DebugString(), ".");
  };
  const bool sparse = num_inputs > FactorInputs::kIndices;
  if (num_inputs > FactorInputs::kIndices + 1)
    return Invalid("indices must hold at most one tensor.");
  TF_RETURN_IF_ERROR(
      expect(FactorInputs::kScalars, "scalars", PartialTensorShape({FactorInputs::kNumScalars})));
  if (sparse)
    TF_RETURN_IF_ERROR(expect(FactorInputs::kIndices, "indices", PartialTensorShape({-1})));
  const PartialTensorShape moment = shape_of(FactorInputs::kMoment);
  if (moment.unknown_rank()) return absl::OkStatus();
  if (moment.dims() < 2) {
    return Invalid("moment must have rank 2 or more, but has shape ", moment.DebugString(), ".");
  }
  PartialTensorShape row = moment, column = moment, grad = moment;
  row.RemoveDim(moment.dims() - 1);
  column.RemoveDim(moment.dims() - 2);
  if (sparse) {
    const PartialTensorShape indices = shape_of(FactorInputs::kIndices);
    TF_RETURN_IF_ERROR(grad.SetDimWithStatus(0, indices.unknown_rank() ? -1 : indices.dim_size(0)));
  }
  TF_RETURN_IF_ERROR(expect(FactorInputs::kRow, "row", row));
  TF_RETURN_IF_ERROR(expect(FactorInputs::kColumn, "column", column));
  return expect(FactorInputs::kGrad, "grad", grad);
}

TF_OPS_REGISTER_OP("TfOps>ResourceFactorMoment")
    .Input("row: resource")
    .Input("column: resource")
    .Input("moment: resource")
    .Input("grad: T")
    .Input("scalars: double")
    .Input("indices: Tindices")
    .Attr("T: {half, bfloat16, float, double}")
    .Attr("Tindices: list({int32, int64}) >= 0")
    .Attr("bfloat16_moment: bool = false")
    .SetShapeFn([](tensorflow::shape_inference::InferenceContext* c) {
      return CheckFactorShapes(c->num_inputs(), [c](int input) {
        return input <= FactorInputs::kMoment ? HeldShape(c, input)
                                              : ToPartialShape(c, c->input(input));
      });
    })
    .Doc(R"(
Updates Adafactor's estimate of the second moment, for the rule "factored_adafactor".

squares = clip(grad * grad_scale, -clip_value, clip_value)**2 + epsilon
row = beta2 * row + (1 - beta2) * mean(squares, axis=-1)
column = beta2 * column + (1 - beta2) * mean(squares, axis=-2)
moment = outer(row / mean(row, axis=-1), column)

row: Of the moment's shape without its last axis. The three variables have at least float32.
column: Of the moment's shape without its last axis but one.
grad: The gradient. For a sparse one, its values.
scalars: The vector [grad_scale, clip_value, beta2, epsilon].
indices: For a sparse gradient, a list of one vector of row numbers. Otherwise an empty list.
bfloat16_moment: Whether the moment is bfloat16 instead of float32.
)");

}  // namespace tf_ops
