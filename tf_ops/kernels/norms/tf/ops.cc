// The read-only pass before clipping by norm.
#include "tf_ops/kernels/norms/tf/ops.h"

#include "tf_ops/kernels/framework/catalog.h"
#include "tf_ops/kernels/framework/errors.h"

namespace tf_ops {

absl::StatusOr<std::vector<int>> FindIndices(const std::vector<int64_t>& rows, int num_grads,
                                             int num_inputs, const ShapeOfInput& shape_of) {
  const int num_sparse = std::count_if(rows.begin(), rows.end(), [](int64_t n) { return n >= 0; });
  if (static_cast<int>(rows.size()) != num_grads || num_grads + num_sparse + 1 != num_inputs) {
    return Invalid("rows describes ", rows.size(), " gradients, ", num_sparse,
                   " of them sparse, but there are ", num_grads, " with ",
                   num_inputs - num_grads - 1, " tensors of indices.");
  }
  if (const auto scale = shape_of(num_inputs - 1); scale.dims() > 0) {
    return Invalid("scale must be a scalar, but has shape ", scale.DebugString(), ".");
  }
  std::vector<int> inputs(num_grads, -1);
  for (int i = 0, next = num_grads; i < num_grads; ++i) {
    if (rows[i] < 0) continue;
    inputs[i] = next++;
    const auto grad = shape_of(i), indices = shape_of(inputs[i]);
    const tensorflow::PartialTensorShape expected({grad.dims() > 0 ? grad.dim_size(0) : -1});
    if (grad.dims() == 0 || !indices.IsCompatibleWith(expected)) {
      return Invalid("grad[", i, "] has shape ", grad.DebugString(), " and its indices ",
                     indices.DebugString(), ", but they must be a vector with one index per row.");
    }
  }
  return inputs;
}

TF_OPS_REGISTER_OP("TfOps>SquaredNorms")
    .Input("grad: Tgrad")
    .Input("indices: Tindices")
    .Input("scale: double")
    .Output("squares: double")
    .Attr("Tgrad: list({half, bfloat16, float, double}) >= 1")
    .Attr("Tindices: list({int32, int64}) >= 0")
    .Attr("rows: list(int)")
    .SetShapeFn([](tensorflow::shape_inference::InferenceContext* c) -> absl::Status {
      std::vector<int64_t> rows;
      std::vector<tensorflow::DataType> grads;
      TF_RETURN_IF_ERROR(c->GetAttr("rows", &rows));
      TF_RETURN_IF_ERROR(c->GetAttr("Tgrad", &grads));
      c->set_output(0, c->Vector(grads.size()));
      const auto shape_of = [c](int input) { return ToPartialShape(c, c->input(input)); };
      return FindIndices(rows, grads.size(), c->num_inputs(), shape_of).status();
    })
    .Doc(R"(
The sum of the squares of each `scale * grad`, with a sparse gradient's repeated rows summed first.

grad: Gradients. For a sparse one, its values.
indices: The row numbers of each sparse gradient.
scale: A scalar.
rows: For each gradient, the rows of its variable if it is sparse, and -1 if it is dense.
squares: One sum per gradient.
)");

}  // namespace tf_ops
