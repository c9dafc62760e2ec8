// What the shape functions and the kernels of the cross-entropy ops share.
#pragma once

#include "tf_ops/kernels/framework/shapes.h"

namespace tf_ops {

// The four ops are one computation with different parts left out.
struct CrossEntropyOp {
  const char* name;
  bool stock;  // Returns the loss and TensorFlow's `backprop`, and takes no options.
  bool backward;

  enum : int { kLogits, kLabels, kWeights, kSmoothing, kStats, kUpstream };
};

inline constexpr CrossEntropyOp kCrossEntropyOps[] = {
    {"TfOps>SoftmaxCrossEntropyWithLogits", true, false},
    {"TfOps>SparseSoftmaxCrossEntropyWithLogits", true, false},
    {"TfOps>CrossEntropy", false, false},
    {"TfOps>CrossEntropyGrad", false, true},
};

inline const CrossEntropyOp& FindCrossEntropyOp(absl::string_view name) {
  return *std::find_if(std::begin(kCrossEntropyOps), std::end(kCrossEntropyOps) - 1,
                       [name](const CrossEntropyOp& op) { return op.name == name; });
}

absl::Status CheckCrossEntropyAttrs(const tensorflow::DataTypeVector& inputs,
                                    const std::vector<int64_t>& ignore_index);

struct CrossEntropyShapes {
  tensorflow::PartialTensorShape logits;  // After the broadcasting of the stock dense op.
  tensorflow::PartialTensorShape loss;
  tensorflow::PartialTensorShape stats;
};

absl::StatusOr<CrossEntropyShapes> CheckCrossEntropyShapes(const CrossEntropyOp& op, bool sparse,
                                                           const ShapeOfInput& shape_of);

}  // namespace tf_ops
