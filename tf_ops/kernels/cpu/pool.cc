#include "tf_ops/kernels/cpu/pool.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

namespace tf_ops::cpu {

int Pool::ThreadsFor(int64_t elements) const {
  // Waking a thread takes about as long as updating this many elements.
  constexpr int64_t kElementsPerThread = 48 << 10;
  return std::clamp<int64_t>(elements / kElementsPerThread, 1, num_threads);
}

void Pool::Run(int64_t count, int threads, const std::function<void(int64_t)>& task) const {
  threads = std::min<int64_t>(threads, count);
  if (threads <= 1) {
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  // The caller waits for tasks, not for helpers: one that starts late finds nothing to do and
  // touches only `progress`. So a busy pool slows this down but cannot block it.
  struct Progress {
    std::atomic<int64_t> next{0};
    std::atomic<int64_t> done{0};
  };
  const auto progress = std::make_shared<Progress>();
  const auto work = [progress, count, &task] {
    int64_t finished = 0;
    for (int64_t i; (i = progress->next.fetch_add(1)) < count; ++finished) task(i);
    progress->done.fetch_add(finished);
  };
  for (int i = 1; i < threads; ++i) schedule(work);
  work();
  while (progress->done.load() < count) std::this_thread::yield();
}

}  // namespace tf_ops::cpu
