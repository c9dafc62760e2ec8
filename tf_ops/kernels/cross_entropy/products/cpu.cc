// The queries go by strips, and each strip is cut into tiles of candidates. A first round over the
// tiles forms the logits and their exponentials. Once those are summed, a second round forms both
// gradients from them. So each logit is formed once, and only one strip's exist at a time.
//
// The cuts depend on the shapes alone, and all sums across them have a fixed order.
#include <cstring>
#include <limits>
#include <memory>

#include "tf_ops/kernels/cpu/codec.h"
#include "tf_ops/kernels/cross_entropy/job.h"
#include "tf_ops/kernels/cross_entropy/products/exclusions.h"

namespace tf_ops::cpu {
namespace {

constexpr int64_t kTileColumns = 240;  // A panel of them fills half of the first-level cache.
constexpr int64_t kTileStep = 12;      // The product takes so many rows at once, or half of that.
constexpr int64_t kMostTasks = 64, kWidestPanel = 32;
constexpr int64_t kStripRows = 192, kStripLogits = 8 << 20;  // With gradients.
constexpr int64_t kStripRowsWithout = 512, kStripTilesWithout = 1 << 20;

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// On a cache line's boundary, and not initialised.
template <typename T>
class Buffer {
 public:
  explicit Buffer(int64_t size) : lines_(new Line[DivideUp(size * sizeof(T), sizeof(Line))]) {}
  T* operator+(int64_t offset) const { return reinterpret_cast<T*>(lines_.get()) + offset; }
  T& operator[](int64_t i) const { return *(*this + i); }

 private:
  struct alignas(64) Line {
    char bytes[64];
  };
  const std::unique_ptr<Line[]> lines_;
};

template <typename T>
class Products {
 public:
  Products(const ProductJob& job, const Pool& pool) : job_(job), pool_(pool) {}

  void Run() {
    for (first_ = 0; first_ < job_.rows; first_ += strip_rows_) {
      count_ = std::min(strip_rows_, job_.rows - first_);
      pairs_ = exclusions_.Pairs(first_, count_);
      ForEachPanel(4 * width_, [&](int64_t row) { Prepare(row); });
      ForEachTile([&](int64_t, int64_t tile) { Forward(tile); });
      ForEachPanel(4 * tiles_, [&](int64_t row) { Finish(row); });
      if (!has_gradient_) continue;
      ForEachTile([&](int64_t task, int64_t tile) { Backward(task, tile); });
      if (job_.by_queries.data)
        ForEachPanel((tasks_ + 4) * width_, [&](int64_t row) { WriteByQueries(row); });
    }
    for (int64_t j = 0; is_padded_ && j < job_.columns; ++j)
      std::copy_n(padded_ + j * padded_width_, width_, job_.by_candidates.As<T>() + j * width_);
  }

 private:
  int64_t StripRows() const {
    const int64_t most =
        has_gradient_ ? std::min(kStripRows, kStripLogits / Max<int64_t>(job_.columns, 1))
                      : std::min(kStripRowsWithout, kStripTilesWithout / Max<int64_t>(tiles_, 1));
    return std::clamp<int64_t>(most / kWidestPanel, 1, DivideUp(job_.rows, kWidestPanel)) *
           kWidestPanel;
  }

  // Calls body(row) with the first row of each panel of the strip. `cost` is that of one row.
  template <typename Body>
  void ForEachPanel(int64_t cost, Body body) const {
    pool_.Run(DivideUp(count_, lanes_), pool_.ThreadsFor(count_ * cost),
              [&](int64_t panel) { body(panel * lanes_); });
  }

  template <typename Body>
  void ForEachTile(Body body) const {
    const int threads = pool_.ThreadsFor(count_ * job_.columns * (1 + width_ / 16));
    pool_.Run(tasks_, threads, [&](int64_t task) {
      for (int64_t tile = FirstTile(task); tile < FirstTile(task + 1); ++tile) body(task, tile);
    });
  }

  int64_t FirstTile(int64_t task) const { return task * tiles_ / tasks_; }
  int64_t Columns(int64_t tile) const {
    return std::min(tile_columns_, job_.columns - tile * tile_columns_);
  }
  int64_t RowsFrom(int64_t row) const { return std::min(lanes_, count_ - row); }
  const T* Candidates(int64_t tile) const {
    return job_.candidates.As<T>() + tile * tile_columns_ * width_;
  }
  T* Logits(int64_t tile) const { return logits_ + tile * tile_columns_ * stride_; }

  // The panel of a matrix's rows from `row` on, transposed. Lanes beyond the last row are zero.
  void Transpose(Array matrix, int64_t row, T* to) const {
    const T* const from = matrix.As<T>() + (first_ + row) * width_;
    const int64_t rows = RowsFrom(row);
    if (rows < lanes_) std::fill_n(to, width_ * lanes_, 0);
    for (int64_t i = 0; i < rows; ++i)
      for (int64_t d = 0; d < width_; ++d) to[d * lanes_ + i] = from[i * width_ + d];
  }

  void Prepare(int64_t row) {
    const Panel<const T> queries = {transposed_ + row * width_, width_, lanes_};
    Transpose(job_.queries, row, transposed_ + row * width_);
    std::fill_n(own_ + row, lanes_, 0);
    if (job_.positives.data) {
      Transpose(job_.positives, row, positives_ + row * width_);
      loops_.dot(queries, positives_ + row * width_, own_ + row);
    }
    for (int64_t i = row; i < row + lanes_; ++i) {
      const int64_t query = std::min(first_ + i, job_.rows - 1);
      const T slack = job_.slack.data ? job_.slack.As<T>()[query] : 0;
      if (job_.positive_bias.data) own_[i] += job_.positive_bias.As<T>()[query];
      low_[i] = Ranked(own_[i] - slack);
      high_[i] = Ranked(own_[i] + slack);
      keys_[i] = exclusions_.OfQuery(query);
      earlier_[i] = job_.candidate_keys ? INT32_MIN : keys_[i];
    }
    for (int64_t i = row; job_.by_candidates.data && i < row + RowsFrom(row); ++i) {
      const T* const query = job_.queries.As<T>() + (first_ + i) * width_;
      for (int64_t d = 0; d < padded_width_; d += lanes_) {
        T* const to = sliced_ + d * strip_rows_ + i * lanes_;
        std::fill(std::copy_n(query + d, std::min(lanes_, width_ - d), to), to + lanes_, 0);
      }
    }
  }

  static T Ranked(T logit) { return logit > kLowest ? logit : kLowest; }

  void Forward(int64_t tile) {
    alignas(64) T own_logits[kTileColumns * kWidestPanel];
    const int64_t column = tile * tile_columns_, columns = Columns(tile);
    const auto begin = std::lower_bound(pairs_.begin(), pairs_.end(), Pair{column, 0});
    const auto end = std::lower_bound(begin, pairs_.end(), Pair{column + columns, 0});
    for (int64_t row = 0, at = tile * strip_rows_; row < count_; row += lanes_, at += lanes_) {
      const Panel<T> logits = has_gradient_ ? Panel<T>{Logits(tile) + row, columns, stride_}
                                            : Panel<T>{own_logits, columns, lanes_};
      const Panel<const T> queries = {transposed_ + row * width_, width_, lanes_};
      loops_.multiply({Candidates(tile), width_, 1, queries, logits, false});
      loops_.score(logits, {job_.bias.data ? job_.bias.As<T>() + column : nullptr,
                            exclusions_.of_columns() + column, keys_ + row,
                            job_.ranks ? low_ + row : nullptr, high_ + row, not_below_ + at,
                            above_ + at, earlier_ + row});
      for (auto pair = begin; pair != end; ++pair) {
        const int64_t lane = pair->row - row;
        if (lane < 0 || lane >= lanes_) continue;
        T& logit = logits.data[(pair->column - column) * logits.stride + lane];
        if (job_.ranks && Ranked(logit) >= low_[pair->row]) {
          --not_below_[at + lane];
          above_[at + lane] -= logit > high_[pair->row] ||
                               exclusions_.of_columns()[pair->column] < earlier_[pair->row];
        }
        logit = -INFINITY;
      }
      if (job_.loss.data) loops_.exponentiate(logits, factors_ + at, sums_ + at);
    }
  }

  // Merges the tiles. Each one's largest logit becomes the factor from its exponentials to the
  // gradient by its logits.
  void Finish(int64_t row) {
    const int64_t rows = RowsFrom(row);
    const auto total = [&](int64_t i, auto term) {
      double sum = 0;
      for (int64_t tile = 0; tile < tiles_; ++tile) sum += term(tile * strip_rows_ + i);
      return sum;
    };
    for (int64_t i = row; job_.ranks && i < row + rows; ++i) {
      job_.ranks[2 * (first_ + i)] = total(i, [&](int64_t at) { return not_below_[at]; });
      job_.ranks[2 * (first_ + i) + 1] = total(i, [&](int64_t at) { return above_[at]; });
    }
    if (!job_.loss.data) return;
    T largest[kWidestPanel], unused[kWidestPanel];
    loops_.exponentiate({factors_ + row, tiles_, strip_rows_}, largest, unused);
    for (int64_t i = row; i < row + rows; ++i) {
      Sums<double> sums;
      sums.max = largest[i - row];
      sums.exp = total(i, [&](int64_t at) { return double(factors_[at]) * sums_[at]; });
      sums.RaiseMax(own_[i]);
      const double negatives = sums.exp;
      sums.exp += std::exp(own_[i] - sums.max);
      sums.AddTarget(1, own_[i]);
      job_.loss.As<T>()[first_ + i] = sums.Loss(std::log(sums.exp));
      if (!job_.upstream.data) continue;
      const double share = job_.upstream.As<T>()[first_ + i] / sums.exp;
      job_.by_positive.As<T>()[first_ + i] = -share * negatives;
      const T factor = share * std::exp(largest[i - row] - sums.max);
      for (int64_t tile = 0; tile < tiles_; ++tile) factors_[tile * strip_rows_ + i] *= factor;
    }
  }

  void Backward(int64_t task, int64_t tile) {
    const int64_t column = tile * tile_columns_, columns = Columns(tile);
    T* const grads = Logits(tile);
    for (int64_t j = 0; j < columns; ++j) {
      const T sum = loops_.scale(grads + j * stride_, factors_ + tile * strip_rows_, count_);
      T* const by_bias = job_.by_bias.As<T>();
      if (by_bias) by_bias[column + j] = first_ == 0 ? sum : by_bias[column + j] + sum;
    }
    for (int64_t row = 0; job_.by_queries.data && row < count_; row += lanes_) {
      const Panel<T> out = {parts_ + (task * strip_rows_ + row) * width_, width_, lanes_};
      loops_.multiply({Candidates(tile),
                       1,
                       width_,
                       {grads + row, columns, stride_},
                       out,
                       tile != FirstTile(task)});
    }
    for (int64_t d = 0; job_.by_candidates.data && d < width_; d += lanes_) {
      T* const all = is_padded_ ? padded_ + 0 : job_.by_candidates.As<T>();
      const Panel<T> out = {all + column * padded_width_ + d, columns, padded_width_};
      loops_.multiply(
          {grads, stride_, 1, {sliced_ + d * strip_rows_, count_, lanes_}, out, first_ != 0});
    }
  }

  void WriteByQueries(int64_t row) {
    T* const sum = parts_ + row * width_;
    if (tasks_ == 0) std::fill_n(sum, width_ * lanes_, 0);
    for (int64_t task = 1; task < tasks_; ++task)
      Active<Codec<T>>().add({sum + task * strip_rows_ * width_, kTypeOf<T>}, width_ * lanes_, sum);
    for (int64_t i = 0; i < RowsFrom(row); ++i) {
      const int64_t query = first_ + row + i;
      const T* const positive =
          job_.positives.data ? job_.positives.As<T>() + query * width_ : nullptr;
      const T by_positive = job_.by_positive.As<T>()[query];
      T* const to = job_.by_queries.As<T>() + query * width_;
      for (int64_t d = 0; d < width_; ++d)
        to[d] = sum[d * lanes_ + i] + (positive ? by_positive * positive[d] : 0);
    }
  }

  using Pair = typename Exclusions<T>::Pair;
  static constexpr T kLowest = std::numeric_limits<T>::lowest();

  const ProductJob& job_;
  const Pool& pool_;
  const ProductLoops<T> loops_ = Active<ProductLoops<T>>();
  const Exclusions<T> exclusions_{job_};
  const bool has_gradient_ = job_.by_queries.data || job_.by_candidates.data || job_.by_bias.data;
  const int64_t lanes_ = loops_.lanes, width_ = job_.width;
  const int64_t padded_width_ = DivideUp(width_, lanes_) * lanes_;
  const bool is_padded_ = job_.by_candidates.data && padded_width_ != width_;
  const int64_t tiles_ = DivideUp(job_.columns, kTileColumns),
                tasks_ = std::min(tiles_, kMostTasks);
  // About equal, so that the threads end together.
  const int64_t tile_columns_ =
      DivideUp(job_.columns, Max<int64_t>(tiles_, 1) * kTileStep) * kTileStep;
  const int64_t strip_rows_ = StripRows();
  // An odd number of cache lines, so that a panel's rows spread over the whole cache.
  const int64_t stride_ = strip_rows_ + 64 / sizeof(T);

  // Of the strip.
  int64_t first_ = 0, count_ = 0;
  std::vector<Pair> pairs_;
  const Buffer<T> transposed_{strip_rows_ * width_}, positives_{strip_rows_ * width_};
  const Buffer<T> sliced_{strip_rows_ * padded_width_};  // The queries, in panels of their columns.
  const Buffer<T> own_{strip_rows_}, low_{strip_rows_}, high_{strip_rows_};
  const Buffer<Key<T>> keys_{strip_rows_}, earlier_{strip_rows_};
  const Buffer<T> logits_{has_gradient_ ? job_.columns * stride_ : 0};
  // For each tile and query.
  const Buffer<T> factors_{tiles_ * strip_rows_}, sums_{tiles_ * strip_rows_};
  const Buffer<T> not_below_{tiles_ * strip_rows_}, above_{tiles_ * strip_rows_};
  // Each task's part of the gradient by the queries, transposed.
  const Buffer<T> parts_{job_.by_queries.data ? (tasks_ + 1) * strip_rows_ * width_ : 0};
  const Buffer<T> padded_{is_padded_ ? job_.columns * padded_width_ : 0};  // By the candidates.
};

}  // namespace
}  // namespace tf_ops::cpu

void tf_ops::ProductJob::Run(const cpu::Pool& pool) const {
  queries.type == Type::kFloat64 ? cpu::Products<double>(*this, pool).Run()
                                 : cpu::Products<float>(*this, pool).Run();
}
