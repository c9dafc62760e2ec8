#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "tf_ops/kernels/cpu/radix_sort.h"
#include "tf_ops/kernels/cpu/walker.h"
#include "tf_ops/kernels/embedding/job.h"
#include "tf_ops/kernels/embedding/simd.h"

namespace tf_ops::cpu {
namespace {

constexpr int64_t kTaskIds = 2048;

// Not initialised.
template <typename T>
std::unique_ptr<T[]> Scratch(int64_t count) {
  return std::unique_ptr<T[]>(new T[count]);
}

// Cuts `count` sums into tasks of about kTaskIds terms, and calls body(first, last) for each.
// begin(s) is where a sum's terms begin. One thread forms a whole sum, so its bits are always the
// same.
template <typename Begin, typename Body>
void ForEachTask(int64_t count, int64_t width, const Pool& pool, Begin begin, Body body) {
  const auto cost = [&](int64_t s) { return begin(s) + s; };
  const auto first_of = [&](int64_t task) {
    int64_t low = 0;
    for (int64_t high = count; low < high;) {
      const int64_t middle = (low + high) / 2;
      if (cost(middle) < task * kTaskIds) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  };
  const int threads = pool.ThreadsFor(cost(count) * Max<int64_t>(width, 16) / 4);
  pool.Run((cost(count) + kTaskIds - 1) / kTaskIds, threads, [&](int64_t task) {
    const int64_t first = first_of(task), last = first_of(task + 1);
    if (first < last) body(first, last);
  });
}

// Calls body(i, row) for the ids from `begin` to `end` that are not padding.
template <typename Body>
TF_OPS_INLINE void ForEachMember(const Bags& bags, int64_t begin, int64_t end, Body body) {
  const auto visit = [&](const auto* ids) {
    const int64_t wrap = bags.rows, padding = bags.has_padding ? bags.padding_id : INT64_MAX;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t id = ids[i];
      if (id != padding) body(i, id < 0 ? id + wrap : id);
    }
  };
  bags.ids.type == Type::kInt32 ? visit(bags.ids.As<int32_t>()) : visit(bags.ids.As<int64_t>());
}

template <typename T>
void PoolBags(const PoolJob& job, const Pool& pool) {
  const Bags& bags = job.bags;
  const T* const given_weights = bags.weights.As<T>();
  const auto rows = Scratch<int64_t>(bags.size), ends = Scratch<int64_t>(bags.count);
  const auto weights = Scratch<T>(given_weights ? bags.size : 0), scales = Scratch<T>(bags.count);
  const auto begin = [&](int64_t bag) { return bags.Begin(bag); };
  ForEachTask(bags.count, bags.width, pool, begin, [&](int64_t first, int64_t last) {
    int64_t* const own_rows = rows.get() + begin(first);
    T* const own_weights = given_weights ? weights.get() + begin(first) : nullptr;
    for (int64_t bag = first, size = 0, start = begin(first); bag < last; ++bag) {
      const int64_t before = size, end = begin(bag + 1);
      ForEachMember(bags, std::exchange(start, end), end, [&](int64_t i, int64_t row) {
        if (own_weights) own_weights[size] = given_weights[i];
        own_rows[size++] = row;
      });
      ends[bag] = size;
      scales[bag] = bags.Scale(size - before);
    }
    Active<EmbeddingLoops<T>>().sum_rows({job.table, bags.width, own_rows, own_weights,
                                          &ends[first], &scales[first], last - first,
                                          job.pooled + first * bags.width});
  });
}

// Sorts the ids, and then sums the bags' gradients as the lookup sums rows. A key holds an id's row
// and, below it, its bag or, if ids have weights, its position.
template <typename T, typename Key>
class TableGradient {
 public:
  TableGradient(const TableGradientJob& job, int low_bits) : job_(job), low_bits_(low_bits) {}

  void Run(const Pool& pool) {
    MakeKeys();
    const Key* keys =
        RadixSort(keys_.get(), keys_.get() + bags_.size, size_, low_bits_, BitsBelow(bags_.rows));
    const auto starts = Scratch<int64_t>(size_ + 1);
    int64_t count = size_ > 0;
    starts[0] = 0;
    for (int64_t i = 1; i < size_; ++i) {
      starts[count] = i;
      count += (keys[i] ^ keys[i - 1]) >> low_bits_ != 0;
    }
    starts[count] = size_;

    const TableGradientJob::Slices slices = job_.allocate(count);
    const auto sources = Scratch<int64_t>(size_), ends = Scratch<int64_t>(count);
    const bool scaled = weights_ != nullptr || bags_.combiner != Combiner::kSum;
    const auto factors = Scratch<T>(scaled ? size_ : 0);
    const Key low_mask = (Key{1} << low_bits_) - 1;
    const auto begin = [&](int64_t slice) { return starts[slice]; };
    ForEachTask(count, bags_.width, pool, begin, [&](int64_t first, int64_t last) {
      const int64_t start = starts[first];
      for (int64_t i = start, end = starts[last]; i < end; ++i) {
        const int64_t low = keys[i] & low_mask;
        sources[i] = weights_ ? bag_of_[low] : low;
        if (scaled) factors[i] = scales_[sources[i]] * (weights_ ? weights_[low] : 1);
      }
      for (int64_t slice = first; slice < last; ++slice) {
        slices.rows.As<int64_t>()[slice] = keys[starts[slice]] >> low_bits_;
        ends[slice] = starts[slice + 1] - start;
      }
      Active<EmbeddingLoops<T>>().sum_rows(
          {job_.upstream, bags_.width, &sources[start], scaled ? &factors[start] : nullptr,
           &ends[first], nullptr, last - first, slices.values + first * bags_.width});
    });
  }

 private:
  void MakeKeys() {
    Key* const keys = keys_.get();
    const int shift = low_bits_;
    int64_t size = 0;
    for (int64_t bag = 0, start = 0; bag < bags_.count; ++bag) {
      const int64_t before = size, end = bags_.Begin(bag + 1);
      if (weights_) std::fill(&bag_of_[0] + start, &bag_of_[0] + end, bag);
      const bool by_position = weights_ != nullptr;
      ForEachMember(bags_, std::exchange(start, end), end, [&](int64_t i, int64_t row) {
        keys[size++] = Key(row) << shift | Key(by_position ? i : bag);
      });
      scales_[bag] = bags_.Scale(size - before);
    }
    size_ = size;
  }

  const TableGradientJob& job_;
  const int low_bits_;
  const Bags& bags_ = job_.bags;
  const T* const weights_ = bags_.weights.As<T>();
  const std::unique_ptr<Key[]> keys_ = Scratch<Key>(2 * bags_.size);
  const std::unique_ptr<int64_t[]> bag_of_ = Scratch<int64_t>(weights_ ? bags_.size : 0);
  const std::unique_ptr<T[]> scales_ = Scratch<T>(bags_.count);
  int64_t size_ = 0;  // Without the padding.
};

template <typename T>
void SumByRow(const TableGradientJob& job, const Pool& pool) {
  const int low_bits = BitsBelow(job.bags.weights.data ? job.bags.size : job.bags.count);
  const int bits = low_bits + BitsBelow(job.bags.rows);
  if (bits > 63) throw std::bad_alloc();
  bits < 32 ? TableGradient<T, uint32_t>(job, low_bits).Run(pool)
            : TableGradient<T, uint64_t>(job, low_bits).Run(pool);
}

template <typename T>
void DotRows(const WeightGradientJob& job, const Pool& pool) {
  const Bags& bags = job.bags;
  T* const gradient = job.gradient.As<T>();
  const auto dot = Active<EmbeddingLoops<T>>().dot;
  const auto begin = [&](int64_t bag) { return bags.Begin(bag); };
  ForEachTask(bags.count, bags.width, pool, begin, [&](int64_t first, int64_t last) {
    for (int64_t bag = first; bag < last; ++bag) {
      const int64_t start = begin(bag), end = begin(bag + 1);
      int64_t members = 0;
      ForEachMember(bags, start, end, [&](int64_t, int64_t) { ++members; });
      const T scale = bags.Scale(members);
      std::fill(gradient + start, gradient + end, 0);
      ForEachMember(bags, start, end, [&](int64_t i, int64_t row) {
        const int64_t next = bags.Row(Min(i + 16, bags.size - 1));
        if (next >= 0) PrefetchRow(job.table, next * bags.width, bags.width);
        gradient[i] =
            scale * dot(job.table + row * bags.width, job.upstream + bag * bags.width, bags.width);
      });
    }
  });
}

}  // namespace
}  // namespace tf_ops::cpu

void tf_ops::PoolJob::Run(const cpu::Pool& pool) const {
  table.type == Type::kFloat64 ? cpu::PoolBags<double>(*this, pool)
                               : cpu::PoolBags<float>(*this, pool);
}

void tf_ops::TableGradientJob::Run(const cpu::Pool& pool) const {
  upstream.type == Type::kFloat64 ? cpu::SumByRow<double>(*this, pool)
                                  : cpu::SumByRow<float>(*this, pool);
}

void tf_ops::WeightGradientJob::Run(const cpu::Pool& pool) const {
  table.type == Type::kFloat64 ? cpu::DotRows<double>(*this, pool)
                               : cpu::DotRows<float>(*this, pool);
}
