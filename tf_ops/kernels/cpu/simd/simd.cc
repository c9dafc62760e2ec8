// The loops of the Codec.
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

}  // namespace tf_ops::cpu::TF_OPS_ISA

namespace tf_ops::cpu {

template <typename T>
template <Isa>
Codec<T> Codec<T>::Make() {
  using namespace TF_OPS_ISA;
  return {LoadTile<T, false>, LoadTile<T, true>, StoreTile<T>};
}

TF_OPS_INSTANTIATE(Codec);

}  // namespace tf_ops::cpu
