#include <algorithm>
#include <vector>

#include "tf_ops/kernels/cpu/codec.h"
#include "tf_ops/kernels/cross_entropy/simd.h"

namespace tf_ops::cpu {
namespace {

constexpr int64_t kTile = 2048;
constexpr int64_t kNarrow = 24;         // Up to this many classes, vectors run across rows.
constexpr int64_t kSegment = 64 << 10;  // A longer row is cut among threads.
constexpr int64_t kTaskElements = 16 << 10;

template <typename T>
class Rows {
 public:
  explicit Rows(const CrossEntropyJob& job)
      : job_(job),
        smoothing_(Smoothing<T>::Of(job.smoothing.data ? *job.smoothing.As<T>() : 0, job.classes)),
        weights_(job.class_weights.As<T>()) {}

  void Run(const Pool& pool) const {
    const int threads = pool.ThreadsFor(2 * job_.rows * job_.classes);
    if (job_.classes > kSegment) return RunLong(pool, threads);
    const int64_t step = std::max<int64_t>(1, kTaskElements / job_.classes);
    pool.Run((job_.rows + step - 1) / step, threads, [&](int64_t task) {
      const int64_t end = std::min(job_.rows, (task + 1) * step);
      const bool narrow = job_.classes <= kNarrow;
      const int64_t count = narrow ? kTile / std::max<int64_t>(job_.classes, 8) : 1;
      for (int64_t row = task * step; row < end; row += count) {
        narrow ? RunNarrow(row, std::min(count, end - row)) : RunWide(row);
      }
    });
  }

 private:
  // The gradient follows at once, while the row is in cache.
  void RunWide(int64_t row) const {
    const Normalizer normalizer = Finish(row, Sum(row, 0, job_.classes));
    if (job_.grad.data) WriteGrad(row, 0, job_.classes, normalizer);
  }

  void RunLong(const Pool& pool, int threads) const {
    const int64_t segments = (job_.classes + kSegment - 1) / kSegment;
    const auto for_each_segment = [&](auto body) {
      pool.Run(job_.rows * segments, threads, [&](int64_t i) {
        const int64_t begin = i % segments * kSegment;
        body(i, i / segments, begin, std::min(job_.classes, begin + kSegment));
      });
    };
    std::vector<Sums<double>> sums(job_.rows * segments);
    std::vector<Normalizer> normalizers(job_.rows);
    for_each_segment([&](int64_t i, int64_t row, int64_t begin, int64_t end) {
      sums[i] = Sum(row, begin, end);
    });
    for (int64_t row = 0; row < job_.rows; ++row) {
      for (int64_t i = 1; i < segments; ++i) sums[row * segments].Merge(sums[row * segments + i]);
      normalizers[row] = Finish(row, sums[row * segments]);
    }
    if (!job_.grad.data) return;
    for_each_segment([&](int64_t, int64_t row, int64_t begin, int64_t end) {
      WriteGrad(row, begin, end, normalizers[row]);
    });
  }

  // Empty for a row that needs none.
  Sums<double> Sum(int64_t row, int64_t begin, int64_t end) const {
    Sums<double> sums;
    if (job_.Ignored(row) || job_.Knows<T>(row)) return sums;
    ForEachTile(row, begin, end, [&](int64_t column, const LogitTile<T>& tile, int64_t hot) {
      const double before = sums.max;
      loops_.sum_tile(tile, &sums);
      if (job_.predicted && (sums.max > before || sums.best == kNoClass)) {
        const int64_t found = loops_.find(tile.logits, tile.size, sums.max);
        if (found < tile.size) sums.best = column + found;
      }
      if (hot >= 0) sums.AddTarget(HotTarget(tile, hot), tile.logits[hot]);
    });
    return sums;
  }

  // Writes the row's loss and stats, if the job has a loss.
  Normalizer Finish(int64_t row, const Sums<double>& sums) const {
    if (job_.Knows<T>(row)) return job_.stats[row].Split<T>();
    const double log_sum = std::log(sums.exp);
    if (job_.loss.data) {
      const T loss = job_.Loss<T>(row, sums, log_sum);
      codec_.store(&loss, 1, job_.loss + row);
    }
    return job_.Record(row, sums, log_sum);
  }

  void WriteGrad(int64_t row, int64_t begin, int64_t end, Normalizer normalizer) const {
    const Array out = job_.grad + row * job_.classes;
    if (job_.Ignored(row)) {
      std::fill((out + begin).As<char>(), (out + end).As<char>(), 0);
      return;
    }
    const T upstream = Upstream(row), shift = normalizer.max;
    const T scale = upstream * job_.Share<T>(normalizer) * std::exp(-normalizer.log_sum);
    ForEachTile(row, begin, end, [&](int64_t column, const LogitTile<T>& tile, int64_t hot) {
      alignas(64) T buffer[kTile];
      T* grad = out.type == kTypeOf<T> ? out.As<T>() + column : buffer;
      loops_.grad_tile(tile, shift, scale, upstream, grad);
      if (hot >= 0) grad[hot] -= upstream * HotTarget(tile, hot);
      ThroughCap(tile.logits, tile.size, grad);
      if (grad == buffer) codec_.store(buffer, tile.size, out + column);
    });
  }

  // Calls body(column, tile, hot). `hot` is where in the tile an integer label points, or -1.
  template <typename Body>
  void ForEachTile(int64_t row, int64_t begin, int64_t end, Body body) const {
    alignas(64) T logits[kTile], labels[kTile];
    const int64_t label = job_.sparse_labels.data ? job_.sparse_labels.Integer(row) : -1;
    for (int64_t column = begin; column < end; column += kTile) {
      const int64_t size = std::min(kTile, end - column);
      const LogitTile<T> tile = {Capped(Read(job_.logits, row, column, size, logits), size, logits),
                                 Read(job_.dense_labels, row, column, size, labels),
                                 weights_ ? weights_ + column : nullptr, smoothing_, size};
      body(column, tile, label >= column && label < column + size ? label - column : -1);
    }
  }

  // A row fills too little of a vector, so only exp and log are vectorized, over many rows at once.
  void RunNarrow(int64_t first, int64_t count) const {
    const int classes = job_.classes;
    const int64_t size = count * classes;
    alignas(64) T logit_buffer[kTile], target_buffer[kTile], values[kTile], scales[kTile / 8];
    const T* logits = Capped(ReadRows(job_.logits, first, count, logit_buffer), size, logit_buffer);
    const T* targets = NarrowTargets(first, count, target_buffer);

    if (job_.loss.data) {
      NarrowLoss(first, count, logits, targets, values, scales);
    } else {
      for (int64_t r = 0; r < count; ++r) {
        const RowStats stats = job_.stats[first + r];
        Normalizer normalizer = {stats.log_sum_exp, 0, stats.mass};
        if (!stats.Suffices<T>()) normalizer = Finish(first + r, Sum(first + r, 0, classes));
        for (int64_t i = r * classes; i < (r + 1) * classes; ++i)
          values[i] = logits[i] - normalizer.max - normalizer.log_sum;
        scales[r] = job_.Share<T>(normalizer);
      }
      loops_.exp(values, size);
    }
    if (!job_.grad.data) return;
    for (int64_t r = 0; r < count; ++r) {
      const T upstream = Upstream(first + r), scale = scales[r];
      for (int64_t i = r * classes; i < (r + 1) * classes; ++i)
        values[i] = upstream * (scale * values[i] - targets[i]);
    }
    ThroughCap(logits, size, values);
    for (int64_t r = 0; job_.ignores && r < count; ++r) {
      if (job_.Ignored(first + r)) std::fill_n(values + r * classes, classes, 0);
    }
    codec_.store(values, size, job_.grad + first * classes);
  }

  // Leaves exps and, for each row, the scale that makes them the softmax's part of the gradient.
  void NarrowLoss(int64_t first, int64_t count, const T* logits, const T* targets, T* exps,
                  T* scales) const {
    const int classes = job_.classes;
    Sums<T> sums[kTile / 8];
    alignas(64) T logs[kTile / 8];
    for (int64_t r = 0; r < count; ++r) {
      Sums<T> row;
      for (int64_t i = r * classes; i < (r + 1) * classes; ++i) row.max = Max(row.max, logits[i]);
      for (int64_t i = r * classes; i < (r + 1) * classes; ++i) {
        exps[i] = logits[i] - row.max;
        row.AddTarget(targets[i], logits[i]);
      }
      for (int c = classes - 1; job_.predicted && c >= 0; --c)
        row.Nominate(logits[r * classes + c], c);
      sums[r] = row;
    }
    loops_.exp(exps, count * classes);
    for (int64_t r = 0; r < count; ++r) {
      T sum = 0;
      for (int64_t i = r * classes; i < (r + 1) * classes; ++i) sum += exps[i];
      logs[r] = sum;
      scales[r] = 1 / sum;
    }
    loops_.log(logs, count);
    for (int64_t r = 0; r < count; ++r) {
      scales[r] *= job_.Share<T>(job_.Record(first + r, sums[r], logs[r]));
      logs[r] = job_.Loss<T>(first + r, sums[r], logs[r]);
    }
    codec_.store(logs, count, job_.loss + first);
  }

  const T* NarrowTargets(int64_t first, int64_t count, T* buffer) const {
    const int classes = job_.classes;
    const T* labels = buffer;
    if (job_.sparse_labels.data) {
      std::fill(buffer, buffer + count * classes, 0);
      for (int64_t r = 0; r < count; ++r) {
        if (!job_.Ignored(first + r))
          buffer[r * classes + job_.sparse_labels.Integer(first + r)] = 1;
      }
    } else {
      labels = ReadRows(job_.dense_labels, first, count, buffer);
    }
    if (weights_ == nullptr && smoothing_.spread == 0) return labels;
    for (int64_t i = 0; i < count * classes;) {
      for (int c = 0; c < classes; ++c, ++i)
        buffer[i] = smoothing_.Target(labels[i], weights_ ? weights_[c] : 1);
    }
    return buffer;
  }

  // Part of a row, where it lies if that can be, and otherwise in the buffer.
  const T* Read(const Matrix& matrix, int64_t row, int64_t column, int64_t size, T* buffer) const {
    if (matrix.values.data == nullptr) return nullptr;
    const Array start = matrix.at(row, column);
    if (matrix.column_step == 1 && start.type == kTypeOf<T>) return start.As<T>();
    codec_.load(start, matrix.column_step == 1 ? size : 1, buffer);
    if (matrix.column_step == 0) std::fill(buffer + 1, buffer + size, buffer[0]);
    return buffer;
  }

  const T* ReadRows(const Matrix& matrix, int64_t first, int64_t count, T* buffer) const {
    const int64_t classes = job_.classes;
    if (matrix.row_step == classes && matrix.column_step == 1)
      return Read(matrix, first, 0, count * classes, buffer);
    for (int64_t r = 0; r < count; ++r) {
      T* to = buffer + r * classes;
      if (const T* from = Read(matrix, first + r, 0, classes, to); from != to)
        std::copy_n(from, classes, to);
    }
    return buffer;
  }

  // The logits themselves if there is no cap, and otherwise the buffer, which they may be in.
  const T* Capped(const T* logits, int64_t size, T* buffer) const {
    if (job_.soft_cap.data == nullptr) return logits;
    loops_.cap(logits, size, *job_.soft_cap.As<T>(), buffer);
    return buffer;
  }

  void ThroughCap(const T* capped, int64_t size, T* grad) const {
    if (job_.soft_cap.data) loops_.through_cap(capped, size, *job_.soft_cap.As<T>(), grad);
  }

  // What an integer label adds to its class's target.
  T HotTarget(const LogitTile<T>& tile, int64_t hot) const {
    return smoothing_.keep * (tile.weights ? tile.weights[hot] : 1);
  }

  T Upstream(int64_t row) const { return job_.upstream.data ? job_.upstream.As<T>()[row] : 1; }

  const CrossEntropyJob job_;
  const Smoothing<T> smoothing_;
  const T* const weights_;
  const SoftmaxLoops<T> loops_ = Active<SoftmaxLoops<T>>();
  const Codec<T> codec_ = Active<Codec<T>>();
};

}  // namespace
}  // namespace tf_ops::cpu

void tf_ops::CrossEntropyJob::Run(const cpu::Pool& pool) const {
  float64 ? cpu::Rows<double>(*this).Run(pool) : cpu::Rows<float>(*this).Run(pool);
}
