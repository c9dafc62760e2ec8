// Spreads tasks over threads that belong to someone else.
#pragma once

#include <cstdint>
#include <functional>

namespace tf_ops::cpu {

struct Pool {
  int num_threads = 1;
  std::function<void(std::function<void()>)> schedule;

  // How many threads are worth waking for work on this many elements.
  int ThreadsFor(int64_t elements) const;

  // Runs task(0) to task(count - 1), each once, on the caller and on up to threads - 1 others.
  void Run(int64_t count, int threads, const std::function<void(int64_t)>& task) const;
};

}  // namespace tf_ops::cpu
