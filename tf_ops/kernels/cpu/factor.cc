#include "tf_ops/kernels/cpu/factor.h"

#include "tf_ops/kernels/cpu/walker.h"

namespace tf_ops::cpu {
namespace {

// On one thread, since every row adds to every column. The ops of several variables run side by
// side.
template <typename T>
void SumSquares(const FactorJob& job, const Pool& pool, double* by_row, double* by_column) {
  std::vector<Target> targets(1);
  targets[0].grad = job.grad;
  const Plan plan(targets, Repeats::kSum, AbsentRows::kSkip, pool);
  const auto add_squares = ActiveLoops<T>().add_squares;
  const auto add_run = [&](Run<T> run) {
    int64_t row = run.offset / job.columns, column = run.offset % job.columns;
    for (int64_t done = 0, size; done < run.size; done += size, ++row, column = 0) {
      size = std::min(run.size - done, job.columns - column);
      by_row[row] +=
          add_squares(run.grad + done, size, job.scalars->grad_scale, job.scalars->clip_value,
                      by_column + row / job.rows * job.columns + column);
    }
  };
  for (const Task& task : plan.tasks()) {
    Walk<T>(plan, task, targets[0],
            [&](const Run<T>* runs, int count) { std::for_each(runs, runs + count, add_run); });
  }
}

template <typename T>
void Factor(const FactorJob& job, const Pool& pool) {
  const int64_t all_rows = job.batch * job.rows, all_columns = job.batch * job.columns;
  std::vector<double> by_row(all_rows), by_column(all_columns), row_means(job.batch);
  SumSquares<T>(job, pool, by_row.data(), by_column.data());

  T *row = job.row.As<T>(), *column = job.column.As<T>();
  for (int64_t i = 0; i < all_rows; ++i) {
    row[i] = job.scalars->Blend(row[i], by_row[i], job.columns);
    row_means[i / job.rows] += double{row[i]} / job.rows;
  }
  for (int64_t i = 0; i < all_columns; ++i) {
    column[i] = job.scalars->Blend(column[i], by_column[i], job.rows);
  }
  const int64_t step = std::max<int64_t>(1, (32 << 10) / job.columns);
  pool.Run((all_rows + step - 1) / step, pool.ThreadsFor(job.grad.size()), [&](int64_t task) {
    for (int64_t i = task * step; i < std::min(all_rows, (task + 1) * step); ++i) {
      const int64_t matrix = i / job.rows;
      ActiveLoops<T>().multiply(column + matrix * job.columns, job.columns,
                                row[i] / row_means[matrix], job.moment + i * job.columns);
    }
  });
}

}  // namespace

void FactorMoment(const FactorJob& job, const Pool& pool) {
  job.moment.type == Type::kFloat64 ? Factor<double>(job, pool) : Factor<float>(job, pool);
}

}  // namespace tf_ops::cpu
