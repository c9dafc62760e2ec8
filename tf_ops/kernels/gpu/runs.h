// Sums over runs of consecutive terms, such as the ids of a bag or the slices of a row.
//
// One thread sums a short run, and a warp a long one. A very long one is first summed in pieces,
// each by a warp. The order of the additions depends only on where the run lies.
#pragma once

#include "tf_ops/kernels/core/gradient.h"
#include "tf_ops/kernels/gpu/pack.h"
#include "tf_ops/kernels/gpu/team.h"

namespace tf_ops::gpu {

inline constexpr int64_t kShortRun = 64;
inline constexpr int64_t kShortestPiece = 512;

// The terms of a run.
struct Span {
  int64_t id = -1;  // Which run it is, or -1 for none.
  int64_t begin = 0, end = 0;
};

// Of one pack of columns.
template <typename T, int N>
struct RunSum {
  Pack<T, N> sum = {};
  int64_t count = 0;  // Of the terms.

  TF_OPS_INLINE void Merge(const RunSum& other) {
    for (int i = 0; i < N; ++i) sum.lane[i] += other.sum.lane[i];
    count += other.count;
  }
};

// `Runs` has:
//   terms(), longest()  How many terms there are, and the most that a run may have.
//   count(), At(i)      The runs. Some may be none.
//   Around(term)        The run that holds a term, or none.
// `Terms` has:
//   columns                       How many packs a term has.
//   Read(term, column)            A RunSum of one term.
//   Write(span, column, run_sum)
template <typename Runs, typename Terms>
struct RunSums {
  using Sum = decltype(std::declval<Terms>().Read(0, 0));
  Runs runs;
  Terms terms;
  int64_t probes = 0;  // A long run is found at the first multiple of kShortRun in it.
  int64_t piece = 0;   // Pieces begin at the multiples of this, and lie wholly within a run.
  Sum* pieces = nullptr;

  template <int kStep>
  TF_OPS_INLINE Sum Add(int64_t begin, int64_t end, int64_t column) const {
    Sum total;
    TF_OPS_UNROLL(4)
    for (int64_t term = begin; term < end; term += kStep) total.Merge(terms.Read(term, column));
    return total;
  }

  TF_OPS_INLINE void SumShort(int64_t i, int64_t column) const {
    const Span run = runs.At(i);
    if (run.id < 0) return;
    // Only among runs that overlap, as bad input can make them, does a probe miss a long one.
    const int64_t probe = CeilDiv(run.begin, kShortRun) * kShortRun;
    if (run.end - run.begin > kShortRun && runs.Around(probe).id == run.id) return;
    terms.Write(run, column, Add<1>(run.begin, run.end, column));
  }

  TF_OPS_INLINE void SumLong(int64_t probe, int64_t column, Team warp) const {
    const Span run = runs.Around(probe);
    if (run.end - run.begin <= kShortRun || probe - run.begin >= kShortRun) return;
    const int64_t first = pieces ? CeilDiv(run.begin, piece) : 0,
                  last = pieces ? run.end / piece : 0;
    const Sum total = warp.Reduce([&](int lane) {
      Sum sum = Add<kWarp>(run.begin + lane, first < last ? first * piece : run.end, column);
      if (first >= last) return sum;
      sum.Merge(Add<kWarp>(last * piece + lane, run.end, column));
      for (int64_t i = first + lane; i < last; i += kWarp)
        sum.Merge(pieces[i * terms.columns + column]);
      return sum;
    });
    warp.Once([&] { terms.Write(run, column, total); });
  }
};

template <typename Runs, typename Terms>
struct SumPieces : RunSums<Runs, Terms> {
  TF_OPS_INLINE void operator()(int64_t i, Team) const {
    const Team warp = {kWarp};
    const int64_t columns = this->terms.columns, begin = i / columns * this->piece;
    const int64_t end =
        this->runs.Around(begin).end - begin >= this->piece ? begin + this->piece : 0;
    const auto total = warp.Reduce(
        [&](int lane) { return this->template Add<kWarp>(begin + lane, end, i % columns); });
    warp.Once([&] { this->pieces[i] = total; });
  }
};

// The first warps take the long runs, so that those start first.
template <typename Runs, typename Terms>
struct SumWholeRuns : RunSums<Runs, Terms> {
  TF_OPS_INLINE void operator()(int64_t i, Team) const {
    const Team warp = {kWarp};
    const int64_t columns = this->terms.columns, for_long_runs = this->probes * columns;
    if (i < for_long_runs) return this->SumLong(i / columns * kShortRun, i % columns, warp);
    warp.ForEachLane([&](int lane) {
      const int64_t thread = (i - for_long_runs) * kWarp + lane, run = thread / columns;
      if (run < this->runs.count()) this->SumShort(run, thread - run * columns);
    });
  }
};

// Calls terms.Write once for each run and column.
template <typename Runs, typename Terms>
void SumRuns(const Runs& runs, const Terms& terms, const Device& device) {
  RunSums<Runs, Terms> sums = {runs, terms};
  if (runs.longest() > kShortRun) sums.probes = CeilDiv(runs.terms(), kShortRun);
  if (runs.longest() > 4 * kShortestPiece) {
    // About the root of the terms. Then no thread adds so many numbers that a float32 sum drifts.
    sums.piece = Max(kShortestPiece, int64_t{1} << BitsBelow(runs.terms()) / 2);
    const int64_t count = runs.terms() / sums.piece * terms.columns;
    sums.pieces = Allocate<typename RunSums<Runs, Terms>::Sum>(device, count);
    ForEachTeam(device, count, {kWarp}, SumPieces<Runs, Terms>{sums});
  }
  const int64_t warps = sums.probes * terms.columns + CeilDiv(runs.count() * terms.columns, kWarp);
  ForEachTeam(device, warps, {kWarp}, SumWholeRuns<Runs, Terms>{sums});
}

}  // namespace tf_ops::gpu
