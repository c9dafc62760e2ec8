#include "tf_ops/kernels/embedding/simd.h"

#include "tf_ops/kernels/core/long_sums.h"
#include "tf_ops/kernels/cpu/simd/formats.h"

namespace tf_ops::cpu::TF_OPS_ISA {

// Of some columns, which are held in kVectors registers. The last has `last_lanes`.
template <int kVectors, typename T, typename Format, typename Stored>
TF_OPS_INLINE void SumColumns(const RowSums<T>& given, Format format, const Stored* matrix,
                              Stored* sums, int last_lanes) {
  using V = Vec<T>;
  constexpr int kAhead = 24;  // In rows.
  constexpr int kLine = 64 / sizeof(Stored), kColumns = kVectors * V::kLanes;
  const RowSums<T> job = given;
  const int64_t size = job.ends[job.count - 1];
  const auto lanes = [&](int v) { return v + 1 < kVectors ? V::kLanes : last_lanes; };
  const auto prefetch = [&](int64_t i) TF_OPS_BODY {
#pragma GCC unroll 8
    for (int c = 0; c < kColumns; c += kLine)
      __builtin_prefetch(matrix + job.rows[i] * job.width + c);
  };
  for (int64_t i = 0; i < Min<int64_t>(kAhead, size); ++i) prefetch(i);
  for (int64_t s = 0, i = 0; s < job.count; ++s, sums += job.width) {
    V sum[kVectors];
    const auto add_block = [&](int64_t end) TF_OPS_BODY {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sum[v] = 0;
      for (; i < end; ++i) {
        if (i + kAhead < size) prefetch(i + kAhead);
        const Stored* row = matrix + job.rows[i] * job.width;
        const V weight = job.weights ? job.weights[i] : 1;
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v)
          sum[v] = sum[v] + weight * format.Load(row + v * V::kLanes, lanes(v));
      }
    };
    const int64_t begin = i, end = job.ends[s];
    if (__builtin_expect(end - begin <= kSumBlock, true)) {
      add_block(end);
    } else {
      T block[kColumns];
      double totals[kColumns];
      for (int64_t first = begin; first < end; first += kSumBlock) {
        add_block(Min(end, first + kSumBlock));
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) sum[v].Store(block + v * V::kLanes);
        Carry(block, totals, kColumns, first == begin);
      }
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sum[v] = V::Load(block + v * V::kLanes);
    }
    const V scale = job.scales ? job.scales[s] : 1;
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) format.Store(sum[v] * scale, sums + v * V::kLanes, lanes(v));
  }
}

template <typename T>
void SumRows(const RowSums<T>& job) {
  constexpr int kLanes = Vec<T>::kLanes;
  WithFormat<T>(job.matrix, [&](auto format, auto* matrix) TF_OPS_BODY {
    auto* sums = static_cast<decltype(matrix)>(job.sums.data);
    int64_t column = 0;
    const auto take = [&](auto vectors, int last_lanes) TF_OPS_BODY {
      const int columns = (vectors - 1) * kLanes + last_lanes;
      for (; column + columns <= job.width; column += columns) {
        SumColumns<vectors>(job, format, matrix + column, sums + column, last_lanes);
      }
    };
    take(std::integral_constant<int, 8>(), kLanes);
    take(std::integral_constant<int, 4>(), kLanes);
    take(std::integral_constant<int, 2>(), kLanes);
    take(std::integral_constant<int, 1>(), kLanes);
    if (column < job.width)
      take(std::integral_constant<int, 1>(), (job.width - column) & (kLanes - 1));
  });
}

template <typename T>
T Dot(Array a, Array b, int64_t size) {
  Vec<T> sum = 0;
  WithFormat<T>(a, [&](auto format, auto* left) TF_OPS_BODY {
    const auto* right = static_cast<decltype(left)>(b.data);
    ForEachVec<T>(size, [&](int64_t i, int lanes) TF_OPS_BODY {
      sum = sum + format.Load(left + i, lanes) * format.Load(right + i, lanes);
    });
  });
  return sum.Sum();
}

}  // namespace tf_ops::cpu::TF_OPS_ISA

namespace tf_ops::cpu {

template <typename T>
template <Isa>
EmbeddingLoops<T> EmbeddingLoops<T>::Make() {
  using namespace TF_OPS_ISA;
  return {SumRows<T>, Dot<T>};
}

TF_OPS_INSTANTIATE(EmbeddingLoops);

}  // namespace tf_ops::cpu
