// One row of Adafactor's two passes over a matrix.
#include "tf_ops/kernels/factored_moment/simd.h"

#include "tf_ops/kernels/cpu/simd/formats.h"
#include "tf_ops/kernels/factored_moment/job.h"

namespace tf_ops::cpu::TF_OPS_ISA {

// The sums are float64, because a column's has a term for every row of a table.
template <typename T>
double AddSquares(const T* grad, int64_t size, T grad_scale, T clip_value, double* by_column) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < size; ++i) {
    const double square = ClippedSquare(grad[i], grad_scale, clip_value);
    by_column[i] += square;
    sum += square;
  }
  return sum;
}

template <typename T>
void Multiply(const T* from, int64_t size, T factor, Array to) {
  WithFormat<T>(to, [&](auto format, auto* data) TF_OPS_BODY {
    ForEachVec<T>(size, [&](int64_t i, int lanes) TF_OPS_BODY {
      format.Store(Vec<T>::Load(from + i, lanes) * factor, data + i, lanes);
    });
  });
}

}  // namespace tf_ops::cpu::TF_OPS_ISA

namespace tf_ops::cpu {

template <typename T>
template <Isa>
FactorLoops<T> FactorLoops<T>::Make() {
  using namespace TF_OPS_ISA;
  return {AddSquares<T>, Multiply<T>};
}

TF_OPS_INSTANTIATE(FactorLoops);

}  // namespace tf_ops::cpu
