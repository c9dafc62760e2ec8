// What the shape functions and the kernels of the pooled lookups share.
#pragma once

#include "tf_ops/kernels/embedding/job.h"
#include "tf_ops/kernels/framework/shapes.h"

namespace tf_ops {

// The five ops have their inputs in the same places. The gradient by the table has `upstream` in
// the table's place, and the table's number of rows last.
struct EmbeddingOp {
  enum Result { kPooled, kByTable, kByWeights };
  enum Input : int { kTable, kIds, kSplits, kWeights, kLast };

  const char* name;
  Result result;
  bool resource;

  int upstream() const { return result == kByTable ? kTable : kLast; }
};

inline constexpr EmbeddingOp kEmbeddingOps[] = {
    {"TfOps>EmbeddingBag", EmbeddingOp::kPooled, false},
    {"TfOps>ResourceEmbeddingBag", EmbeddingOp::kPooled, true},
    {"TfOps>EmbeddingBagGrad", EmbeddingOp::kByTable, false},
    {"TfOps>EmbeddingBagWeightsGrad", EmbeddingOp::kByWeights, false},
    {"TfOps>ResourceEmbeddingBagWeightsGrad", EmbeddingOp::kByWeights, true},
};

inline const EmbeddingOp& FindEmbeddingOp(absl::string_view name) {
  return *std::find_if(std::begin(kEmbeddingOps), std::end(kEmbeddingOps) - 1,
                       [name](const EmbeddingOp& op) { return op.name == name; });
}

struct EmbeddingAttrs {
  Bags bags;  // Only its options are set.
  tensorflow::DataType dtype;
  bool ragged, weighted;

  static absl::StatusOr<EmbeddingAttrs> Read(const tensorflow::AttrSlice& attrs);
};

struct EmbeddingShapes {
  tensorflow::PartialTensorShape bags, row;
};

absl::StatusOr<EmbeddingShapes> CheckEmbeddingShapes(const EmbeddingOp& op,
                                                     const EmbeddingAttrs& attrs,
                                                     const ShapeOfInput& shape_of);

}  // namespace tf_ops
