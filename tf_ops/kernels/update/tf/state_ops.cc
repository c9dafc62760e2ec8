// Scatter-add, with the signatures of TensorFlow's own.
#include "tf_ops/kernels/framework/catalog.h"
#include "tf_ops/kernels/framework/errors.h"
#include "tf_ops/kernels/update/tf/ops.h"

namespace tf_ops {
namespace {

absl::StatusOr<Signature> BindScatter(const char* var, tensorflow::DataType dtype) {
  Signature signature;
  signature.scatter = true;
  signature.repeats = Repeats::kInOrder;
  TF_RETURN_IF_ERROR(signature.SetRule("add"));
  Signature::Variable& variable = signature.variables.emplace_back();
  variable.state[0] = signature.AddState(var, dtype);
  variable.indices = signature.AddInput("indices");
  variable.grad = signature.AddInput("updates");
  return signature;
}

UpdateOp ResourceScatterForm() {
  return {"TfOps>ResourceScatterAdd",
          {"resource"},
          true,
          [](const Attrs& attrs) { return BindScatter("resource", attrs("dtype").type()); },
          "dtype"};
}

UpdateOp RefScatterForm() {
  return {"TfOps>ScatterAdd", {}, false, [](const Attrs& attrs) {
            return BindScatter("ref", attrs("T").type());
          }};
}

constexpr char kTypes[] =
    "{half, bfloat16, float, double, int8, int16, int32, int64, uint8, uint16, uint32, uint64}";

constexpr char kDoc[] = R"(
Adds updates to rows of a variable, by the rule "add".

var[indices[i, ..., j]] += updates[i, ..., j]

The result is the same on every run. On the CPU, the updates of one row are added in their given
order. In CUDA they are first summed, in a fixed order.

indices: Row numbers, of any rank.
updates: One row per index, or a scalar.
)";

TF_OPS_REGISTER_OP("TfOps>ResourceScatterAdd")
    .Input("resource: resource")
    .Input("indices: Tindices")
    .Input("updates: dtype")
    .Attr(absl::StrCat("dtype: ", kTypes))
    .Attr("Tindices: {int32, int64}")
    .SetShapeFn(ShapeFunction(ResourceScatterForm()))
    .Doc(kDoc);

TF_OPS_REGISTER_OP("TfOps>ScatterAdd")
    .Input("ref: Ref(T)")
    .Input("indices: Tindices")
    .Input("updates: T")
    .Output("output_ref: Ref(T)")
    .Attr(absl::StrCat("T: ", kTypes))
    .Attr("Tindices: {int32, int64}")
    .Attr("use_locking: bool = false")
    .SetShapeFn(ShapeFunction(RefScatterForm()))
    .Doc(kDoc);

[[maybe_unused]] const bool state_ops_cataloged = [] {
  for (const UpdateOp& op : {ResourceScatterForm(), RefScatterForm()}) {
    AddToCatalog("use", op.name, {__FILE__, __LINE__}, {{"rule", "add"}, {"when", ""}});
  }
  return true;
}();

}  // namespace

std::vector<UpdateOp> StateOps() { return {ResourceScatterForm(), RefScatterForm()}; }

}  // namespace tf_ops
