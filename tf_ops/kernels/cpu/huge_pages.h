// Asks Linux for 2 MiB pages. It may refuse, which costs only speed.
#pragma once

#include <sys/mman.h>

#include <cstdint>

namespace tf_ops::cpu {

inline void Advise(const void* data, int64_t bytes, int advice) {
  constexpr uintptr_t kHugePage = 2 << 20;
  const auto start = reinterpret_cast<uintptr_t>(data);
  const uintptr_t begin = (start + kHugePage - 1) & -kHugePage, end = (start + bytes) & -kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, advice);
}

// For memory that is not yet touched. A large fresh output otherwise spends more time in page
// faults than in arithmetic.
inline void PreferHugePages(const void* data, int64_t bytes) { Advise(data, bytes, MADV_HUGEPAGE); }

}  // namespace tf_ops::cpu
