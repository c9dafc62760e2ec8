#include "tf_ops/kernels/cpu/isa.h"

#include <cstdlib>

namespace tf_ops::cpu {

// Each is defined by simd/loops.cc, compiled with TF_OPS_ISA set to the namespace's name.
// clang-format off
namespace baseline { template <typename T> Loops<T> MakeLoops(); }
namespace avx2 { template <typename T> Loops<T> MakeLoops(); }
namespace avx512 { template <typename T> Loops<T> MakeLoops(); }
// clang-format on

std::vector<std::string> SupportedIsas() {
  std::vector<std::string> names = {"baseline"};
#if defined(__x86_64__) && !defined(TF_OPS_BASELINE_ONLY)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) names.push_back("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    names.push_back("avx512");
  }
#endif
  return names;
}

const std::string& ActiveIsa() {
  static const auto* active = new std::string([] {
    const std::vector<std::string> supported = SupportedIsas();
    const char* forced = std::getenv("TF_OPS_ISA");
    for (const std::string& name : supported) {
      if (forced != nullptr && name == forced) return name;
    }
    return supported.back();  // The Python loader rejects any other TF_OPS_ISA.
  }());
  return *active;
}

template <typename T>
const Loops<T>& ActiveLoops() {
  static const Loops<T> loops = [] {
#if defined(__x86_64__) && !defined(TF_OPS_BASELINE_ONLY)
    if (ActiveIsa() == "avx512") return avx512::MakeLoops<T>();
    if (ActiveIsa() == "avx2") return avx2::MakeLoops<T>();
#endif
    return baseline::MakeLoops<T>();
  }();
  return loops;
}

template const Loops<float>& ActiveLoops();
template const Loops<double>& ActiveLoops();

}  // namespace tf_ops::cpu
