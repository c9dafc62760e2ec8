// The loops of the Codec.
#include "tf_ops/kernels/core/rounding.h"
#include "tf_ops/kernels/cpu/codec.h"
#include "tf_ops/kernels/cpu/simd/formats.h"

namespace tf_ops::cpu::TF_OPS_ISA {

template <typename T, bool kAdd>
void LoadTile(Array from, int64_t size, T* to) {
  WithFormat<T>(from, [&](auto format, const auto* data) TF_OPS_BODY {
    ForEachVec<T>(size, [&](int64_t i, int lanes) TF_OPS_BODY {
      const Vec<T> value = format.Load(data + i, lanes);
      (kAdd ? Vec<T>::Load(to + i, lanes) + value : value).Store(to + i, lanes);
    });
  });
}

template <typename T>
void StoreTile(const T* from, int64_t size, Array to) {
  WithFormat<T>(to, [&](auto format, auto* data) TF_OPS_BODY {
    ForEachVec<T>(size, [&](int64_t i, int lanes) TF_OPS_BODY {
      format.Store(Vec<T>::Load(from + i, lanes), data + i, lanes);
    });
  });
}

template <typename T>
void StoreTileStochastically(const T* from, int64_t size, Array to, uint32_t key,
                             uint32_t position) {
  if constexpr (std::is_same_v<T, float>) {
    using BFloat16 = Halves<Eigen::bfloat16>;
    Words positions;
    for (int lane = 0; lane < BFloat16::kLanes; ++lane) positions[lane] = position + lane;
    const auto round = [&](Words bits)
                           TF_OPS_BODY { return AddNoise(bits, Words{} + key, positions); };
    ForEachVec<T>(size, [&](int64_t i, int lanes) TF_OPS_BODY {
      BFloat16::Store(Vec<T>::Load(from + i, lanes), to.As<uint16_t>() + i, lanes,
                      [&](const float* wide, uint16_t* all)
                          TF_OPS_BODY { BFloat16::Cut(wide, all, round); });
      positions += BFloat16::kLanes;
    });
  }
}

}  // namespace tf_ops::cpu::TF_OPS_ISA

namespace tf_ops::cpu {

template <typename T>
template <Isa>
Codec<T> Codec<T>::Make() {
  using namespace TF_OPS_ISA;
  return {LoadTile<T, false>, LoadTile<T, true>, StoreTile<T>, StoreTileStochastically<T>};
}

TF_OPS_INSTANTIATE(Codec);

}  // namespace tf_ops::cpu
