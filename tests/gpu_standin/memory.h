// The memory of the stand-in GPUs. It is the host's, but mapped so that touching it is a fault,
// except during a launch or a transfer.
#pragma once

#include <cstddef>

namespace standin {

inline constexpr size_t kBytes = size_t{4} << 30;  // Of each device.

void* Allocate(size_t bytes);

// While one exists, device memory can be touched.
class Access {
 public:
  Access();
  ~Access();
};

}  // namespace standin
