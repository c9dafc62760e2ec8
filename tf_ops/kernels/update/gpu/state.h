// The one load and the one store of state in CUDA.
#pragma once

#include "tf_ops/kernels/core/state.h"
#include "tf_ops/kernels/gpu/source.h"
#include "tf_ops/kernels/update/options.h"

namespace tf_ops::gpu {

// `width` is that of the variable's rows.
template <typename T>
TF_OPS_INLINE Quad<T> LoadState(State state, const Place& place, int64_t width) {
  if (state.format.extent == Extent::kElement)
    return Load<T>(state.array() + place.offset, place.lanes);
  Quad<T> quad = {};
  if (state.format.extent == Extent::kVariable) return quad;  // Only Settle uses it.
  for (int lane = 0; lane < kQuad; ++lane) {
    if (lane < place.lanes)
      quad.lane[lane] = static_cast<T*>(state.data)[(place.offset + lane) / width];
  }
  return quad;
}

// `s` is the array's position in its variable's state.
template <typename T>
TF_OPS_INLINE void StoreState(Quad<T> quad, State state, const Place& place, int s,
                              const Options<double>& options) {
  if constexpr (std::is_same_v<T, float>) {
    if (state.format.rounding == Rounding::kStochastic) {
      const uint32_t key =
          NoiseKey(LowWord(options.rounding_seed), LowWord(options.rounding_step), s);
      RoundStochastically(quad, state.format.type, key, place.offset);
    }
  }
  Store(quad, state.array() + place.offset, place.lanes);
}

}  // namespace tf_ops::gpu
