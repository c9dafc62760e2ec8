// Scatter-add on integers, which the rules' floating-point arithmetic cannot do.
#include "tf_ops/kernels/cpu/walker.h"
#include "tf_ops/kernels/update/cpu/apply.h"

namespace tf_ops::cpu {
namespace {

// Unsigned addition wraps around, and gives the right bits for signed numbers too.
template <typename Unsigned>
void AddSlices(const Target& target, const Task& task) {
  const Gradient grad = target.grad;
  const Array var = target.state[0].array();
  ForEachOwnedSlice(
      grad, task, [&](int64_t, int64_t row) { PrefetchRow(var, row * grad.width, grad.width); },
      [&](int64_t slice, int64_t row) {
        Unsigned* to = var.As<Unsigned>() + row * grad.width;
        const Unsigned* from = grad.slice(slice).As<Unsigned>();
        for (int64_t i = 0; i < grad.width; ++i) to[i] += from[grad.broadcast ? 0 : i];
      });
}

}  // namespace

void AddIntegers(const Job& job, const Pool& pool) {
  constexpr decltype(&AddSlices<uint8_t>) kByLogSize[] = {AddSlices<uint8_t>, AddSlices<uint16_t>,
                                                          AddSlices<uint32_t>, AddSlices<uint64_t>};
  const Plan plan(job.targets, Repeats::kInOrder, AbsentRows::kSkip, pool);
  plan.Run(0, plan.tasks().size(), [&](int64_t i) {
    const Task& task = plan.tasks()[i];
    const Target& target = job.targets[task.target];
    kByLogSize[__builtin_ctz(SizeOf(target.state[0].format.type))](target, task);
  });
}

}  // namespace tf_ops::cpu
