#include "tf_ops/kernels/update/cpu/apply.h"

#include <utility>

#include "tf_ops/kernels/core/rounding.h"
#include "tf_ops/kernels/cpu/walker.h"
#include "tf_ops/kernels/update/cpu/untrained_rows.h"

namespace tf_ops::cpu {
namespace {

// One set of constants for all targets, or one each where they differ.
std::vector<Constants<double>> PrepareConstants(const Job& job) {
  const int num_scalars = job.rule->scalars.size();
  const bool each = job.rule->settle != nullptr ||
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

std::vector<Turn> TurnsOf(const Job& job, const std::vector<Constants<double>>& constants) {
  std::vector<Turn> turns;
  for (size_t i = 0; i < job.targets.size(); ++i) {
    const double step = constants[constants.size() > 1 ? i : 0].options.turn;
    turns.push_back(Turn::Of(job.targets[i].grad.rows, job.targets[i].turns, step));
  }
  return turns;
}

template <typename T>
class Updater {
 public:
  Updater(const Job& job, const Pool& pool)
      : job_(job),
        constants_(PrepareConstants(job)),
        plan_(job.targets, job.repeats, job.features.absent_rows, pool, rowwise_,
              TurnsOf(job, constants_)) {}

  void Run() {
    const std::vector<Task>& tasks = plan_.tasks();
    if (!job_.sums && !job_.rule->settle) return Update(0, tasks.size());

    // Measure and update a few variables at a time, so that later passes find them in cache.
    constexpr int64_t kWaveElements = 256 << 10;
    found_.resize(tasks.size());
    for (Wave wave = {}; wave.end_target < job_.targets.size();) {
      wave = {wave.end_target, wave.end_target, wave.end_task, wave.end_task};
      for (int64_t elements = 0; elements < kWaveElements && wave.end_target < job_.targets.size();
           ++wave.end_target) {
        while (IsTaskOf(wave.end_task, wave.end_target))
          elements += tasks[wave.end_task++].elements;
      }
      for (size_t pass = 0; pass < job_.rule->passes.size(); ++pass) Measure(wave, pass);
      if (!job_.sums) Update(wave.first_task, wave.end_task);
    }
  }

 private:
  struct Wave {
    size_t first_target, end_target, first_task, end_task;
  };

  bool IsTaskOf(size_t task, size_t target) const {
    return task < plan_.tasks().size() && plan_.tasks()[task].target == int(target);
  }

  void Update(int64_t begin, int64_t end) {
    plan_.Run(begin, end, [&](int64_t i) {
      const Task& task = plan_.tasks()[i];
      RunTask(task, 0, OnlyDecays(task) ? keep_.update : loops_.update);
    });
  }

  bool OnlyDecays(const Task& task) const {
    return task.kind == Task::kTurn && !job_.features.turn_l2;
  }

  // The tasks' results merge in their order, which no number of threads changes.
  void Measure(Wave wave, int pass) {
    const std::vector<Reduction>& reductions = job_.rule->passes[pass];
    Measured<double> nothing = {};
    for (size_t r = 0; r < reductions.size(); ++r) nothing.of[r] = Neutral<double>(reductions[r]);
    plan_.Run(wave.first_task, wave.end_task, [&](int64_t i) {
      Measured<double> found = found_[i] = nothing;
      if (OnlyDecays(plan_.tasks()[i])) return;
      RunTask(plan_.tasks()[i], pass,
              [&](const Operands<T>& operands, const auto* runs, int count) {
                loops_.measure(operands, runs, count, found.of);
                for (int r = 0; r < count; ++r) found.size += runs[r].size;
              });
      found_[i] = found;
    });
    for (size_t target = wave.first_target, i = wave.first_task; target < wave.end_target;
         ++target) {
      Measured<double> total = nothing;
      for (; IsTaskOf(i, target); total.size += found_[i++].size) {
        for (size_t r = 0; r < reductions.size(); ++r)
          total.of[r] = Merge(reductions[r], total.of[r], found_[i].of[r]);
      }
      if (job_.sums) std::copy_n(total.of, 2, job_.sums + 2 * target);
      if (!job_.sums) Settle(target, pass, total);
    }
  }

  void Settle(int target, int pass, const Measured<double>& total) {
    double slots[kMaxState] = {};
    const auto each_slot = [&](auto visit) {
      for (int s = 1; s < num_state_; ++s) {
        if (job_.rule->extent(s) == Extent::kVariable)
          visit(slots[s], *static_cast<T*>(job_.targets[target].state[s].data));
      }
    };
    each_slot([](double& value, T stored) { value = stored; });
    job_.rule->settle(pass, total, constants_[target], slots);
    each_slot([](double value, T& stored) { stored = value; });
  }

  // Calls loop(operands, runs, count) for all of the task.
  template <typename Loop>
  void RunTask(const Task& task, int pass, Loop loop) const {
    const Target& target = job_.targets[task.target];
    Operands<T> operands = OperandsOf(task);
    operands.pass = pass;
    Constants<double> in_turn;
    if (task.kind == Task::kTurn) {
      in_turn = *operands.constants;
      in_turn.options = in_turn.options.ForRows(false);
      operands.constants = &in_turn;
      operands.features = job_.features.WithTurn();
    }
    if (rowwise_ && !operands.whole_rows && !OnlyDecays(task)) AccumulateRows(task, operands);
    const auto visit = [&](const cpu::Run<T>* runs, int count) { loop(operands, runs, count); };
    const bool skip_untrained = task.kind == Task::kAllRows && KeepsUntrainedRows(operands);
    if (!skip_untrained) return Walk<T>(plan_, task, target, visit, num_state_);
    const auto visit_trained = [&](const cpu::Run<T>* runs, int count) {
      for (int i = 0; i < count; ++i) {
        SkipUntrained(target.state + 1, num_state_ - 1, runs[i], [&](cpu::Run<T> part, bool dense) {
          operands.streaming = dense;
          visit(&part, 1);
        });
      }
    };
    Walk<T>(plan_, task, target, visit_trained, num_state_);
  }

  // Whether rows without a gradient, whose slots are zero, stay as they are. A rule may promise so
  // only for ordinary values, not for an epsilon of zero or a scale of NaN. So one element tries.
  bool KeepsUntrainedRows(Operands<T> operands) const {
    if (!job_.rule->keeps_untrained_rows || job_.features.average) return false;
    const Options<double>& options = operands.constants->options;
    if (options.decay != 0 || options.l2_penalty != 0) return false;
    std::array<T, kMaxState> state = {1};
    const auto before = state;
    operands.mixed = false;
    for (int s = 0; s < num_state_; ++s) operands.state[s] = {&state[s], {kTypeOf<T>}};
    const cpu::Run<T> element = {0, 1, nullptr};
    loops_.update(operands, &element, 1);
    return state == before;
  }

  // For a row-wise rule whose runs may be parts of rows, the sums need a pass of their own.
  void AccumulateRows(const Task& task, const Operands<T>& operands) const {
    const int64_t width = operands.width;
    T* const slot = static_cast<T*>(operands.state[row_slot_].data);
    double squares = 0;
    Walk<T>(plan_, task, job_.targets[task.target], [&](const cpu::Run<T>* runs, int count) {
      for (int i = 0; i < count; ++i) {
        if (runs[i].grad == nullptr && !operands.features.l2) continue;
        ForEachRow(runs[i], width, [&](int64_t row, cpu::Run<T> part) {
          loops_.measure(operands, &part, 1, &squares);
          if (part.offset + part.size < (row + 1) * width) return;
          slot[row] = job_.rule->accumulate(slot[row], std::exchange(squares, 0) / width);
        });
      }
    });
  }

  Operands<T> OperandsOf(const Task& task) const {
    const Target& target = job_.targets[task.target];
    Operands<T> operands{job_.features, &constants_[constants_.size() > 1 ? task.target : 0],
                         job_.rule};
    operands.streaming = task.kind != Task::kNamedRows && task.kind != Task::kOwnedSlices;
    operands.width = target.grad.width;
    operands.whole_rows = task.kind != Task::kElements && operands.width <= kLongestWholeRow;
    const Options<double>& options = operands.constants->options;
    for (int s = 0; s < num_state_; ++s) {
      const State state = operands.state[s] = target.state[s];
      operands.mixed |= state.format.type != kTypeOf<T>;
      if (state.format.rounding != Rounding::kStochastic) continue;
      operands.noise_keys[s] =
          NoiseKey(LowWord(options.rounding_seed), LowWord(options.rounding_step), s);
    }
    return operands;
  }

  const Job& job_;
  const int row_slot_ = job_.rule->SlotOf(Extent::kRow);
  const bool rowwise_ = row_slot_ > 0;
  std::vector<Constants<double>> constants_;
  const Plan plan_;
  std::vector<Measured<double>> found_;  // By each task, in the pass under way.
  const int num_state_ = job_.num_state();
  const RuleLoops<T> loops_ = job_.rule->program ? Active<UpdateLoops<T>>().interpreter
                                                 : Active<UpdateLoops<T>>().rules[job_.rule->index];
  const RuleLoops<T> keep_ = Active<UpdateLoops<T>>().rules[KeepRule().index];
};

}  // namespace

double ReadScalar(const Scalar& scalar, int64_t variable) {
  return scalar.Read(variable, [](Array half) {
    float wide;
    Active<Codec<float>>().load(half, 1, &wide);
    return wide;
  });
}

}  // namespace tf_ops::cpu

void tf_ops::Job::Run(const cpu::Pool& pool) const {
  if (IsInteger(targets[0].state[0].format.type)) return cpu::AddIntegers(*this, pool);
  float64 ? cpu::Updater<double>(*this, pool).Run() : cpu::Updater<float>(*this, pool).Run();
}
