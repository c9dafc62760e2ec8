// Conversion between the types that arrays are stored in and those of the arithmetic.
#pragma once

#include "tf_ops/kernels/core/array.h"
#include "tf_ops/kernels/cpu/isa.h"

namespace tf_ops::cpu {

// Moves tiles between their storage type and T, the type of the arithmetic.
template <typename T>
struct Codec {
  void (*load)(Array from, int64_t size, T* to);
  void (*add)(Array from, int64_t size, T* to);
  void (*store)(const T* from, int64_t size, Array to);

  template <Isa>
  static Codec Make();
};

}  // namespace tf_ops::cpu
