#include "tf_ops/kernels/embedding/job.h"
#include "tf_ops/kernels/gpu/source.h"

#ifdef __CUDACC__
#include <cub/device/device_scan.cuh>
#endif

namespace tf_ops::gpu {
namespace {

// One thread for each quad of each bag.
template <typename T>
struct PoolBags {
  PoolJob job;

  TF_OPS_INLINE void operator()(int64_t quad) const {
    const Bags& bags = job.bags;
    const int64_t per_row = CeilDiv(bags.width, kQuad), bag = quad / per_row,
                  column = quad % per_row * kQuad;
    const int lanes = Lanes(column, bags.width);
    QuadSum<T> sum;
    for (int64_t i = bags.Begin(bag), end = bags.Begin(bag + 1); i < end; ++i) {
      const int64_t row = bags.Row(i);
      if (row < 0) continue;
      const T weight = bags.weights.data ? bags.weights.As<T>()[i] : 1;
      sum.Add(Load<T>(job.table + (row * bags.width + column), lanes), weight);
    }
    Store(sum.Total(bags.Scale(sum.count())), job.pooled + (bag * bags.width + column), lanes);
  }
};

// What the gradients need to know of each id.
struct Members {
  int64_t *rows, *bags;  // The row is -1 for an id that does not count.
  double* scales;        // Of the bags.
};

struct ScaleBags {
  Bags bags;
  Members members;

  TF_OPS_INLINE void operator()(int64_t bag) const {
    int64_t count = 0;
    for (int64_t i = bags.Begin(bag); i < bags.Begin(bag + 1) && bags.combiner != Combiner::kSum;
         ++i)
      count += bags.Row(i) >= 0;
    members.scales[bag] = bags.Scale(count);
  }
};

struct FindBags {
  Bags bags;
  Members members;

  TF_OPS_INLINE void operator()(int64_t i) const {
    int64_t bag = 0;  // The first that ends after i.
    for (int64_t high = bags.count; bag < high;) {
      const int64_t middle = (bag + high) / 2;
      if (bags.Begin(middle + 1) <= i) {
        bag = middle + 1;
      } else {
        high = middle;
      }
    }
    members.bags[i] = bag;
    members.rows[i] = bag < bags.count && bags.Begin(bag) <= i ? bags.Row(i) : -1;
  }
};

Members FindMembers(const Bags& bags, const Device& device) {
  const Members members = {Allocate<int64_t>(device, bags.size),
                           Allocate<int64_t>(device, bags.size),
                           Allocate<double>(device, bags.count)};
  ForEach(device, bags.count, ScaleBags{bags, members});
  ForEach(device, bags.size, FindBags{bags, members});
  return members;
}

struct MarkRows {
  Source sorted;
  int64_t* marks;

  TF_OPS_INLINE void operator()(int64_t key) const {
    marks[key] = sorted.BeginsRow(key) && sorted.row(key) < sorted.rows;
  }
};

// Replaces each number with the sum up to and with it.
void Accumulate(int64_t* numbers, int64_t count, const Device& device) {
#ifdef __CUDACC__
  const auto stream = static_cast<cudaStream_t>(device.stream);
  size_t bytes = 0;
  Check(cub::DeviceScan::InclusiveSum(nullptr, bytes, numbers, numbers, count, stream));
  Check(cub::DeviceScan::InclusiveSum(device.allocate(bytes), bytes, numbers, numbers, count,
                                      stream));
#else
  SimulateLibrary(Work::kScan, [=] {
    for (int64_t i = 1; i < count; ++i) numbers[i] += numbers[i - 1];
  });
#endif
}

// A row's keys are cut at every multiple of kPiece. The pieces after its first are summed side by
// side, and then added to that.
template <typename T>
struct Pieces {
  Bags bags;
  Members members;
  Source sorted;
  Array upstream, later_pieces;
  const int64_t* ranks;  // For each key, how many distinct rows there are up to and with it.
  TableGradientJob::Slices slices;

  TF_OPS_INLINE int64_t per_row() const { return CeilDiv(bags.width, kQuad); }
  TF_OPS_INLINE bool InRow(int64_t key, int64_t first) const {
    return key < sorted.count && sorted.row(key) == sorted.row(first);
  }

  TF_OPS_INLINE Quad<T> SumPiece(int64_t first, int64_t column) const {
    QuadSum<T> sum;
    for (int64_t key = first; key / kPiece == first / kPiece && InRow(key, first); ++key) {
      const int64_t i = sorted.slice(key), bag = members.bags[i];
      const T factor = T(members.scales[bag]) * (bags.weights.data ? bags.weights.As<T>()[i] : 1);
      sum.Add(Load<T>(upstream + (bag * bags.width + column), Lanes(column, bags.width)), factor);
    }
    return sum.Total();
  }
};

template <typename T>
struct SumLaterPieces : Pieces<T> {
  TF_OPS_INLINE void operator()(int64_t quad) const {
    const int64_t piece = quad / this->per_row(), column = quad % this->per_row() * kQuad;
    const int64_t key = piece * kPiece, width = this->bags.width;
    if (this->sorted.BeginsRow(key) || this->sorted.row(key) == this->sorted.rows) return;
    Store(this->SumPiece(key, column), this->later_pieces + (piece * width + column),
          Lanes(column, width));
  }
};

template <typename T>
struct WriteSlices : Pieces<T> {
  TF_OPS_INLINE void operator()(int64_t quad) const {
    const int64_t per_row = Max<int64_t>(this->per_row(), 1), key = quad / per_row;
    const int64_t column = quad % per_row * kQuad, width = this->bags.width;
    if (!this->sorted.BeginsRow(key) || this->sorted.row(key) == this->sorted.rows) return;
    const int64_t slice = this->ranks[key] - 1;
    const int lanes = Lanes(column, width);
    if (column == 0) this->slices.rows.template As<int64_t>()[slice] = this->sorted.row(key);
    QuadSum<T> sum;
    sum.Add(this->SumPiece(key, column));
    for (int64_t piece = key / kPiece + 1; this->InRow(piece * kPiece, key); ++piece) {
      sum.Add(Load<T>(this->later_pieces + (piece * width + column), lanes));
    }
    Store(sum.Total(), this->slices.values + (slice * width + column), lanes);
  }
};

template <typename T>
void SumByRow(const TableGradientJob& job, const Device& device) {
  const Bags& bags = job.bags;
  if (bags.size == 0 || bags.rows == 0) return void(job.allocate(0));
  const Members members = FindMembers(bags, device);
  const Gradient ids = {Gradient::kSparse, {}, bags.rows, 1, {members.rows, Type::kInt64},
                        bags.size};
  const Source sorted = MakeSource(ids, Repeats::kInOrder, AbsentRows::kSkip, device);
  int64_t* ranks = Allocate<int64_t>(device, bags.size);
  ForEach(device, bags.size, MarkRows{sorted, ranks});
  Accumulate(ranks, bags.size, device);
  const int64_t pieces = CeilDiv(bags.size, kPiece), per_row = CeilDiv(bags.width, kQuad);
  const Array later_pieces = {Allocate<T>(device, pieces * bags.width), kTypeOf<T>};
  const auto slices = job.allocate(Fetch(ranks + bags.size - 1, device));
  const Pieces<T> all = {bags, members, sorted, job.upstream, later_pieces, ranks, slices};
  ForEach(device, pieces * per_row, SumLaterPieces<T>{all});
  ForEach(device, bags.size * Max<int64_t>(per_row, 1), WriteSlices<T>{all});
}

template <typename T>
struct DotRows {
  WeightGradientJob job;
  Members members;

  TF_OPS_INLINE void operator()(int64_t i) const {
    const int64_t row = members.rows[i], bag = members.bags[i], width = job.bags.width;
    T sum = 0;
    for (int64_t column = 0; column < width && row >= 0; column += kQuad) {
      const Quad<T> a = Load<T>(job.table + (row * width + column), Lanes(column, width));
      const Quad<T> b = Load<T>(job.upstream + (bag * width + column), Lanes(column, width));
      for (int lane = 0; lane < kQuad; ++lane) sum += a.lane[lane] * b.lane[lane];
    }
    job.gradient.As<T>()[i] = row < 0 ? 0 : T(members.scales[bag]) * sum;
  }
};

}  // namespace
}  // namespace tf_ops::gpu

void tf_ops::PoolJob::Run(const gpu::Device& device) const {
  const int64_t quads = bags.count * gpu::CeilDiv(bags.width, gpu::kQuad);
  if (table.type == Type::kFloat64)
    return gpu::ForEach(device, quads, gpu::PoolBags<double>{*this});
  gpu::ForEach(device, quads, gpu::PoolBags<float>{*this});
}

void tf_ops::TableGradientJob::Run(const gpu::Device& device) const {
  upstream.type == Type::kFloat64 ? gpu::SumByRow<double>(*this, device)
                                  : gpu::SumByRow<float>(*this, device);
}

void tf_ops::WeightGradientJob::Run(const gpu::Device& device) const {
  const gpu::Members members = gpu::FindMembers(bags, device);
  if (table.type == Type::kFloat64)
    return gpu::ForEach(device, bags.size, gpu::DotRows<double>{*this, members});
  gpu::ForEach(device, bags.size, gpu::DotRows<float>{*this, members});
}
