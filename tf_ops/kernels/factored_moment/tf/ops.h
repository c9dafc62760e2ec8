// What the shape function and the kernels of ResourceFactorMoment share.
#pragma once

#include "tf_ops/kernels/framework/shapes.h"

namespace tf_ops {

inline constexpr char kFactorMoment[] = "TfOps>ResourceFactorMoment";

struct FactorInputs {
  enum : int { kRow, kColumn, kMoment, kGrad, kScalars, kIndices };  // The last may be absent.
  static constexpr int kNumScalars = 4;
};

// Of the row, the column and the moment.
std::vector<tensorflow::DataType> FactorDtypes(const tensorflow::NodeDef& node);

absl::Status CheckFactorShapes(int num_inputs, const ShapeOfInput& shape_of);

}  // namespace tf_ops
