#include "tf_ops/kernels/cpu/isa.h"

#include <cstdlib>

namespace tf_ops::cpu {

std::string IsaName(Isa isa) {
  constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};
  return kNames[int(isa)];
}

std::vector<Isa> SupportedIsas() {
  std::vector<Isa> isas = {Isa::baseline};
#if defined(__x86_64__) && !defined(TF_OPS_BASELINE_ONLY)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) isas.push_back(Isa::avx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    isas.push_back(Isa::avx512);
  }
#endif
  return isas;
}

Isa ActiveIsa() {
  static const Isa active = [] {
    const std::vector<Isa> supported = SupportedIsas();
    const char* forced = std::getenv("TF_OPS_ISA");
    for (const Isa isa : supported) {
      if (forced != nullptr && IsaName(isa) == forced) return isa;
    }
    return supported.back();  // The Python loader rejects any other TF_OPS_ISA.
  }();
  return active;
}

}  // namespace tf_ops::cpu
