// The innermost loop of SquaredNorms.
#pragma once

#include "tf_ops/kernels/cpu/isa.h"
#include "tf_ops/kernels/cpu/run.h"

namespace tf_ops::cpu {

template <typename T>
struct NormLoops {
  double (*sum_squares)(const Run<T>* runs, int count, T scale);

  template <Isa>
  static NormLoops Make();
};

}  // namespace tf_ops::cpu
