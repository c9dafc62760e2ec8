#pragma once

#include <cstdint>

namespace tf_ops::cpu {

// Consecutive elements of a variable, and their gradient.
template <typename T>
struct Run {
  int64_t offset;
  int64_t size;
  const T* grad;  // Null for rows that the gradient does not name.
};

}  // namespace tf_ops::cpu
