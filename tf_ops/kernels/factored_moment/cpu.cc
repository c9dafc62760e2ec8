#include <numeric>

#include "tf_ops/kernels/cpu/walker.h"
#include "tf_ops/kernels/factored_moment/job.h"
#include "tf_ops/kernels/factored_moment/simd.h"

namespace tf_ops::cpu {
namespace {

// A matrix with this many rows sums its columns in float64 scratch space, which is then at most a
// thirty-second of its size. One with fewer adds straight to the estimates.
constexpr int64_t kManyRows = 64;
constexpr int64_t kTaskElements = 32 << 10;

template <typename T>
class Factor {
 public:
  Factor(const FactorJob& job, const Pool& pool)
      : job_(job),
        pool_(pool),
        targets_({Target{{}, job.grad}}),
        plan_(targets_, Repeats::kSum, AbsentRows::kSkip, pool),
        by_column_(job.rows >= kManyRows ? job.batch * job.columns : 0),
        row_means_(job.rows >= kManyRows ? job.batch : 0) {}

  void Run() {
    Decay(row_, job_.batch * job_.rows);
    Decay(column_, job_.batch * job_.columns);
    AddSquares();
    for (size_t i = 0; i < by_column_.size(); ++i) column_[i] += take_ / job_.rows * by_column_[i];
    for (size_t matrix = 0; matrix < row_means_.size(); ++matrix)
      row_means_[matrix] = RowMean(matrix);
    WriteMoment();
  }

 private:
  // The step of estimates whose gradient is zero.
  void Decay(T* estimates, int64_t count) const {
    const FactorScalars<double> scalars = *job_.scalars;
    for (int64_t i = 0; i < count; ++i) estimates[i] = scalars.Blend(estimates[i], 0, 1);
  }

  // On one thread, since every row adds to every column. The ops of several variables run side by
  // side.
  void AddSquares() {
    const auto add_run = [&](cpu::Run<T> run) {
      int64_t row = run.offset / job_.columns, column = run.offset % job_.columns;
      for (int64_t done = 0, size; done < run.size; done += size, ++row, column = 0) {
        size = std::min(run.size - done, job_.columns - column);
        const double sum = AddPart(run.grad + done, size, row / job_.rows * job_.columns + column);
        row_[row] += take_ / job_.columns * sum;
      }
    };
    for (const Task& task : plan_.tasks()) {
      Walk<T>(plan_, task, targets_[0], [&](const cpu::Run<T>* runs, int count) {
        std::for_each(runs, runs + count, add_run);
      });
    }
  }

  // Adds part of a row to the columns from `first` on, and returns the sum of its squares.
  double AddPart(const T* grad, int64_t size, int64_t first) {
    const T scale = job_.scalars->grad_scale, clip = job_.scalars->clip_value;
    if (!by_column_.empty()) return loops_.add_squares(grad, size, scale, clip, &by_column_[first]);
    constexpr int64_t kTile = 256;
    const double weight = take_ / job_.rows;
    double sum = 0, squares[kTile];
    for (int64_t start = 0; start < size; start += kTile) {
      const int64_t count = std::min(kTile, size - start);
      std::fill_n(squares, count, 0);
      sum += loops_.add_squares(grad + start, count, scale, clip, squares);
      for (int64_t i = 0; i < count; ++i) column_[first + start + i] += weight * squares[i];
    }
    return sum;
  }

  double RowMean(int64_t matrix) const {
    const T* first = row_ + matrix * job_.rows;
    return std::accumulate(first, first + job_.rows, 0.0) / job_.rows;
  }

  void WriteMoment() const {
    const int64_t rows = job_.batch * job_.rows;
    const int64_t step = std::max<int64_t>(1, kTaskElements / job_.columns);
    pool_.Run((rows + step - 1) / step, pool_.ThreadsFor(job_.grad.size()), [&](int64_t task) {
      double mean = 0;
      for (int64_t i = task * step; i < std::min(rows, (task + 1) * step); ++i) {
        const int64_t matrix = i / job_.rows;
        if (i == task * step || i == matrix * job_.rows) {
          mean = row_means_.empty() ? RowMean(matrix) : row_means_[matrix];
        }
        loops_.multiply(column_ + matrix * job_.columns, job_.columns, row_[i] / mean,
                        job_.moment + i * job_.columns);
      }
    });
  }

  const FactorJob& job_;
  const Pool& pool_;
  const std::vector<Target> targets_;
  const Plan plan_;
  std::vector<double> by_column_, row_means_;
  T* const row_ = job_.row.As<T>();
  T* const column_ = job_.column.As<T>();
  const double take_ = 1 - job_.scalars->beta2;
  const FactorLoops<T>& loops_ = Active<FactorLoops<T>>();
};

}  // namespace
}  // namespace tf_ops::cpu

void tf_ops::FactorJob::Run(const cpu::Pool& pool) const {
  moment.type == Type::kFloat64 ? cpu::Factor<double>(*this, pool).Run()
                                : cpu::Factor<float>(*this, pool).Run();
}
