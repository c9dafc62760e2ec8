// The pooled lookups.
#include "tf_ops/kernels/embedding/tf/ops.h"

#include "tf_ops/kernels/framework/catalog.h"
#include "tf_ops/kernels/framework/errors.h"

namespace tf_ops {
namespace {

using tensorflow::PartialTensorShape;
using tensorflow::shape_inference::InferenceContext;

tensorflow::OpShapeInferenceFn ShapeFunction(const EmbeddingOp& op) {
  return [&op](InferenceContext* c) -> absl::Status {
    EmbeddingAttrs attrs = {};
    TF_RETURN_IF_ERROR(c->GetAttr("ragged", &attrs.ragged));
    TF_RETURN_IF_ERROR(c->GetAttr("weighted", &attrs.weighted));
    const auto shape_of = [&](int i) {
      return op.resource && i == op.kTable ? HeldShape(c, i) : ToPartialShape(c, c->input(i));
    };
    const auto shapes = CheckEmbeddingShapes(op, attrs, shape_of);
    TF_RETURN_IF_ERROR(shapes.status());
    const PartialTensorShape slices({-1});
    std::vector<PartialTensorShape> outputs = {shapes->bags.Concatenate(shapes->row)};
    if (op.result == op.kByTable) outputs = {slices.Concatenate(shapes->row), slices};
    if (op.result == op.kByWeights) outputs = {shape_of(op.kIds)};
    for (size_t i = 0; i < outputs.size(); ++i) {
      tensorflow::shape_inference::ShapeHandle shape;
      TF_RETURN_IF_ERROR(c->MakeShapeFromPartialTensorShape(outputs[i], &shape));
      c->set_output(i, shape);
    }
    return absl::OkStatus();
  };
}

// Without its first `count` axes.
PartialTensorShape Tail(PartialTensorShape shape, int count) {
  if (shape.dims() < count || count < 0) return {};
  shape.RemoveDimRange(0, count);
  return shape;
}

}  // namespace

absl::StatusOr<EmbeddingAttrs> EmbeddingAttrs::Read(const tensorflow::AttrSlice& node) {
  EmbeddingAttrs attrs;
  std::string combiner;
  std::vector<int64_t> padding_id;
  tensorflow::DataType weights;
  TF_RETURN_IF_ERROR(GetNodeAttr(node, "T", &attrs.dtype));
  TF_RETURN_IF_ERROR(GetNodeAttr(node, "Tweights", &weights));
  TF_RETURN_IF_ERROR(GetNodeAttr(node, "ragged", &attrs.ragged));
  TF_RETURN_IF_ERROR(GetNodeAttr(node, "weighted", &attrs.weighted));
  TF_RETURN_IF_ERROR(GetNodeAttr(node, "combiner", &combiner));
  TF_RETURN_IF_ERROR(GetNodeAttr(node, "padding_id", &padding_id));
  TF_RETURN_IF_ERROR(GetNodeAttr(node, "from_end", &attrs.bags.from_end));
  if ((weights == tensorflow::DT_DOUBLE) != (attrs.dtype == tensorflow::DT_DOUBLE)) {
    return Invalid("weights have dtype ", DataTypeString(weights),
                   ", which does not go with a table of dtype ", DataTypeString(attrs.dtype), ".");
  }
  if (padding_id.size() > 1) return Invalid("padding_id takes at most one value.");
  attrs.bags.has_padding = !padding_id.empty();
  if (attrs.bags.has_padding) attrs.bags.padding_id = padding_id[0];
  if (combiner == "mean") attrs.bags.combiner = Combiner::kMean;
  if (combiner == "sqrtn") attrs.bags.combiner = Combiner::kSqrtN;
  return attrs;
}

absl::StatusOr<EmbeddingShapes> CheckEmbeddingShapes(const EmbeddingOp& op,
                                                     const EmbeddingAttrs& attrs,
                                                     const ShapeOfInput& shape_of) {
  const auto expect = [&](int input, const char* name, const PartialTensorShape& expected,
                          const char* reason) {
    if (shape_of(input).IsCompatibleWith(expected)) return absl::OkStatus();
    return Invalid(name, " has shape ", shape_of(input).DebugString(), ", but must have shape ",
                   expected.DebugString(), reason, ".");
  };
  const PartialTensorShape ids = shape_of(op.kIds), splits = shape_of(op.kSplits);
  const PartialTensorShape vector({-1}), empty({0});
  EmbeddingShapes shapes;
  if (attrs.ragged) {
    TF_RETURN_IF_ERROR(expect(op.kIds, "ids", vector, ", as they have splits"));
    TF_RETURN_IF_ERROR(expect(op.kSplits, "splits", vector, ""));
    const int64_t count = splits.unknown_rank() ? -1 : splits.dim_size(0);
    if (count == 0) return Invalid("splits is empty, but must begin with 0.");
    shapes.bags = PartialTensorShape({count < 0 ? -1 : count - 1});
  } else {
    TF_RETURN_IF_ERROR(expect(op.kSplits, "splits", empty, ", unless ragged is set"));
    if (ids.dims() == 0) return Invalid("ids is a scalar, so it has no axis to pool.");
    shapes.bags = ids;
    if (!ids.unknown_rank()) shapes.bags.RemoveLastDims(1);
  }
  TF_RETURN_IF_ERROR(attrs.weighted
                         ? expect(op.kWeights, "weights", ids, ": one for each id")
                         : expect(op.kWeights, "weights", empty, ", unless weighted is set"));
  if (op.result == op.kByTable) {
    TF_RETURN_IF_ERROR(
        expect(op.kLast, "rows", PartialTensorShape(absl::Span<const int64_t>()), ""));
    shapes.row = Tail(shape_of(op.upstream()), shapes.bags.dims());
    if (shapes.row.unknown_rank() && !shapes.bags.unknown_rank() &&
        !shape_of(op.upstream()).unknown_rank()) {
      return expect(op.upstream(), "upstream", shapes.bags, " and then that of a row");
    }
  } else {
    if (shape_of(op.kTable).dims() == 0)
      return Invalid("the table is a scalar, so it has no rows.");
    shapes.row = Tail(shape_of(op.kTable), 1);
  }
  if (shapes.bags.dims() + shapes.row.dims() > PartialTensorShape::MaxDimensions())
    return Invalid("the result would have too many axes.");
  if (op.result != op.kPooled) {
    TF_RETURN_IF_ERROR(expect(op.upstream(), "upstream", shapes.bags.Concatenate(shapes.row),
                              ": a row for each bag"));
  }
  return shapes;
}

#define TF_OPS_BAG_ARGUMENTS                              \
  Input("ids: Tids")                                      \
      .Input("splits: Tsplits")                           \
      .Input("weights: Tweights")                         \
      .Attr("T: {half, bfloat16, float, double}")         \
      .Attr("Tids: {int32, int64}")                       \
      .Attr("Tsplits: {int32, int64}")                    \
      .Attr("Tweights: {float, double}")                  \
      .Attr("ragged: bool = false")                       \
      .Attr("weighted: bool = false")                     \
      .Attr("combiner: {'sum', 'mean', 'sqrtn'} = 'sum'") \
      .Attr("padding_id: list(int) = []")                 \
      .Attr("from_end: bool = false")

constexpr char kLookupDoc[] = R"(
Looks up the ids of each bag in a table, and pools their rows. It holds no row for each id.

pooled[bag] = sum(weights[i] * table[ids[i]] for i in bag) / divisor

ids: Their last axis is a bag. With `ragged`, a vector.
splits: With `ragged`, where each bag begins and the last ends. Otherwise an empty vector.
weights: With `weighted`, one for each id, and otherwise an empty vector. Float64 for such a table,
  else float32, which is also the type of the sums.
combiner: The divisor: 1, the number of the bag's ids, or the root of that. An empty bag gives zeros.
padding_id: At most one id that does not count.
from_end: Whether a negative id counts from the table's end.
)";

constexpr char kWeightsDoc[] = R"(
The gradient of EmbeddingBag by its weights. The first arguments are that op's.

by_weights[i] = dot(upstream[bag of i], table[ids[i]]) / divisor
)";

TF_OPS_REGISTER_OP("TfOps>EmbeddingBag")
    .Input("table: T")
    .TF_OPS_BAG_ARGUMENTS.Output("pooled: T")
    .SetShapeFn(ShapeFunction(kEmbeddingOps[0]))
    .Doc(kLookupDoc);

TF_OPS_REGISTER_OP("TfOps>ResourceEmbeddingBag")
    .Input("table: resource")
    .TF_OPS_BAG_ARGUMENTS.Output("pooled: T")
    .SetShapeFn(ShapeFunction(kEmbeddingOps[1]))
    .Doc(kLookupDoc);

TF_OPS_REGISTER_OP("TfOps>EmbeddingBagGrad")
    .Input("upstream: T")
    .TF_OPS_BAG_ARGUMENTS.Input("rows: int64")
    .Output("values: T")
    .Output("indices: int64")
    .SetShapeFn(ShapeFunction(kEmbeddingOps[2]))
    .Doc(R"(
The gradient of EmbeddingBag by its table, as slices whose indices are distinct and rise.

values[j] = sum(weights[i] * upstream[bag of i] / divisor for i where ids[i] == indices[j])

upstream: The gradient by the pooled rows.
rows: A scalar, the table's number of rows.
)");

TF_OPS_REGISTER_OP("TfOps>EmbeddingBagWeightsGrad")
    .Input("table: T")
    .TF_OPS_BAG_ARGUMENTS.Input("upstream: T")
    .Output("by_weights: Tweights")
    .SetShapeFn(ShapeFunction(kEmbeddingOps[3]))
    .Doc(kWeightsDoc);

TF_OPS_REGISTER_OP("TfOps>ResourceEmbeddingBagWeightsGrad")
    .Input("table: resource")
    .TF_OPS_BAG_ARGUMENTS.Input("upstream: T")
    .Output("by_weights: Tweights")
    .SetShapeFn(ShapeFunction(kEmbeddingOps[4]))
    .Doc(kWeightsDoc);

}  // namespace tf_ops
