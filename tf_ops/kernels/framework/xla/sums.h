// Sums that stay accurate over millions of elements.
#pragma once

#include <vector>

#include "absl/strings/match.h"
#include "tensorflow/c/c_api.h"
#include "tf_ops/kernels/framework/xla/arrays.h"

namespace tf_ops::lowering {
namespace sums {

constexpr int64_t kBlock = 1024;

// On the CPU, the XLA of TensorFlow 2.21 adds float32 in sequence, and is off by 0.2% over a
// 3072 x 768 matrix of equal values. The other versions are accurate, and slower with blocks.
inline bool Drifts(const xla::Shape& shape, int64_t length) {
  return shape.element_type() == xla::F32 && length > kBlock &&
         absl::StartsWith(TF_Version(), "2.21.");
}

inline xla::XlaOp Plain(xla::XlaOp x, absl::Span<const int64_t> axes) {
  const xla::PrimitiveType type = ShapeOf(x).element_type();
  return xla::Reduce(x, xla::Zero(x.builder(), type),
                     xla::CreateScalarAddComputation(type, x.builder()), axes);
}

// Sums each block in float32, and the blocks in float64.
inline xla::XlaOp ByBlocks(xla::XlaOp x, int64_t axis) {
  const auto wide = [](xla::XlaOp op) { return xla::ConvertElementType(op, xla::F64); };
  const xla::Shape shape = ShapeOf(x);
  if (!shape.is_static()) return Plain(wide(x), {axis});
  std::vector<int64_t> dims(shape.dimensions().begin(), shape.dimensions().end());
  const int64_t length = dims[axis], cut = length - length % kBlock;
  dims[axis] /= kBlock;
  dims.insert(dims.begin() + axis + 1, kBlock);
  const xla::XlaOp blocks = xla::Reshape(xla::SliceInDim(x, 0, cut, 1, axis), dims);
  const xla::XlaOp rest = xla::SliceInDim(x, cut, length, 1, axis);
  return Plain(wide(Plain(blocks, {axis + 1})), {axis}) + wide(Plain(rest, {axis}));
}

}  // namespace sums

inline xla::XlaOp Sum(xla::XlaOp x, int64_t axis) {
  const xla::Shape shape = ShapeOf(x);
  const bool has_axis = axis < static_cast<int64_t>(shape.dimensions().size());  // See ShapeOf.
  if (!has_axis || !sums::Drifts(shape, shape.dimensions(axis))) return sums::Plain(x, {axis});
  return xla::ConvertElementType(sums::ByBlocks(x, axis), xla::F32);
}

// The sum of all elements, as float64.
inline xla::XlaOp Total(xla::XlaOp x) {
  const xla::Shape shape = ShapeOf(x);
  const int64_t count = xla::ShapeUtil::ElementsIn(shape);
  if (sums::Drifts(shape, count)) return sums::ByBlocks(xla::Reshape(Static(x, 0), {count}), 0);
  const xla::PrimitiveType type = shape.element_type();
  const xla::XlaOp sum = xla::ReduceAll(x, xla::Zero(x.builder(), type),
                                        xla::CreateScalarAddComputation(type, x.builder()));
  return xla::ConvertElementType(sum, xla::F64);
}

}  // namespace tf_ops::lowering
