#include "tf_ops/kernels/framework/shapes.h"

namespace tf_ops {

using tensorflow::PartialTensorShape;
using tensorflow::shape_inference::InferenceContext;
using tensorflow::shape_inference::ShapeHandle;

PartialTensorShape ToPartialShape(InferenceContext* c, ShapeHandle shape) {
  if (!c->RankKnown(shape)) return {};
  std::vector<int64_t> dims;
  for (int d = 0; d < c->Rank(shape); ++d) dims.push_back(c->Value(c->Dim(shape, d)));
  PartialTensorShape result;
  return PartialTensorShape::BuildPartialTensorShape(dims, &result).ok() ? result
                                                                         : PartialTensorShape();
}

PartialTensorShape HeldShape(InferenceContext* c, int input) {
  const auto* held = c->input_handle_shapes_and_types(input);
  return held == nullptr || held->empty() ? PartialTensorShape()
                                          : ToPartialShape(c, held->front().shape);
}

}  // namespace tf_ops
