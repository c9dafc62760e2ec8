// Short forms of XLA's operations on whole arrays.
#pragma once

#include <vector>

#include "xla/hlo/builder/lib/arithmetic.h"
#include "xla/hlo/builder/lib/constants.h"
#include "xla/hlo/builder/xla_builder.h"
#include "xla/shape_util.h"

namespace tf_ops::lowering {

// If the expression has no shape, the builder holds the error and reports it later.
inline xla::Shape ShapeOf(xla::XlaOp op) {
  return op.builder()->GetShape(op).value_or(xla::ShapeUtil::MakeScalarShape(xla::F32));
}

inline xla::XlaOp Element(xla::XlaOp vector, int64_t i) {
  return xla::Reshape(xla::SliceInDim(vector, i, i + 1, 1, 0), {});
}

// Of a vector: the sum up to and with each element.
inline xla::XlaOp RunningSum(xla::XlaOp x) {
  const xla::Shape shape = ShapeOf(x);
  const int64_t count = xla::ShapeUtil::ElementsIn(shape);
  return xla::ReduceWindowWithGeneralPadding(
      x, xla::Zero(x.builder(), shape.element_type()),
      xla::CreateScalarAddComputation(shape.element_type(), x.builder()), {count}, {1}, {}, {},
      {{count - 1, 0}});
}

// Pads each axis whose size depends on the data to its bound.
inline xla::XlaOp Static(xla::XlaOp x, int64_t filler) {
  const xla::Shape shape = ShapeOf(x);
  const xla::Shape positions = xla::ShapeUtil::MakeShape(xla::S32, shape.dimensions());
  xla::XlaOp whole = x, real;
  for (size_t d = 0; d < shape.dimensions().size(); ++d) {
    if (!shape.is_dynamic_dimension(d)) continue;
    whole = xla::RemoveDynamicDimension(whole, d);
    const xla::XlaOp inside =
        xla::Lt(xla::Iota(x.builder(), positions, d), xla::GetDimensionSize(x, d));
    real = real.valid() ? real & inside : inside;
  }
  return real.valid() ? xla::Select(real, whole, xla::ScalarLike(whole, filler)) : x;
}

// Repeats x along a new `axis`, to the shape `dims`.
inline xla::XlaOp Expand(xla::XlaOp x, int axis, absl::Span<const int64_t> dims) {
  std::vector<int64_t> kept;
  for (int d = 0; d < static_cast<int>(dims.size()); ++d) {
    if (d != axis) kept.push_back(d);
  }
  return xla::BroadcastInDim(x, dims, kept);
}

}  // namespace tf_ops::lowering
