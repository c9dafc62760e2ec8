// The work of the pooled lookups as plain pointers.
#pragma once

#include <functional>

#include "tf_ops/kernels/core/gradient.h"
#include "tf_ops/kernels/cpu/pool.h"
#include "tf_ops/kernels/gpu/device.h"

namespace tf_ops {

// What a bag's sum is divided by: 1, the number of its ids, or the root of that.
enum class Combiner : int8_t { kSum, kMean, kSqrtN };

// Ids in bags, for a table of `rows` x `width`. On the CPU the ids and splits have been checked.
struct Bags {
  Array ids;
  Array splits;   // Bag b has the ids from splits[b] to splits[b + 1]. If null, all are alike.
  Array weights;  // One for each id, in the type of the arithmetic, or null.
  int64_t size = 0, count = 0;  // Of the ids, and of the bags.
  int64_t rows = 0, width = 0;
  Combiner combiner = Combiner::kSum;
  bool has_padding = false;
  int64_t padding_id = 0;
  bool from_end = false;  // A negative id counts from the table's end.

  // For a bag up to `count`. Whatever the splits hold, it is a position among the ids.
  TF_OPS_INLINE int64_t Begin(int64_t bag) const {
    if (splits.data == nullptr) return count == 0 ? 0 : bag * (size / count);
    return Clamp<int64_t>(splits.Integer(bag), 0, size);
  }

  TF_OPS_INLINE bool IsPadding(int64_t id) const { return has_padding && id == padding_id; }

  // The row of the i-th id. It is -1 for padding, and for an id out of range.
  TF_OPS_INLINE int64_t Row(int64_t i) const {
    const int64_t id = ids.Integer(i), row = from_end && id < 0 ? id + rows : id;
    return IsPadding(id) || row < 0 || row >= rows ? -1 : row;
  }

  // The factor of a bag with this many rows.
  TF_OPS_INLINE double Scale(int64_t members) const {
    if (combiner == Combiner::kSum || members == 0) return 1;
    return combiner == Combiner::kMean ? 1.0 / members : 1 / Sqrt(double(members));
  }
};

// pooled[b] = scale * sum(weights[i] * table[ids[i]]), over the ids of bag b.
struct PoolJob {
  Bags bags;
  Array table, pooled;

  void Run(const cpu::Pool& pool) const;
  void Run(const gpu::Device& device) const;
};

// The gradient by the table, as slices whose rows are distinct and rise.
struct TableGradientJob {
  struct Slices {
    Array rows;    // int64.
    Array values;  // In the type of `upstream`.
  };

  Bags bags;
  Array upstream;
  // Called once, when the number of slices is known. For that a GPU's caller waits for the device.
  std::function<Slices(int64_t count)> allocate;

  void Run(const cpu::Pool& pool) const;
  void Run(const gpu::Device& device) const;
};

// The gradient by the weights: scale * dot(upstream[b], table[ids[i]]).
struct WeightGradientJob {
  Bags bags;
  Array table, upstream;
  Array gradient;  // In the type of the arithmetic.

  void Run(const cpu::Pool& pool) const;
  void Run(const gpu::Device& device) const;
};

}  // namespace tf_ops
