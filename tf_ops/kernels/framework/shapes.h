// Lets one check of shapes serve an op's shape function, its OpKernel and its XLA kernel.
#pragma once

#include <functional>

#include "absl/status/statusor.h"
#include "tensorflow/core/framework/op_def_builder.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/framework/tensor_shape.h"

namespace tf_ops {

// The shape of an input, or of the variable that it refers to.
using ShapeOfInput = std::function<tensorflow::PartialTensorShape(int)>;

tensorflow::PartialTensorShape ToPartialShape(tensorflow::shape_inference::InferenceContext* c,
                                              tensorflow::shape_inference::ShapeHandle shape);

// The shape of the variable that a resource input refers to.
tensorflow::PartialTensorShape HeldShape(tensorflow::shape_inference::InferenceContext* c,
                                         int input);

}  // namespace tf_ops
