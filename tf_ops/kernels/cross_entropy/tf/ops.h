// What the shape functions and the kernels of the cross-entropy ops share.
#pragma once

#include "tf_ops/kernels/framework/shapes.h"

namespace tf_ops {

// The ops are one computation with different parts left out. They list what they have in one order.
struct CrossEntropyOp {
  enum : int { kLogits, kLabels, kWeights, kSmoothing, kSoftCap, kZLoss };
  enum Output { kLoss, kStats, kPredicted, kGrad };

  const char* name;
  int last_option;  // The last of the inputs above that it takes. Then come stats and upstream.
  bool loss, grad;

  // It returns the loss and TensorFlow's `backprop`, and takes no options.
  constexpr bool stock() const { return last_option == kLabels; }
  constexpr bool takes(int option) const { return option <= last_option; }
  constexpr bool takes_stats() const { return !loss; }
  constexpr bool takes_upstream() const { return grad && !stock(); }
  constexpr int stats() const { return last_option + 1; }
  constexpr int upstream() const { return stats() + takes_stats(); }

  absl::InlinedVector<Output, 4> outputs() const {
    absl::InlinedVector<Output, 4> outputs;
    if (loss) outputs.push_back(kLoss);
    if (loss && !stock()) outputs.push_back(kStats);
    if (loss && takes(kZLoss)) outputs.push_back(kPredicted);
    if (grad) outputs.push_back(kGrad);
    return outputs;
  }
};

inline constexpr CrossEntropyOp kCrossEntropyOps[] = {
    {"TfOps>SoftmaxCrossEntropyWithLogits", CrossEntropyOp::kLabels, true, true},
    {"TfOps>SparseSoftmaxCrossEntropyWithLogits", CrossEntropyOp::kLabels, true, true},
    {"TfOps>CrossEntropy", CrossEntropyOp::kSmoothing, true, false},
    {"TfOps>CrossEntropyGrad", CrossEntropyOp::kSmoothing, false, true},
    {"TfOps>CrossEntropyV2", CrossEntropyOp::kZLoss, true, false},
    {"TfOps>CrossEntropyGradV2", CrossEntropyOp::kZLoss, false, true},
    {"TfOps>CrossEntropyAndGrad", CrossEntropyOp::kZLoss, true, true},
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

  const tensorflow::PartialTensorShape& Of(CrossEntropyOp::Output output) const {
    return output == CrossEntropyOp::kGrad    ? logits
           : output == CrossEntropyOp::kStats ? stats
                                              : loss;
  }
};

absl::StatusOr<CrossEntropyShapes> CheckCrossEntropyShapes(const CrossEntropyOp& op, bool sparse,
                                                           const ShapeOfInput& shape_of);

}  // namespace tf_ops
