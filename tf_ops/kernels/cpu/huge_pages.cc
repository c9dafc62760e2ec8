#include "tf_ops/kernels/cpu/huge_pages.h"

#include <sys/mman.h>

#include <cstdlib>
#include <fstream>
#include <string>

namespace tf_ops::cpu {
namespace {

constexpr int64_t kHugePage = 2 << 20;
constexpr int kCollapse = 25;  // MADV_COLLAPSE, of Linux 6.1. Older headers lack the name.

// MADV_COLLAPSE would pass over the system's setting, so this reads it.
bool Allowed() {
  static const bool allowed = [] {
    const char* wanted = std::getenv("TF_OPS_HUGE_PAGES");
    std::string modes;
    std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), modes);
    return !(wanted && std::string(wanted) == "0") && modes.find("[never]") == std::string::npos;
  }();
  return allowed;
}

void Advise(const void* data, int64_t bytes, int advice) {
  const auto start = reinterpret_cast<uintptr_t>(data);
  const uintptr_t begin = (start + kHugePage - 1) & -kHugePage, end = (start + bytes) & -kHugePage;
  if (begin < end && Allowed()) madvise(reinterpret_cast<void*>(begin), end - begin, advice);
}

}  // namespace

void PreferHugePages(const void* data, int64_t bytes) { Advise(data, bytes, MADV_HUGEPAGE); }

void HugePageMover::Visit(size_t i, const void* data, int64_t bytes) {
  if (bytes < kHugePage) return;
  {
    const std::lock_guard lock(mutex_);
    if (i >= seen_.size()) seen_.resize(i + 1);
    if (seen_[i].data != data) return void(seen_[i] = {data});
    if (seen_[i].moved) return;
    seen_[i].moved = true;
  }
  Advise(data, bytes, kCollapse);
}

}  // namespace tf_ops::cpu
