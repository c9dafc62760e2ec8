// The innermost loops of the pooled lookups.
#pragma once

#include "tf_ops/kernels/core/array.h"
#include "tf_ops/kernels/cpu/isa.h"

namespace tf_ops::cpu {

// Sums of rows of a matrix. The lookup sums the table's by bag, and its gradient the bags' by id.
template <typename T>
struct RowSums {
  Array matrix;
  int64_t width;
  const int64_t* rows;  // Those to add, for one sum after another.
  const T* weights;     // One for each of those, or null.
  const int64_t* ends;  // Where each sum's rows end.
  const T* scales;      // One for each sum, or null.
  int64_t count;        // Of the sums.
  Array sums;           // In the type of the matrix.
};

template <typename T>
struct EmbeddingLoops {
  void (*sum_rows)(const RowSums<T>&);
  T (*dot)(Array a, Array b, int64_t size);  // Both have one type.

  template <Isa>
  static EmbeddingLoops Make();
};

}  // namespace tf_ops::cpu
