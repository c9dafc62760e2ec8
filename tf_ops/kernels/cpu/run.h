#pragma once

#include <cstdint>

#include "tf_ops/kernels/core/arithmetic.h"

namespace tf_ops::cpu {

// Consecutive elements of a variable, and their gradient.
template <typename T>
struct Run {
  int64_t offset;
  int64_t size;
  const T* grad;  // Null for rows that the gradient does not name.
};

// Calls body(row, part) for each row's part of a run.
template <typename T, typename Body>
TF_OPS_INLINE void ForEachRow(Run<T> run, int64_t width, Body body) {
  for (int64_t row = run.offset / width, start = 0; start < run.size; ++row) {
    const int64_t end = Min(run.size, (row + 1) * width - run.offset);
    body(row, Run<T>{run.offset + start, end - start, run.grad ? run.grad + start : nullptr});
    start = end;
  }
}

}  // namespace tf_ops::cpu
