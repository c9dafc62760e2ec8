// Brings state that the rules cannot use as it is stored into tiles, and back: 16-bit arrays, and
// the slot of a row-wise rule.
#pragma once

#include <algorithm>

#include "tf_ops/kernels/core/rounding.h"
#include "tf_ops/kernels/cpu/codec.h"
#include "tf_ops/kernels/update/cpu/simd.h"
#include "tf_ops/kernels/update/job.h"

namespace tf_ops::cpu {

// Calls body(row, start, size) for each row's part of the `size` elements at `offset`.
template <typename Body>
void ForEachRow(int64_t offset, int64_t size, int64_t width, Body body) {
  for (int64_t row = offset / width, start = 0; start < size; ++row) {
    const int64_t end = std::min(size, (row + 1) * width - offset);
    body(row, start, end - start);
    start = end;
  }
}

template <typename T>
class Tiles {
 public:
  Tiles(const Target& target, int num_state, const Options<double>& options)
      : target_(target), num_state_(num_state) {
    for (int s = 0; s < num_state_; ++s) {
      needed_ |= IsTiled(s);
      if (target.state[s].format.rounding != Rounding::kStochastic) continue;
      keys_[s] = NoiseKey(LowWord(options.rounding_seed), LowWord(options.rounding_step), s);
    }
  }

  bool needed() const { return needed_; }

  // Calls loop(operands, tile, 1) for each tile of the run.
  template <typename Loop>
  void Run(Operands<T> operands, cpu::Run<T> run, bool write, Loop loop) {
    for (int64_t start = 0; start < run.size; start += kTile) {
      const int64_t size = std::min(kTile, run.size - start), offset = run.offset + start;
      for (int s = 0; s < num_state_; ++s) {
        operands.state[s] = IsTiled(s) ? Load(s, offset, size, operands.streaming)
                                       : static_cast<T*>(target_.state[s].data) + offset;
      }
      const cpu::Run<T> tile = {0, size, run.grad ? run.grad + start : nullptr};
      loop(operands, &tile, 1);
      for (int s = 0; write && s < num_state_; ++s) {
        if (IsTiled(s)) Store(s, offset, size);
      }
    }
  }

 private:
  static constexpr int64_t kTile = 256;

  bool IsTiled(int s) const {
    const Format format = target_.state[s].format;
    return format.extent != Extent::kElement || format.type != kTypeOf<T>;
  }

  T* Load(int s, int64_t offset, int64_t size, bool streaming) {
    const Array stored = target_.state[s].array();
    if (target_.state[s].format.extent == Extent::kRow) {
      ForEachRow(offset, size, target_.grad.width, [&](int64_t row, int64_t start, int64_t count) {
        std::fill_n(tiles_[s] + start, count, stored.As<T>()[row]);
      });
      return tiles_[s];
    }
    for (int64_t i = 0; streaming && i < size; i += 32) {
      __builtin_prefetch((stored + (offset + i + 2 * kTile)).data);
    }
    codec_.load(stored + offset, size, tiles_[s]);
    return tiles_[s];
  }

  void Store(int s, int64_t offset, int64_t size) const {
    const State& state = target_.state[s];
    if (state.format.extent == Extent::kRow) return;  // Rules only read it.
    const Array stored = state.array() + offset;
    switch (state.format.rounding) {
      case Rounding::kNearest:
        return codec_.store(tiles_[s], size, stored);
      case Rounding::kStochastic:
        return codec_.store_stochastically(tiles_[s], size, stored, keys_[s], offset);
    }
  }

  const Target& target_;
  const int num_state_;
  const Codec<T> codec_ = Active<Codec<T>>();
  bool needed_ = false;
  uint32_t keys_[kMaxState] = {};
  alignas(64) T tiles_[kMaxState][kTile];
};

}  // namespace tf_ops::cpu
