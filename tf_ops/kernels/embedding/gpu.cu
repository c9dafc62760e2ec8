#include "tf_ops/kernels/embedding/job.h"
#include "tf_ops/kernels/gpu/sort.h"

#ifdef __CUDACC__
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_scan.cuh>
#endif

namespace tf_ops::gpu {
namespace {

// For SumRuns: the ids of each bag.
struct BagRuns {
  Bags bags;

  TF_OPS_INLINE int64_t terms() const { return bags.size; }
  TF_OPS_INLINE int64_t longest() const { return bags.splits.data ? bags.size : bags.Begin(1); }
  TF_OPS_INLINE int64_t count() const { return bags.count; }
  TF_OPS_INLINE Span At(int64_t bag) const { return {bag, bags.Begin(bag), bags.Begin(bag + 1)}; }

  TF_OPS_INLINE Span Around(int64_t i) const {
    if (bags.splits.data == nullptr) return At(i / longest());
    const int64_t bag = Bisect(0, bags.count, [&](int64_t b) { return bags.Begin(b + 1) > i; });
    return bag < bags.count && bags.Begin(bag) <= i ? At(bag) : Span();
  }
};

template <typename T>
TF_OPS_INLINE T WeightOf(const Bags& bags, int64_t i) {
  return bags.weights.data ? bags.weights.As<T>()[i] : 1;
}

// For SumRuns: each id's row of the table.
template <typename Stored>
struct TableRows {
  using T = Wide<typename Stored::Element>;
  using Sum = RunSum<T, Stored::kLanes>;
  PoolJob job;
  int64_t columns;

  TF_OPS_INLINE Sum Read(int64_t i, int64_t column) const {
    // Without branches, the loads of several ids can be under way at once.
    const int64_t row = job.bags.Row(i);
    const T weight = WeightOf<T>(job.bags, i);
    Stored values = {};
    if (row >= 0) values = job.table.As<Stored>()[row * columns + column];
    return {values.template As<T>() * (row < 0 ? 0 : weight), row >= 0};
  }

  TF_OPS_INLINE void Write(Span bag, int64_t column, const Sum& total) const {
    const auto pooled = total.sum * T(job.bags.Scale(total.count));
    job.pooled.As<Stored>()[bag.id * columns + column] =
        pooled.template As<typename Stored::Element>();
  }
};

// For SumRuns: it counts the ids of each bag, for its scale.
struct Members {
  static constexpr int64_t columns = 1;
  using Sum = RunSum<int64_t, 1>;
  Bags bags;
  double* scales;

  TF_OPS_INLINE Sum Read(int64_t i, int64_t) const { return {{}, bags.Row(i) >= 0}; }
  TF_OPS_INLINE void Write(Span bag, int64_t, const Sum& total) const {
    scales[bag.id] = bags.Scale(total.count);
  }
};

struct Scales {
  const double* of_bags = nullptr;  // Null where all are 1.

  static Scales Of(const Bags& bags, const Device& device) {
    if (bags.combiner == Combiner::kSum) return {};
    double* const scales = Allocate<double>(device, bags.count);
    SumRuns(BagRuns{bags}, Members{bags, scales}, device);
    return {scales};
  }

  TF_OPS_INLINE double operator[](int64_t bag) const { return of_bags ? of_bags[bag] : 1; }
};

// For SortByRow. It also notes each id's bag.
struct RowOfId {
  Bags bags;
  int64_t* owners;

  TF_OPS_INLINE int64_t operator()(int64_t i) const {
    owners[i] = BagRuns{bags}.Around(i).id;
    return owners[i] < 0 ? -1 : bags.Row(i);
  }
};

struct BeginsSlice {
  Source sorted;

  TF_OPS_INLINE int64_t operator()(int64_t key) const {
    return sorted.BeginsRow(key) && sorted.row(key) < sorted.rows;
  }
};

// For each key, how many distinct rows there are up to and with it.
const int64_t* RankKeys(const Source& sorted, const Device& device) {
  int64_t* const ranks = Allocate<int64_t>(device, sorted.count);
  const BeginsSlice begins = {sorted};
#ifdef __CUDACC__
  const auto stream = static_cast<cudaStream_t>(device.stream);
  const auto marks = thrust::make_transform_iterator(thrust::counting_iterator<int64_t>(0), begins);
  size_t bytes = 0;
  Check(cub::DeviceScan::InclusiveSum(nullptr, bytes, marks, ranks, sorted.count, stream));
  Check(cub::DeviceScan::InclusiveSum(device.allocate(bytes), bytes, marks, ranks, sorted.count,
                                      stream));
#else
  SimulateLibrary(Work::kScan, [=] {
    for (int64_t key = 0, rank = 0; key < begins.sorted.count; ++key)
      ranks[key] = rank += begins(key);
  });
#endif
  return ranks;
}

// For SumRuns: the upstream gradient of each key's bag.
template <typename Stored>
struct UpstreamRows {
  using T = Wide<typename Stored::Element>;
  using Sum = RunSum<T, Stored::kLanes>;
  Bags bags;
  Scales scales;
  Source sorted;
  const int64_t *owners, *ranks;
  const Stored* upstream;
  TableGradientJob::Slices slices;
  int64_t columns;  // Rows without width have one, since they still need their indices.

  TF_OPS_INLINE Sum Read(int64_t key, int64_t column) const {
    const int64_t i = sorted.slice(key), bag = owners[i];
    Stored values = {};
    if (bags.width > 0) values = upstream[bag * columns + column];
    return {values.template As<T>() * (T(scales[bag]) * WeightOf<T>(bags, i))};
  }

  TF_OPS_INLINE void Write(Span row, int64_t column, const Sum& total) const {
    const int64_t slice = ranks[row.begin] - 1;
    if (column == 0) slices.rows.As<int64_t>()[slice] = sorted.row(row.begin);
    if (bags.width == 0) return;
    slices.values.As<Stored>()[slice * columns + column] =
        total.sum.template As<typename Stored::Element>();
  }
};

// A team for each id.
template <typename Stored>
struct DotRows {
  using T = Wide<typename Stored::Element>;
  WeightGradientJob job;
  Scales scales;
  int64_t columns;

  TF_OPS_INLINE void operator()(int64_t i, Team team) const {
    const int64_t bag = BagRuns{job.bags}.Around(i).id, row = bag < 0 ? -1 : job.bags.Row(i);
    const Totals dot = team.Reduce([&](int lane) {
      T sum = 0;
      for (int64_t column = lane; column < columns && row >= 0; column += team.size) {
        const Stored a = job.table.As<Stored>()[row * columns + column];
        const Stored b = job.upstream.As<Stored>()[bag * columns + column];
        for (int k = 0; k < Stored::kLanes; ++k) sum += T(a.lane[k]) * T(b.lane[k]);
      }
      return Totals{sum};
    });
    team.Once([&] { job.gradient.As<T>()[i] = row < 0 ? 0 : scales[bag] * dot.first; });
  }
};

}  // namespace
}  // namespace tf_ops::gpu

void tf_ops::PoolJob::Run(const gpu::Device& device) const {
  using namespace gpu;
  WithPackType({table, pooled}, bags.width, [&](auto pack) {
    SumRuns(BagRuns{bags}, TableRows<decltype(pack)>{*this, bags.width / pack.kLanes}, device);
  });
}

void tf_ops::TableGradientJob::Run(const gpu::Device& device) const {
  using namespace gpu;
  if (bags.size == 0 || bags.rows == 0) return void(allocate(0));
  int64_t* const owners = Allocate<int64_t>(device, bags.size);
  const Source ids = {{}, nullptr, bags.rows, 1, bags.size};
  const Source sorted = SortByRow(ids, RowOfId{bags, owners}, device);
  const int64_t* const ranks = RankKeys(sorted, device);
  const Scales scales = Scales::Of(bags, device);
  const Slices slices = allocate(Fetch(ranks + bags.size - 1, device));
  WithPackType({upstream, slices.values}, bags.width, [&](auto pack) {
    using Stored = decltype(pack);
    const int64_t columns = Max<int64_t>(bags.width / pack.kLanes, 1);
    const UpstreamRows<Stored> terms = {
        bags, scales, sorted, owners, ranks, upstream.As<Stored>(), slices, columns};
    SumRuns(RowRuns{sorted}, terms, device);
  });
}

void tf_ops::WeightGradientJob::Run(const gpu::Device& device) const {
  using namespace gpu;
  const Scales scales = Scales::Of(bags, device);
  WithPackType({table, upstream}, bags.width, [&](auto pack) {
    const int64_t columns = bags.width / pack.kLanes;
    // Four packs for each thread, since every one of them looks for the id's bag.
    const Team team = Team::InWarp(columns / 4);
    ForEachTeam(device, bags.size, team, DotRows<decltype(pack)>{*this, scales, columns});
  });
}
