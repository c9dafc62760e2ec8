// The memory of the stand-in GPUs. It is the host's, but mapped so that touching it is a fault,
// except during a launch or a transfer.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace standin {

inline constexpr size_t kBytes = size_t{4} << 30;  // Of each device.

// How often the devices were asked for each of gpu::Work, and for TensorFlow's own transfers.
enum { kToHost = 5, kToDevice, kCounts };
extern std::atomic<int64_t> counts[kCounts];

void* Allocate(size_t bytes);

// While one exists, device memory can be touched.
class Access {
 public:
  Access();
  ~Access();
};

}  // namespace standin
