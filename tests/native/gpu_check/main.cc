// Every CUDA loop against the CPU loop.
//
// Usage: gpu_check real      Also at the sizes of real models.
//        gpu_check KERNELS   On the simulated grid. The checks must launch that many kernels.
#include "tests/native/gpu_check/compare.h"
#include "tests/native/simulate.h"

namespace tf_ops {
namespace {

void CheckCopy() {
  Arena arena;
  const Array from = arena.Random(1001, Type::kInt8, -9, 9),
              to = arena.Random(1001, Type::kInt8, 1, 2);
  void *source = from.data, *destination = to.data;
  arena.Upload(source, destination);
  gpu::Copy(destination, source, 1001, arena.device());
  arena.Download();
  Compare("copy", to, from, 1001, Type::kInt8);
}

}  // namespace
}  // namespace tf_ops

int main(int count, char** arguments) {
  using namespace tf_ops;
  const std::string argument = count > 1 ? arguments[1] : "";
  const bool real_sizes = argument == "real";
  CheckCopy();
  CheckUpdates(real_sizes);
  CheckLosses(real_sizes);
  CheckLookups(real_sizes);
  if (!real_sizes) {
    const std::string launched = std::to_string(launched_kernels.size());
    Expect("The checks launch " + launched + " kernels of " + argument, launched == argument);
  }
  printf("CUDA loops: %d comparisons agree with the CPU, and %d do not.\n", passed, failed);
  return failed != 0;
}
