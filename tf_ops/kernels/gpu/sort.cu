#include <algorithm>

#include "tf_ops/kernels/gpu/sort.h"

#ifdef __CUDACC__
#include <cub/device/device_radix_sort.cuh>
#endif

namespace tf_ops::gpu {

const uint64_t* Sort(uint64_t* keys, int64_t count, [[maybe_unused]] int begin, int end,
                     [[maybe_unused]] const Device& device) {
#ifdef __CUDACC__
  const auto stream = static_cast<cudaStream_t>(device.stream);
  cub::DoubleBuffer<uint64_t> buffers(keys, Allocate<uint64_t>(device, count));
  size_t bytes = 0;
  Check(cub::DeviceRadixSort::SortKeys(nullptr, bytes, buffers, count, begin, end, stream));
  Check(cub::DeviceRadixSort::SortKeys(device.allocate(bytes), bytes, buffers, count, begin, end,
                                       stream));
  return buffers.Current();
#else
  SimulateLibrary(Work::kSort, [=] {
    // The bits below `begin` hold the keys' positions, so this sort is stable.
    const uint64_t mask = (uint64_t{1} << end) - 1;
    std::sort(keys, keys + count, [=](uint64_t a, uint64_t b) { return (a & mask) < (b & mask); });
  });
  return keys;
#endif
}

}  // namespace tf_ops::gpu
