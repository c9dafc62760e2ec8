// Lets an update know that its slices come straight from a lookup's gradient, and so need no
// sorting. A GPU could find that out only by waiting.
#pragma once

#include "tensorflow/core/framework/tensor.h"

namespace tf_ops {

// The same memory, as a tensor that no op may write to. `rows` are int64, distinct and in order.
tensorflow::Tensor MarkAsRising(const tensorflow::Tensor& rows);

// Whether it begins where such a tensor does.
bool IsMarkedAsRising(const tensorflow::Tensor& rows);

}  // namespace tf_ops
