// Writes the rows that have new ids, in a table and in an optimizer's slots.
#pragma once

#include "tf_ops/kernels/cpu/pool.h"
#include "tf_ops/kernels/id_map/layout.h"

namespace tf_ops::id_map {

constexpr int64_t kSamples = 1024;

// Rows of floats.
struct Matrix {
  char* data;
  int64_t width, element_bytes;

  int64_t row_bytes() const { return width * element_bytes; }
};

// The vector of ids[i] goes to the row rows[i], or to row i if `rows` is null. `samples` has
// kSamples such rows. The vector depends on nothing else, so all replicas agree on it, and a run
// that resumes gets the same.
void WriteFirstVectors(Span<const int64_t> ids, const char* samples, const int64_t* rows, Matrix to,
                       const cpu::Pool& pool);

// `value` is one element.
void FillRows(Span<const int64_t> rows, const char* value, Matrix to, const cpu::Pool& pool);

}  // namespace tf_ops::id_map
