// Many variables in one launch. Their pointers travel as the kernel's arguments, so nothing is
// copied to the device first.
#pragma once

#include <vector>

#include "tf_ops/kernels/core/state.h"
#include "tf_ops/kernels/gpu/source.h"
#include "tf_ops/kernels/gpu/team.h"

namespace tf_ops::gpu {

struct Batch {
  static constexpr int kMaxEntries = 28;
  static constexpr int kQuadsPerBlock = 4 * kThreads;

  struct Entry {
    Source grad;
    void* state[kMaxState];
    int64_t end_block;  // Where the next entry's blocks begin.
  };

  Entry entries[kMaxEntries];
  Format formats[kMaxState];
  int count;
  int first_target;

  int64_t blocks() const { return entries[count - 1].end_block; }
  TF_OPS_INLINE int64_t begin_block(int entry) const {
    return entry == 0 ? 0 : entries[entry - 1].end_block;
  }

  TF_OPS_INLINE int EntryOf(int64_t block) const {
    int entry = 0;
    for (int step = 16; step > 0; step /= 2) {
      if (entry + step < count && entries[entry + step - 1].end_block <= block) entry += step;
    }
    return entry;
  }

  // Calls body(place) for a thread's places. Neighbouring threads get neighbouring quads.
  template <typename Body>
  TF_OPS_INLINE void ForEachPlace(int entry, int64_t block, int thread, Body body,
                                  double step = 0) const {
    const Source& grad = entries[entry].grad;
    const int64_t begin = (block - begin_block(entry)) * kQuadsPerBlock;
    const int64_t end = Min(begin + kQuadsPerBlock, grad.quads());
    for (int64_t quad = begin + thread; quad < end; quad += kThreads) {
      const Place place = grad.Locate(quad, step);
      if (place.lanes > 0) body(place);
    }
  }

  // Gives the entries their blocks, once their gradients are set.
  void CountBlocks() {
    for (int i = 0; i < count; ++i)
      entries[i].end_block = begin_block(i) + CeilDiv(entries[i].grad.quads(), kQuadsPerBlock);
  }

  TF_OPS_INLINE State StateOf(int entry, int s) const {
    return {entries[entry].state[s], formats[s]};
  }

  // A thread's share of the sum of what the entry's blocks left in `partials`.
  template <typename Part>
  TF_OPS_INLINE Part SumBlocks(int entry, int thread, const Part* partials) const {
    Part totals;
    for (int64_t b = begin_block(entry) + thread; b < entries[entry].end_block; b += kThreads) {
      totals.Merge(partials[b]);
    }
    return totals;
  }
};

inline int32_t TurnsOf(const Target& target) { return target.grad.has_slices() ? target.turns : 0; }

// The targets of one job all have the same formats of state.
inline std::vector<Batch> MakeBatches(const std::vector<Target>& targets, Repeats repeats,
                                      AbsentRows absent_rows, const Device& device,
                                      bool with_turns = false) {
  std::vector<Batch> batches(CeilDiv(targets.size(), Batch::kMaxEntries), Batch{});
  for (size_t i = 0; i < targets.size(); ++i) {
    Batch& batch = batches[i / Batch::kMaxEntries];
    Batch::Entry& entry = batch.entries[batch.count];
    entry.grad = MakeSource(targets[i].grad, repeats, absent_rows, device);
    if (with_turns) entry.grad.turns = TurnsOf(targets[i]);
    for (int s = 0; s < kMaxState; ++s) {
      entry.state[s] = targets[i].state[s].data;
      batch.formats[s] = targets[i].state[s].format;
    }
    batch.first_target = i - batch.count++;
  }
  for (Batch& batch : batches) batch.CountBlocks();
  return batches;
}

// Of the same variables, only the rows whose turn it is.
inline Batch TurnOf(Batch batch, const std::vector<Target>& targets) {
  for (int i = 0; i < batch.count; ++i) {
    batch.entries[i].grad.mode = Source::kTurn;
    batch.entries[i].grad.turns = TurnsOf(targets[batch.first_target + i]);
  }
  batch.CountBlocks();
  return batch;
}

// Room for one Part per block of any of the batches.
template <typename Part = Totals>
Part* AllocatePartials(const std::vector<Batch>& batches, const Device& device) {
  int64_t blocks = 0;
  for (const Batch& batch : batches) blocks = Max(blocks, batch.blocks());
  return Allocate<Part>(device, blocks);
}

}  // namespace tf_ops::gpu
