// Reductions over runs of elements.
#pragma once

#include "tf_ops/kernels/cpu/isa.h"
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

inline int64_t CountZeroBytes(const char* const* arrays, int num_arrays, int64_t size) {
  constexpr int kBlock = 128, kBytes = sizeof(Vec<float>);
  typedef uint64_t Words __attribute__((vector_size(kBytes), aligned(1), may_alias));
  int64_t count = 0;
  for (; count + kBlock <= size; count += kBlock) {
    Words any = {};
    for (int a = 0; a < num_arrays; ++a) {  // Side by side, several streams arrive sooner.
#pragma GCC unroll 8
      for (int i = 0; i < kBlock; i += kBytes) {
        if (i % 64 == 0) __builtin_prefetch(arrays[a] + count + i + 4096);
        any |= *reinterpret_cast<const Words*>(arrays[a] + count + i);
      }
    }
#if defined(__AVX512F__)
    if (_mm512_test_epi64_mask(__m512i(any), __m512i(any))) break;
#elif defined(__AVX2__)
    if (!_mm256_testz_si256(__m256i(any), __m256i(any))) break;
#else
    if (any[0] | any[1]) break;
#endif
  }
  return count;
}

}  // namespace tf_ops::cpu::TF_OPS_ISA
