// Linked into the op library, beside the loops.
#include "tf_ops/kernels/gpu/grid.h"

extern "C" {

void StandinLaunch(int work, void (*run)(const void*, int64_t), const void* kernel, size_t bytes,
                   int64_t blocks, const char* constants, const char* constants_end);
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _end[] __attribute__((visibility("hidden")));

// A fault that the stand-in must catch, for its own tests.
__attribute__((visibility("default"))) void standin_hand_host_memory_to_a_loop() {
  tf_ops::gpu::Copy(new char, new char(), 1, {});
}
}

void tf_ops::gpu::Simulate(Work work, void (*run)(const void*, int64_t), const void* kernel,
                           size_t bytes, int64_t blocks) {
  StandinLaunch(int(work), run, kernel, bytes, blocks, __ehdr_start, _end);
}
