// Passes over the rows of a table that have no gradient and whose slots are still zero. For most
// rules a step changes nothing there, so their weights need not be read, nor anything written.
#pragma once

#include <algorithm>

#include "tf_ops/kernels/update/cpu/simd.h"

namespace tf_ops::cpu {

// Calls visit(part, dense) with parts of `run` that cover all of it that was ever trained. `dense`
// says that what follows the part is likely to be needed too.
template <typename T, typename Visit>
void SkipUntrained(const State* slots, int num_slots, Run<T> run, const Visit& visit) {
  if (run.grad != nullptr) return visit(run, false);
  constexpr int64_t kShortest = 64, kLongest = 2048;
  const auto count_zero_bytes = Active<UpdateLoops<T>>().count_zero_bytes;
  const int bytes = SizeOf(slots[0].format.type);  // The same for all slots.
  const int64_t end = run.offset + run.size;
  for (int64_t offset = run.offset, stretch = kShortest; offset < end;) {
    const char* starts[kMaxSlots];
    for (int s = 0; s < num_slots; ++s) starts[s] = (slots[s].array() + offset).As<char>();
    const int64_t untrained = count_zero_bytes(starts, num_slots, (end - offset) * bytes) / bytes;
    // Look less often where all is trained.
    stretch = untrained > 0 ? kShortest : std::min(2 * stretch, kLongest);
    const Run<T> part = {offset + untrained, std::min(stretch, end - offset - untrained), nullptr};
    if (part.size > 0) visit(part, untrained == 0);
    offset = part.offset + part.size;
  }
}

}  // namespace tf_ops::cpu
