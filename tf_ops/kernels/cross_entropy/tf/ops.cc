// Softmax cross-entropy.
#include "tf_ops/kernels/cross_entropy/tf/ops.h"

#include "tf_ops/kernels/framework/catalog.h"
#include "tf_ops/kernels/framework/errors.h"

namespace tf_ops {
namespace {

using tensorflow::PartialTensorShape;
using tensorflow::shape_inference::InferenceContext;

absl::StatusOr<PartialTensorShape> BroadcastToMatrix(const PartialTensorShape& a,
                                                     const PartialTensorShape& b) {
  if (a.unknown_rank() || b.unknown_rank()) return PartialTensorShape({-1, -1});
  const absl::Status mismatch = Invalid("features ", a.DebugString(), " and labels ",
                                        b.DebugString(), " do not broadcast to a matrix.");
  if (std::max(a.dims(), b.dims()) != 2) return mismatch;
  PartialTensorShape result({});
  for (const int from_end : {2, 1}) {
    const int64_t x = a.dims() < from_end ? 1 : a.dim_size(a.dims() - from_end);
    const int64_t y = b.dims() < from_end ? 1 : b.dim_size(b.dims() - from_end);
    if (x != y && x != 1 && y != 1 && x >= 0 && y >= 0) return mismatch;
    TF_RETURN_IF_ERROR(result.AddDimWithStatus(x == 1 ? y : y == 1 ? x : std::max(x, y)));
  }
  return result;
}

tensorflow::OpShapeInferenceFn ShapeFunction(const CrossEntropyOp& op) {
  return [&op](InferenceContext* c) -> absl::Status {
    tensorflow::DataType labels = tensorflow::DT_FLOAT;
    c->GetAttr("Tlabels", &labels).IgnoreError();  // The stock dense op has none.
    const auto shapes = CheckCrossEntropyShapes(
        op, DataTypeIsInteger(labels), [c](int i) { return ToPartialShape(c, c->input(i)); });
    TF_RETURN_IF_ERROR(shapes.status());
    const auto outputs = op.outputs();
    for (int i = 0; i < c->num_outputs(); ++i) {
      tensorflow::shape_inference::ShapeHandle shape;
      TF_RETURN_IF_ERROR(c->MakeShapeFromPartialTensorShape(shapes->Of(outputs[i]), &shape));
      c->set_output(i, shape);
    }
    return absl::OkStatus();
  };
}

}  // namespace

absl::Status CheckCrossEntropyAttrs(const tensorflow::DataTypeVector& inputs,
                                    const std::vector<int64_t>& ignore_index) {
  const tensorflow::DataType logits = inputs[CrossEntropyOp::kLogits];
  const bool sparse = DataTypeIsInteger(inputs[CrossEntropyOp::kLabels]);
  for (size_t i = sparse ? CrossEntropyOp::kWeights : CrossEntropyOp::kLabels;
       i < inputs.size() && i <= CrossEntropyOp::kWeights; ++i) {
    if ((inputs[i] == tensorflow::DT_DOUBLE) == (logits == tensorflow::DT_DOUBLE)) continue;
    return Invalid(i == CrossEntropyOp::kLabels ? "labels" : "class_weights", " have dtype ",
                   DataTypeString(inputs[i]), ", which does not go with logits of dtype ",
                   DataTypeString(logits), ".");
  }
  if (ignore_index.size() > size_t{sparse})
    return Invalid("ignore_index takes at most one value, and needs integer labels.");
  return absl::OkStatus();
}

absl::StatusOr<CrossEntropyShapes> CheckCrossEntropyShapes(const CrossEntropyOp& op, bool sparse,
                                                           const ShapeOfInput& shape_of) {
  CrossEntropyShapes shapes{shape_of(op.kLogits)};
  PartialTensorShape& logits = shapes.logits;
  const char* name = op.stock() ? "features" : "logits";
  if (op.stock() && !sparse) {
    const auto both = BroadcastToMatrix(logits, shape_of(op.kLabels));
    TF_RETURN_IF_ERROR(both.status());
    logits = *both;
  }
  if (op.stock() && logits.unknown_rank()) logits = PartialTensorShape({-1, -1});
  if (logits.unknown_rank()) return shapes;
  if (op.stock() ? logits.dims() != 2 : logits.dims() == 0) {
    return Invalid(name, " must have ", op.stock() ? "rank 2" : "an axis of classes",
                   ", but has shape ", logits.DebugString(), ".");
  }
  const int64_t classes = logits.dim_size(logits.dims() - 1);
  shapes.loss = logits;
  shapes.loss.RemoveLastDims(1);
  shapes.stats = shapes.loss;
  TF_RETURN_IF_ERROR(shapes.stats.AddDimWithStatus(2));

  const auto expect = [&](int input, const char* input_name, const PartialTensorShape& expected,
                          bool optional = false) {
    const PartialTensorShape shape = shape_of(input);
    if (shape.IsCompatibleWith(expected) ||
        (optional && shape.IsCompatibleWith(PartialTensorShape({0})))) {
      return absl::OkStatus();
    }
    return Invalid(input_name, " has shape ", shape.DebugString(), ", but ", name, " of shape ",
                   logits.DebugString(), " need ", expected.DebugString(), ".");
  };
  if (sparse || !op.stock())
    TF_RETURN_IF_ERROR(expect(op.kLabels, "labels", sparse ? shapes.loss : logits));
  if (op.stock()) return shapes;
  TF_RETURN_IF_ERROR(expect(op.kWeights, "class_weights", PartialTensorShape({classes}), true));
  TF_RETURN_IF_ERROR(expect(op.kSmoothing, "label_smoothing", PartialTensorShape({1}), true));
  if (op.takes(op.kZLoss)) {
    TF_RETURN_IF_ERROR(expect(op.kSoftCap, "soft_cap", PartialTensorShape({1}), true));
    TF_RETURN_IF_ERROR(expect(op.kZLoss, "z_loss", PartialTensorShape({1}), true));
  }
  if (op.takes_stats()) TF_RETURN_IF_ERROR(expect(op.stats(), "stats", shapes.stats));
  if (op.takes_upstream()) TF_RETURN_IF_ERROR(expect(op.upstream(), "upstream", shapes.loss));
  return shapes;
}

TF_OPS_REGISTER_OP("TfOps>SoftmaxCrossEntropyWithLogits")
    .Input("features: T")
    .Input("labels: T")
    .Output("loss: T")
    .Output("backprop: T")
    .Attr("T: {half, bfloat16, float, double}")
    .SetShapeFn(ShapeFunction(kCrossEntropyOps[0]))
    .Doc(R"(
Softmax cross-entropy of each row, and its gradient.

loss = -sum(labels * log_softmax(features), axis=1)
backprop = softmax(features) - labels

features: Logits. With the labels they must broadcast to a matrix of examples by classes.
labels: Each row a probability distribution. A class whose label is zero adds nothing to the loss.
)");

TF_OPS_REGISTER_OP("TfOps>SparseSoftmaxCrossEntropyWithLogits")
    .Input("features: T")
    .Input("labels: Tlabels")
    .Output("loss: T")
    .Output("backprop: T")
    .Attr("T: {half, bfloat16, float, double}")
    .Attr("Tlabels: {int32, int64} = DT_INT64")
    .SetShapeFn(ShapeFunction(kCrossEntropyOps[1]))
    .Doc(R"(
Softmax cross-entropy of each row, and its gradient.

loss = -log_softmax(features)[labels]
backprop = softmax(features) - one_hot(labels)

features: Logits, a matrix of examples by classes.
labels: A vector with each example's class.
)");

#define TF_OPS_CROSS_ENTROPY_ARGUMENTS                                \
  Input("logits: T")                                                  \
      .Input("labels: Tlabels")                                       \
      .Input("class_weights: Tloss")                                  \
      .Input("label_smoothing: Tloss")                                \
      .Attr("T: {half, bfloat16, float, double}")                     \
      .Attr("Tlabels: {half, bfloat16, float, double, int32, int64}") \
      .Attr("Tloss: {float, double}")                                 \
      .Attr("ignore_index: list(int) = []")

TF_OPS_REGISTER_OP("TfOps>CrossEntropy")
    .TF_OPS_CROSS_ENTROPY_ARGUMENTS.Output("loss: Tloss")
    .Output("stats: double")
    .SetShapeFn(ShapeFunction(kCrossEntropyOps[2]))
    .Doc(R"(
Softmax cross-entropy along the last axis. It writes nothing of the logits' size.

targets = class_weights * ((1 - label_smoothing) * labels + label_smoothing / classes)
loss = -sum(targets * log_softmax(logits), axis=-1)

labels: Integers, which stand for one-hot rows, or numbers of the logits' shape.
class_weights: One per class, or an empty vector for ones. Float64 for such logits, else float32.
label_smoothing: A vector of one number, or an empty one for zero.
ignore_index: At most one integer label, whose examples get a loss and a gradient of zero.
stats: For CrossEntropyGrad, each example's log-sum-exp and the sum of its targets.
)");

TF_OPS_REGISTER_OP("TfOps>CrossEntropyGrad")
    .TF_OPS_CROSS_ENTROPY_ARGUMENTS.Input("stats: double")
    .Input("upstream: Tloss")
    .Output("grad: T")
    .SetShapeFn(ShapeFunction(kCrossEntropyOps[3]))
    .Doc(R"(
The gradient of CrossEntropy by its logits. The first arguments are that op's.

grad = upstream * (sum(targets, axis=-1) * softmax(logits) - targets)

upstream: The gradient by the loss.
)");

#define TF_OPS_CROSS_ENTROPY_V2_ARGUMENTS \
  TF_OPS_CROSS_ENTROPY_ARGUMENTS.Input("soft_cap: Tloss").Input("z_loss: Tloss")

TF_OPS_REGISTER_OP("TfOps>CrossEntropyV2")
    .TF_OPS_CROSS_ENTROPY_V2_ARGUMENTS.Output("loss: Tloss")
    .Output("stats: double")
    .Output("predicted: int64")
    .SetShapeFn(ShapeFunction(kCrossEntropyOps[4]))
    .Doc(R"(
CrossEntropy with a soft cap and a z-loss, which also returns the predicted class.

capped = soft_cap * tanh(logits / soft_cap)
loss = -sum(targets * log_softmax(capped), axis=-1) + z_loss * logsumexp(capped, axis=-1)^2

soft_cap: A vector of one positive number, or an empty one for no cap.
z_loss: A vector of one number, or an empty one for zero.
predicted: The first class with the largest capped logit. It is -1 for an ignored example.
)");

TF_OPS_REGISTER_OP("TfOps>CrossEntropyGradV2")
    .TF_OPS_CROSS_ENTROPY_V2_ARGUMENTS.Input("stats: double")
    .Input("upstream: Tloss")
    .Output("grad: T")
    .SetShapeFn(ShapeFunction(kCrossEntropyOps[5]))
    .Doc(R"(
The gradient of CrossEntropyV2 by its logits. The first arguments are that op's.

share = sum(targets, axis=-1) + 2 * z_loss * logsumexp(capped, axis=-1)
grad = upstream * (share * softmax(capped) - targets) * (1 - (capped / soft_cap)^2)

upstream: The gradient by the loss.
)");

TF_OPS_REGISTER_OP("TfOps>CrossEntropyAndGrad")
    .TF_OPS_CROSS_ENTROPY_V2_ARGUMENTS.Input("upstream: Tloss")
    .Output("loss: Tloss")
    .Output("stats: double")
    .Output("predicted: int64")
    .Output("grad: T")
    .SetShapeFn(ShapeFunction(kCrossEntropyOps[6]))
    .Doc(R"(
CrossEntropyV2 and CrossEntropyGradV2 in one pass, for an upstream gradient that is known ahead.

grad: It takes the logits' memory, if nothing else holds them.
)");

}  // namespace tf_ops
