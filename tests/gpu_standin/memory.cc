#include "tests/gpu_standin/memory.h"

#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace standin {
namespace {

char* const base = static_cast<char*>(
    mmap(nullptr, 2 * kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
std::atomic<size_t> used = 0;
int accesses = 0;
std::mutex mutex;

// The launch that this thread is running.
struct Launch {
  const char *kernel, *kernel_end;
  const char* stack;  // Its threads' own variables lie below this.
  const char *constants, *constants_end;
};
thread_local const Launch* launch __attribute__((tls_model("initial-exec"))) = nullptr;

void Check(const char* address) {
  if (launch == nullptr || (address >= base && address < base + used)) return;
  if (address >= launch->kernel && address < launch->kernel_end) return;
  if (address < launch->stack && address > launch->stack - (1 << 20)) return;
  if (address >= launch->constants && address < launch->constants_end) return;
  fprintf(stderr, "A CUDA loop was handed host memory: %p\n", address);
  abort();
}

}  // namespace

std::atomic<int64_t> counts[kCounts];

// TensorFlow asks for a few large regions, and keeps them.
void* Allocate(size_t bytes) {
  const std::lock_guard lock(mutex);
  bytes = (bytes + 4095) / 4096 * 4096;
  if (used + bytes > 2 * kBytes) return nullptr;
  if (accesses > 0) mprotect(base + used, bytes, PROT_READ | PROT_WRITE);
  used += bytes;
  return base + used - bytes;
}

Access::Access() {
  const std::lock_guard lock(mutex);
  if (accesses++ == 0) mprotect(base, used, PROT_READ | PROT_WRITE);
}

Access::~Access() {
  const std::lock_guard lock(mutex);
  if (--accesses == 0) mprotect(base, used, PROT_NONE);
}

}  // namespace standin

// Returns one of the counts, and sets it to zero.
extern "C" int64_t standin_take_count(int index) { return standin::counts[index].exchange(0); }

// `constants` is the image of the library that holds the loops.
extern "C" void StandinLaunch(int work, void (*run)(const void*, int64_t), const char* kernel,
                              size_t bytes, int64_t blocks, const char* constants,
                              const char* constants_end) {
  using namespace standin;
  ++counts[work];
  const Access access;
  const Launch own = {kernel, kernel + bytes, static_cast<char*>(__builtin_frame_address(0)),
                      constants, constants_end};
  launch = &own;
  run(kernel, blocks);
  launch = nullptr;
}

// Under -fsanitize=kernel-address, the loops call these before each load and store.
#define CHECK_ACCESSES(size)                                                                    \
  extern "C" void __asan_load##size##_noabort(const char* address) { standin::Check(address); } \
  extern "C" void __asan_store##size##_noabort(const char* address) { standin::Check(address); }
CHECK_ACCESSES(1)
CHECK_ACCESSES(2)
CHECK_ACCESSES(4)
CHECK_ACCESSES(8)
CHECK_ACCESSES(16)
CHECK_ACCESSES(N)
extern "C" void __asan_handle_no_return() {}
