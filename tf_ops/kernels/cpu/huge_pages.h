// Asks Linux for 2 MiB pages. It may refuse, which costs only speed.
#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

namespace tf_ops::cpu {

// For memory that is not yet touched. A large fresh output otherwise spends more time in page
// faults than in arithmetic.
void PreferHugePages(const void* data, int64_t bytes);

// Moves the variables that an op keeps updating to huge pages. A table's rows are then found
// without a walk through the page tables each. That costs about as much as one copy, so it is done
// once, and only for a buffer that a second step has found in the same place.
class HugePageMover {
 public:
  // For the op's i-th variable, while its lock is held.
  void Visit(size_t i, const void* data, int64_t bytes);

 private:
  struct Seen {
    const void* data = nullptr;
    bool moved = false;
  };

  std::mutex mutex_;
  std::vector<Seen> seen_;
};

}  // namespace tf_ops::cpu
