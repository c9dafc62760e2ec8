// Turns a task into runs: it finds each row's gradient, sums repeats and prefetches.
#pragma once

#include <algorithm>

#include "tf_ops/kernels/core/long_sums.h"
#include "tf_ops/kernels/cpu/codec.h"
#include "tf_ops/kernels/cpu/plan.h"
#include "tf_ops/kernels/cpu/run.h"

namespace tf_ops::cpu {

// Asks for the start of a row. The hardware follows a longer one by itself.
TF_OPS_INLINE void PrefetchRow(Array array, int64_t offset, int64_t width) {
  const char* start = (array + offset).As<char>();
  const int64_t bytes = std::min<int64_t>(width * SizeOf(array.type), 512);
  for (int64_t byte = 0; byte < bytes; byte += 64) __builtin_prefetch(start + byte);
  // GCC takes a function that only prefetches for one without effect, and drops the calls to it.
  asm volatile("");
}

// Calls visit(slice, row) for the slices of a kOwnedSlices task, in order, and prefetch(slice, row)
// a few slices before.
template <typename Prefetch, typename Visit>
void ForEachOwnedSlice(const Gradient& grad, const Task& task, Prefetch prefetch, Visit visit) {
  constexpr int kBlock = 1024, kAhead = 24;
  const int shift = grad.width < 16 ? 4 : 0;  // Narrow rows in one cache line get one owner.
  int64_t slices[kBlock];
  for (int64_t next = 0; next < grad.count;) {
    int count = 0;
    for (; next < grad.count && count < kBlock; ++next) {
      const uint32_t hash = (grad.indices.Integer(next) >> shift) * 0x9e3779b1u;
      slices[count] = next;
      count += (hash * task.end) >> 32 == task.begin;
    }
    for (int i = -kAhead; i < count; ++i) {
      if (i + kAhead < count)
        prefetch(slices[i + kAhead], grad.indices.Integer(slices[i + kAhead]));
      if (i >= 0) visit(slices[i], grad.indices.Integer(slices[i]));
    }
  }
}

// A run of a sparse gradient holds whole rows, unless they are longer than this.
inline constexpr int64_t kLongestWholeRow = 2048;

// Calls visit(runs, count) with batches of the task's runs, in order.
template <typename T, typename Visit>
class Walker {
 public:
  // The first `num_state` arrays of the target are prefetched.
  Walker(const Target& target, int num_state, Visit visit)
      : target_(target), grad_(target.grad), num_state_(num_state), visit_(visit) {}

  void Walk(const Task& task, const SortedSlices* sorted) {
    if (task.kind == Task::kOwnedSlices) {
      WalkOwnedSlices(task);
    } else if (task.kind == Task::kTurn) {
      WalkAbsentRows(task, *sorted);
    } else if (task.kind != Task::kElements) {
      WalkRows(task, *sorted);
    } else if (grad_.kind == Gradient::kDense) {
      AddValues(task.begin, task.end - task.begin, grad_.values + task.begin);
    } else {
      Add({task.begin, task.end - task.begin, nullptr});
    }
    Flush();
  }

 private:
  static constexpr int kMaxBatch = 8;
  static constexpr int64_t kScratch = kLongestWholeRow;

  void WalkOwnedSlices(const Task& task) {
    ForEachOwnedSlice(
        grad_, task,
        [&](int64_t slice, int64_t row) {
          PrefetchRow(grad_.slice(slice), 0, grad_.width);
          PrefetchState(row);
        },
        [&](int64_t slice, int64_t row) {
          AddValues(row * grad_.width, grad_.width, grad_.slice(slice));
        });
  }

  void WalkRows(const Task& task, const SortedSlices& sorted) {
    const bool sweep = task.kind == Task::kAllRows;
    const int64_t width = grad_.width;
    const int64_t begin = sorted.LowerBound(task.begin), end = sorted.LowerBound(task.end);
    int64_t prefetched = begin;
    const auto prefetch_for = [&](int64_t i) {
      for (; prefetched < std::min(end, i + ahead_); ++prefetched) {
        PrefetchRow(grad_.slice(sorted.slice(prefetched)), 0, width);
        const int64_t row = sorted.row(prefetched);
        if (prefetched == begin || row != sorted.row(prefetched - 1)) PrefetchState(row);
      }
    };
    const auto values = [&](int64_t i) { return grad_.slice(sorted.slice(i)); };

    int64_t next_row = task.begin;
    for (int64_t first = begin, last; first < end; first = last) {
      const int64_t row = sorted.row(first);
      for (last = first + 1; last < end && sorted.row(last) == row;) ++last;
      if (sweep && row > next_row) Add({next_row * width, (row - next_row) * width, nullptr});
      next_row = row + 1;
      prefetch_for(first);
      if (last == first + 1) {
        AddValues(row * width, width, values(first));
        continue;
      }
      ForEachTile(row * width, width, [&](int64_t column, int64_t size, T* sum) {
        for (int64_t block = first; block < last; block += kSumBlock) {
          codec_.load(values(block) + column, size, sum);
          for (int64_t i = block + 1; i < std::min(last, block + kSumBlock); ++i) {
            prefetch_for(i);
            codec_.add(values(i) + column, size, sum);
          }
          if (last - first > kSumBlock) Carry(sum, totals_, size, block == first);
        }
      });
    }
    if (sweep && task.end > next_row)
      Add({next_row * width, (task.end - next_row) * width, nullptr});
  }

  void WalkAbsentRows(const Task& task, const SortedSlices& sorted) {
    int64_t next_row = task.begin;
    for (int64_t i = sorted.LowerBound(task.begin), end = sorted.LowerBound(task.end); i <= end;
         ++i) {
      const int64_t row = i < end ? sorted.row(i) : task.end;
      if (row > next_row) Add({next_row * grad_.width, (row - next_row) * grad_.width, nullptr});
      next_row = row + 1;
    }
  }

  void PrefetchState(int64_t row) const {
    for (int s = 0; s < num_state_; ++s) {
      const int64_t width = target_.state[s].PerRow(grad_.width);
      PrefetchRow(target_.state[s].array(), row * width, width);
    }
  }

  // Adds a run whose gradient lies in one piece.
  void AddValues(int64_t offset, int64_t size, Array values) {
    if (grad_.broadcast) {
      return ForEachTile(offset, size, [&](int64_t, int64_t tile_size, T* tile) {
        codec_.load(values, 1, tile);
        std::fill(tile + 1, tile + tile_size, tile[0]);
      });
    }
    if (values.type == kTypeOf<T>) return Add({offset, size, values.As<T>()});
    ForEachTile(offset, size, [&](int64_t start, int64_t tile_size, T* tile) {
      codec_.load(values + start, tile_size, tile);
    });
  }

  // Adds runs whose gradient fill(start, size, tile) writes to the scratch space.
  template <typename Fill>
  void ForEachTile(int64_t offset, int64_t size, Fill fill) {
    for (int64_t start = 0; start < size; start += kScratch) {
      const int64_t tile_size = std::min(kScratch, size - start);
      if (used_ + tile_size > kScratch) Flush();
      T* tile = scratch_ + used_;
      used_ += (tile_size + 15) & ~15;
      fill(start, tile_size, tile);
      Add({offset + start, tile_size, tile});
    }
  }

  void Add(Run<T> run) {
    runs_[count_++] = run;
    if (count_ == batch_) Flush();
  }

  void Flush() {
    if (count_ > 0) visit_(runs_, count_);
    count_ = used_ = 0;
  }

  const Target& target_;
  const Gradient grad_;
  const int num_state_;
  const Visit visit_;
  const Codec<T> codec_ = Active<Codec<T>>();
  // A batch has few cache lines. The prefetches for more would stall, and then leave memory idle
  // during the arithmetic.
  const int batch_ = std::clamp<int64_t>(96 / Max<int64_t>(grad_.width, 1), 1, kMaxBatch);
  const int ahead_ = grad_.width < 32 ? 24 : 12;  // In slices.
  int count_ = 0;
  int64_t used_ = 0;
  Run<T> runs_[kMaxBatch];
  alignas(64) T scratch_[kScratch];
  double totals_[kScratch];
};

template <typename T, typename Visit>
void Walk(const Plan& plan, const Task& task, const Target& target, Visit visit,
          int num_state = 0) {
  Walker<T, Visit>(target, num_state, visit).Walk(task, plan.sorted(task));
}

}  // namespace tf_ops::cpu
