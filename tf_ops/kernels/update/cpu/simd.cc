#include "tf_ops/kernels/update/cpu/simd.h"

#include "tf_ops/kernels/update/cpu/program_loop.h"
#include "tf_ops/kernels/update/cpu/rule_loops.h"
#include "tf_ops/kernels/update/rules/all.h"

namespace tf_ops::cpu::TF_OPS_ISA {

template <typename T, typename... Rules>
const RuleLoops<T>* LoopsOfRules(rules::List<Rules...>) {
  static constexpr RuleLoops<T> kTable[] = {LoopsOfRule<Rules, T>()...};
  return kTable;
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

namespace tf_ops::cpu {

template <typename T>
template <Isa>
UpdateLoops<T> UpdateLoops<T>::Make() {
  using namespace TF_OPS_ISA;
  return {LoopsOfRules<T>(rules::All()), {InterpretUpdate<T>, InterpretPass<T>}, CountZeroBytes};
}

TF_OPS_INSTANTIATE(UpdateLoops);

}  // namespace tf_ops::cpu
