// Scatter-add on integers. Unsigned addition wraps around, and is right for signed numbers too.
#include "tf_ops/kernels/gpu/sort.h"
#include "tf_ops/kernels/update/gpu/loops.h"

namespace tf_ops::gpu {
namespace {

// For SumRuns.
template <typename Unsigned>
struct Updates {
  using Sum = RunSum<Unsigned, 1>;
  Source grad;
  int64_t columns;
  Unsigned* var;

  TF_OPS_INLINE Sum Read(int64_t key, int64_t column) const {
    return {
        {{grad.values.As<Unsigned>()[grad.broadcast ? 0 : grad.slice(key) * columns + column]}}};
  }

  TF_OPS_INLINE void Write(Span row, int64_t column, const Sum& total) const {
    var[grad.row(row.begin) * columns + column] += total.sum.lane[0];
  }
};

template <typename Unsigned>
void Add(const Target& target, const Device& device) {
  const Source grad = MakeSource(target.grad, Repeats::kInOrder, AbsentRows::kSkip, device);
  Unsigned* const var = target.state[0].array().As<Unsigned>();
  SumRuns(RowRuns{grad}, Updates<Unsigned>{grad, grad.width, var}, device);
}

}  // namespace

void AddIntegers(const Job& job, const Device& device) {
  constexpr decltype(&Add<uint8_t>) kByLogSize[] = {Add<uint8_t>, Add<uint16_t>, Add<uint32_t>,
                                                    Add<uint64_t>};
  const Target& target = job.targets[0];
  if (!target.grad.has_slices()) return;
  kByLogSize[__builtin_ctz(SizeOf(target.state[0].format.type))](target, device);
}

}  // namespace tf_ops::gpu
