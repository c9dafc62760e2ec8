// Sparse gradients under XLA. A compiled computation cannot raise, so a slice whose index is out
// of range is dropped.
#pragma once

#include "xla/hlo/builder/xla_builder.h"

namespace tf_ops::lowering {

struct Slices {
  xla::XlaOp indices;  // A vector.
  xla::XlaOp values;   // One row per index.
};

// The same sum with no index twice. Shapes are static, so the slices left over get index -1.
Slices SumRepeats(const Slices& slices);

// A table of that many rows with the sum of each row's slices, accurate for any number of them.
xla::XlaOp SumByRow(const Slices& slices, int64_t rows);

// The same for indices that never fall and are not negative, which spares a sort.
xla::XlaOp SumSortedByRow(const Slices& slices, int64_t rows);

// With zeros for the slices whose index is outside [0, rows).
xla::XlaOp ValuesInRange(const Slices& slices, int64_t rows);

xla::XlaOp GatherRows(xla::XlaOp table, xla::XlaOp indices);
xla::XlaOp AddRows(xla::XlaOp table, const Slices& slices);
xla::XlaOp ReplaceRows(xla::XlaOp table, const Slices& slices);

// A predicate of shape `dims` that is true in the rows that `indices` names.
xla::XlaOp NamedRows(xla::XlaOp indices, absl::Span<const int64_t> dims);

}  // namespace tf_ops::lowering
