#include "tf_ops/kernels/norms/simd.h"

#include "tf_ops/kernels/cpu/simd/vec.h"

namespace tf_ops::cpu::TF_OPS_ISA {

template <typename T>
double SumSquares(const Run<T>* runs, int count, T scale) {
  Vec<T> sum = 0, other = 0;  // Taken in turns, so that an addition need not wait for the last.
  for (int r = 0; r < count; ++r) {
    ForEachVec<T>(runs[r].size, [&](int64_t i, int lanes) TF_OPS_BODY {
      const Vec<T> value = Vec<T>::Load(runs[r].grad + i, lanes) * scale;
      const Vec<T> next = other + value * value;
      other = sum;
      sum = next;
    });
  }
  return (sum + other).Sum();
}

}  // namespace tf_ops::cpu::TF_OPS_ISA

namespace tf_ops::cpu {

template <typename T>
template <Isa>
NormLoops<T> NormLoops<T>::Make() {
  using namespace TF_OPS_ISA;
  return {SumSquares<T>};
}

TF_OPS_INSTANTIATE(NormLoops);

}  // namespace tf_ops::cpu
