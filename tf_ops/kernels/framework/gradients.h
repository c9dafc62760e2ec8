// From gradient tensors to the loops' Gradient.
#pragma once

#include <functional>
#include <string>

#include "tensorflow/core/framework/tensor.h"
#include "tf_ops/kernels/cpu/sorted_slices.h"
#include "tf_ops/kernels/framework/device.h"
#include "tf_ops/kernels/framework/errors.h"
#include "tf_ops/kernels/framework/rising_rows.h"

namespace tf_ops {

// The elements in each of a tensor's rows. A scalar counts as one row.
inline int64_t RowWidth(const tensorflow::Tensor& tensor) {
  return tensor.NumElements() / (tensor.dims() == 0 ? 1 : std::max<int64_t>(tensor.dim_size(0), 1));
}

// For a variable of `rows` x `width` elements. Without values the gradient is zero, and
// without indices it is dense.
inline Gradient ToGradient(const Device& device, int64_t rows, int64_t width,
                           const tensorflow::Tensor* values, const tensorflow::Tensor* indices) {
  Gradient grad;
  grad.rows = rows;
  grad.width = width;
  if (values == nullptr) return grad;
  grad.values = ToArray(*values);
  grad.kind = indices == nullptr ? Gradient::kDense : Gradient::kSparse;
  if (indices != nullptr) {
    grad.indices = ToArray(*indices);
    grad.count = indices->NumElements();
    grad.rising = device.is_gpu() && IsMarkedAsRising(*indices);
  }
  return grad;
}

// Such as "[2, 0]", for the element `flat` of a tensor.
inline std::string Position(const tensorflow::TensorShape& shape, int64_t flat) {
  std::string position;
  for (int d = shape.dims() - 1; d >= 0; flat /= shape.dim_size(d--)) {
    position = absl::StrCat(d == 0 ? "[" : ", ", flat % shape.dim_size(d), position);
  }
  return position.empty() ? position : position + "]";
}

// The indices must be in host memory. `describe_var` is called only for an error.
inline absl::Status CheckIndices(const tensorflow::Tensor& indices, const std::string& name,
                                 int64_t rows, const std::function<std::string()>& describe_var) {
  const Array array = ToArray(indices);
  const int64_t bad = cpu::FindBadIndex(array, indices.NumElements(), rows);
  if (bad < 0) return absl::OkStatus();
  return Invalid(name, Position(indices.shape(), bad), " = ", array.Integer(bad),
                 " is outside [0, ", rows, "), the rows of ", describe_var(), ".");
}

}  // namespace tf_ops
