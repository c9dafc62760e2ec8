#include <cstring>

#include "tf_ops/kernels/gpu/grid.h"

namespace tf_ops::gpu {

void Copy(void* to, const void* from, int64_t bytes, [[maybe_unused]] const Device& device) {
#ifdef __CUDACC__
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice,
                        static_cast<cudaStream_t>(device.stream)));
#else
  memcpy(to, from, bytes);
#endif
}

}  // namespace tf_ops::gpu
