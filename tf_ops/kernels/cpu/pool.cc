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
  const auto work = [progress, count, threads, &task] {
    // A thread takes neighbouring tasks, since each prefetches the start of the next. It takes
    // fewer towards the end, so that all threads finish together.
    constexpr int64_t kMostAtOnce = 32;
    int64_t finished = 0;
    for (int64_t left; (left = count - progress->next.load()) > 0;) {
      const int64_t share = std::clamp<int64_t>(left / (8 * threads), 1, kMostAtOnce);
      const int64_t begin = progress->next.fetch_add(share), end = std::min(count, begin + share);
      for (int64_t i = begin; i < end; ++i, ++finished) task(i);
    }
    progress->done.fetch_add(finished);
  };
  for (int i = 1; i < threads; ++i) schedule(work);
  work();
  while (progress->done.load() < count) std::this_thread::yield();
}

}  // namespace tf_ops::cpu
