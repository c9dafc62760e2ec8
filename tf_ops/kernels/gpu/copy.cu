#include "tf_ops/kernels/gpu/grid.h"

namespace tf_ops::gpu {

void Copy(void* to, const void* from, int64_t bytes, [[maybe_unused]] const Device& device) {
#ifdef __CUDACC__
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice,
                        static_cast<cudaStream_t>(device.stream)));
#else
  SimulateLibrary(Work::kCopy, [=] {
    for (int64_t i = 0; i < bytes; ++i)
      static_cast<char*>(to)[i] = static_cast<const char*>(from)[i];
  });
#endif
}

int64_t Fetch(const int64_t* number, [[maybe_unused]] const Device& device) {
  int64_t value;
#ifdef __CUDACC__
  const auto stream = static_cast<cudaStream_t>(device.stream);
  Check(cudaMemcpyAsync(&value, number, sizeof(value), cudaMemcpyDeviceToHost, stream));
  Check(cudaStreamSynchronize(stream));
#else
  // A simulated kernel can hand a number back in its own arguments.
  struct Transfer {
    const int64_t* from;
    mutable int64_t value;
    void operator()() const { value = *from; }
  };
  const Transfer transfer = {number, 0};
  SimulateLibrary(Work::kWait, transfer);
  value = transfer.value;
#endif
  return value;
}

}  // namespace tf_ops::gpu
