#include "tf_ops/kernels/cpu/apply.h"

#include "tf_ops/kernels/cpu/resting.h"
#include "tf_ops/kernels/cpu/walker.h"

namespace tf_ops::cpu {
namespace {

// One set of constants for all targets, or one each where they differ.
std::vector<Constants<double>> PrepareConstants(const Job& job) {
  const int num_scalars = job.rule->scalars.size();
  const bool each = job.rule->rate != nullptr ||
                    std::any_of(job.scalars, job.scalars + num_scalars,
                                [](const Scalar& scalar) { return scalar.per_variable; });
  std::vector<Constants<double>> constants(each ? job.targets.size() : 1);
  double values[kMaxScalars];
  for (size_t target = 0; target < constants.size(); ++target) {
    for (int i = 0; i < num_scalars; ++i) values[i] = ReadScalar(job.scalars[i], target);
    constants[target] = job.rule->prepare(values);
  }
  return constants;
}

template <typename T>
class Updater {
 public:
  Updater(const Job& job, const Pool& pool)
      : job_(job),
        plan_(job.targets, job.repeats, job.features.absent_rows, pool),
        constants_(PrepareConstants(job)) {}

  void Run() {
    const std::vector<Task>& tasks = plan_.tasks();
    if (job_.rule->rate == nullptr) return Update(0, tasks.size());

    // Measure and update a few variables at a time, so that the second pass finds them in cache.
    constexpr int64_t kWaveElements = 256 << 10;
    std::vector<Squares> squares(tasks.size());
    for (size_t begin = 0, end = 0; begin < tasks.size(); begin = end) {
      for (int64_t elements = 0; end < tasks.size(); elements += tasks[end++].elements) {
        if (elements >= kWaveElements && tasks[end].target != tasks[end - 1].target) break;
      }
      SetRates(begin, end, squares);
      Update(begin, end);
    }
  }

 private:
  static constexpr int64_t kTile = 256;

  void Update(int64_t begin, int64_t end) {
    plan_.Run(begin, end, [&](int64_t i) { RunTask(plan_.tasks()[i], true, loops_.update); });
  }

  void SetRates(int64_t begin, int64_t end, std::vector<Squares>& squares) {
    const std::vector<Task>& tasks = plan_.tasks();
    plan_.Run(begin, end, [&](int64_t i) {
      RunTask(tasks[i], false, [&](const Operands<T>& operands, const auto* runs, int count) {
        loops_.measure(operands, runs, count, &squares[i]);
      });
    });
    for (int64_t i = begin; i < end;) {
      const int target = tasks[i].target;
      Squares total;
      for (; i < end && tasks[i].target == target; ++i) {
        total.var += squares[i].var;
        total.direction += squares[i].direction;
      }
      Constants<double>& constants = constants_[target];
      constants.rate =
          job_.rule->rate(constants, total.var, total.direction, job_.targets[target].grad.size());
    }
  }

  // Calls loop(operands, runs, count) for all of the task.
  template <typename Loop>
  void RunTask(const Task& task, bool write, Loop loop) const {
    const Target& target = job_.targets[task.target];
    const bool streaming = task.kind == Task::kElements || task.kind == Task::kAllRows;
    Operands<T> operands{
        job_.features, &constants_[constants_.size() > 1 ? task.target : 0], streaming, {}};
    bool native = true;
    for (int s = 0; s < num_state_; ++s) {
      operands.state[s] = target.state[s].As<T>();
      native &= target.state[s].type == kTypeOf<T>;
    }
    const auto visit = [&](const cpu::Run<T>* runs, int count) {
      if (native) return loop(operands, runs, count);
      for (int i = 0; i < count; ++i) RunTiles(target, operands, runs[i], write, loop);
    };
    const bool skip_resting = task.kind == Task::kAllRows && job_.rule->rests_at_zero &&
                              operands.constants->options.decay == 0 && !job_.features.average;
    if (!skip_resting) return Walk<T>(plan_, task, target, num_state_, visit);
    Walk<T>(plan_, task, target, num_state_, [&](const cpu::Run<T>* runs, int count) {
      for (int i = 0; i < count; ++i) {
        SkipResting(target.state + 1, num_state_ - 1, runs[i], [&](cpu::Run<T> part, bool dense) {
          operands.streaming = dense;
          visit(&part, 1);
        });
      }
    });
  }

  // Widens 16-bit state a tile at a time, and rounds it once the rule has run.
  template <typename Loop>
  void RunTiles(const Target& target, Operands<T> operands, cpu::Run<T> run, bool write,
                Loop loop) const {
    alignas(64) T tiles[kMaxState][kTile];
    for (int64_t start = 0; start < run.size; start += kTile) {
      const int64_t size = std::min(kTile, run.size - start);
      for (int s = 0; s < num_state_; ++s) {
        const Array stored = target.state[s] + (run.offset + start);
        operands.state[s] = stored.type == kTypeOf<T> ? stored.As<T>() : tiles[s];
        if (stored.type != kTypeOf<T>) codec_.load(stored, size, tiles[s]);
      }
      const cpu::Run<T> tile = {0, size, run.grad ? run.grad + start : nullptr};
      loop(operands, &tile, 1);
      for (int s = 0; write && s < num_state_; ++s) {
        const Array stored = target.state[s] + (run.offset + start);
        if (stored.type != kTypeOf<T>) codec_.store(tiles[s], size, stored);
      }
    }
  }

  const Job& job_;
  const Plan plan_;
  std::vector<Constants<double>> constants_;
  const int num_state_ = job_.num_state();
  const RuleLoops<T> loops_ = ActiveLoops<T>().rules[job_.rule->index];
  const Codec<T> codec_ = ActiveLoops<T>().codec;
};

}  // namespace

double ReadScalar(const Scalar& scalar, int64_t variable) {
  return scalar.Read(variable, [](Array half) {
    float wide;
    ActiveLoops<float>().codec.load(half, 1, &wide);
    return wide;
  });
}

void Apply(const Job& job, const Pool& pool) {
  if (IsInteger(job.targets[0].state[0].type)) return AddIntegers(job, pool);
  job.float64 ? Updater<double>(job, pool).Run() : Updater<float>(job, pool).Run();
}

}  // namespace tf_ops::cpu
