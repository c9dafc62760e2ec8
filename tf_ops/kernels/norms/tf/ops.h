// What the shape function and the kernels of SquaredNorms share.
#pragma once

#include <vector>

#include "tf_ops/kernels/framework/shapes.h"

namespace tf_ops {

inline constexpr char kSquaredNorms[] = "TfOps>SquaredNorms";

// Checks the inputs, and returns for each gradient the input that holds its indices, or -1.
absl::StatusOr<std::vector<int>> FindIndices(const std::vector<int64_t>& rows, int num_grads,
                                             int num_inputs, const ShapeOfInput& shape_of);

}  // namespace tf_ops
