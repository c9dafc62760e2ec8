#include "tf_ops/kernels/gpu/grid.h"

namespace tf_ops::gpu {

void Copy(void* to, const void* from, int64_t bytes, const Device& device) {
#ifdef __CUDACC__
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice,
                        static_cast<cudaStream_t>(device.stream)));
#else
  ForEach(device, bytes,
          [=](int64_t i) { static_cast<char*>(to)[i] = static_cast<const char*>(from)[i]; });
#endif
}

}  // namespace tf_ops::gpu
