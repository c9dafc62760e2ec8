// What the checks share. With ON_GPU they run on a GPU; without, on a simulated grid.
#pragma once

#include <string>

#include "tests/native/memory.h"
#include "tf_ops/kernels/cpu/pool.h"
#include "tf_ops/kernels/update/cpu/apply.h"

namespace tf_ops {

inline constexpr Type kFloats[] = {Type::kFloat32, Type::kFloat64, Type::kFloat16, Type::kBFloat16};
inline const cpu::Pool pool;
inline int passed = 0, failed = 0;

inline Type Wide(Type type) { return type == Type::kFloat64 ? type : Type::kFloat32; }

inline void Expect(const std::string& name, bool holds) {
  if (!holds) printf("%s: wrong\n", name.c_str());
  ++(holds ? passed : failed);
}

// Two 16-bit results may be rounded apart by one unit in the last place.
inline double Tolerance(Type precision) {
  return IsInteger(precision)          ? 0
         : precision == Type::kFloat64 ? 1e-12
         : precision == Type::kFloat32 ? 1e-5
         : precision == Type::kFloat16 ? 0x1p-10
                                       : 0x1p-7;
}

inline double At(Array array, int64_t i) {
  if (!IsInteger(array.type)) return cpu::ReadScalar({array + i}, 0);
  int64_t low_bytes = 0;
  memcpy(&low_bytes, (array + i).data, SizeOf(array.type));
  return low_bytes;
}

// An element may be off by `relative` times its own size, plus `absolute`.
inline void CompareWithin(const std::string& name, Array actual, Array expected, int64_t size,
                          double relative, double absolute) {
  for (int64_t i = 0; i < size; ++i) {
    const double a = At(actual, i), b = At(expected, i);
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    if (std::isfinite(b) && std::abs(a - b) <= relative * std::abs(b) + absolute) continue;
    printf("%s: element %ld is %.9g, but %.9g on the CPU\n", name.c_str(), i, a, b);
    ++failed;
    return;
  }
  ++passed;
}

// For values of one scale, relative to the largest.
inline void Compare(const std::string& name, Array actual, Array expected, int64_t size,
                    Type precision) {
  double scale = 1;
  for (int64_t i = 0; i < size; ++i) {
    if (std::isfinite(At(expected, i))) scale = std::max(scale, std::abs(At(expected, i)));
  }
  CompareWithin(name, actual, expected, size, 0, Tolerance(precision) * scale);
}

// Each takes whether to add the sizes of real models, which are too slow on the simulated grid.
void CheckUpdates(bool real_sizes);
void CheckLosses(bool real_sizes);
void CheckLookups(bool real_sizes);

}  // namespace tf_ops
