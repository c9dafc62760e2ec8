// The work of ProductCrossEntropy as plain pointers. The op's definition says what it computes.
#pragma once

#include "tf_ops/kernels/core/array.h"
#include "tf_ops/kernels/cpu/pool.h"

namespace tf_ops {

// Arrays with null data are not in use. All floats have one type, float32 or float64.
struct ProductJob {
  int64_t rows = 0, columns = 0, width = 0;  // The queries, the candidates, and their length.
  Array queries, candidates, bias, positives, positive_bias, slack, upstream;
  const int64_t* query_keys = nullptr;
  int64_t keys_per_query = 0;
  const int64_t* candidate_keys = nullptr;  // By default each one's position.

  // These are written. The gradients need `upstream`, `loss` and `by_positive`.
  Array loss, by_positive, by_queries, by_candidates, by_bias;
  int64_t* ranks = nullptr;

  // There is at least one row, and there are fewer than 2^31 columns and keys.
  void Run(const cpu::Pool& pool) const;
};

}  // namespace tf_ops
