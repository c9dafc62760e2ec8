#include "tf_ops/kernels/cpu/walker.h"
#include "tf_ops/kernels/norms/job.h"
#include "tf_ops/kernels/norms/simd.h"

namespace tf_ops::cpu {
namespace {

template <typename T>
double SumTask(const Plan& plan, const Task& task, const Target& target, double scale) {
  double sum = 0;
  Walk<T>(plan, task, target, [&](const Run<T>* runs, int count) {
    sum += Active<NormLoops<T>>().sum_squares(runs, count, scale);
  });
  return sum;
}

}  // namespace
}  // namespace tf_ops::cpu

void tf_ops::NormsJob::Run(const cpu::Pool& pool) const {
  using namespace cpu;
  const Plan plan(targets, Repeats::kSum, AbsentRows::kSkip, pool);
  const std::vector<Task>& tasks = plan.tasks();
  std::vector<double> sums(tasks.size());
  plan.Run(0, tasks.size(), [&](int64_t i) {
    const Target& target = targets[tasks[i].target];
    const bool float64 = target.grad.values.type == Type::kFloat64;
    sums[i] = (float64 ? SumTask<double> : SumTask<float>)(plan, tasks[i], target, *scale);
  });
  std::fill(squares, squares + targets.size(), 0.0);
  for (size_t i = 0; i < tasks.size(); ++i) squares[tasks[i].target] += sums[i];
}
