// Consecutive elements that one thread loads and stores at once, for kernels that are compiled for
// each dtype.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <initializer_list>

#include "tf_ops/kernels/core/array.h"

namespace tf_ops::gpu {

inline constexpr int kWidestLoad = 16;  // In bytes.
inline constexpr int kQuad = 4;

// The type of the arithmetic on a stored type.
template <typename Stored>
using Wide = std::conditional_t<std::is_same_v<Stored, double>, double, float>;

template <typename T, int N>
struct alignas(sizeof(T) * N < kWidestLoad ? sizeof(T) * N : kWidestLoad) Pack {
  using Element = T;
  static constexpr int kLanes = N;
  T lane[N];

  template <typename To>
  TF_OPS_INLINE Pack<To, N> As() const {
    Pack<To, N> cast;
    for (int i = 0; i < N; ++i) cast.lane[i] = To(lane[i]);
    return cast;
  }

  TF_OPS_INLINE Pack operator*(T factor) const {
    Pack product;
    for (int i = 0; i < N; ++i) product.lane[i] = lane[i] * factor;
    return product;
  }
};

// Calls body(a zero of the type), which must be a float's.
template <typename Body>
void WithFloatType(Type type, Body body) {
  if (type == Type::kFloat16) return body(__half());
  if (type == Type::kBFloat16) return body(__nv_bfloat16());
  if (type == Type::kFloat32) return body(float());
  body(double());
}

// Calls body(a pack) for arrays of one float type, with rows of this width. The pack has four
// elements if that fits all rows, and else one.
template <typename Body>
void WithPackType(std::initializer_list<Array> arrays, int64_t width, Body body) {
  WithFloatType(arrays.begin()->type, [&](auto element) {
    using Four = Pack<decltype(element), kQuad>;
    bool fits = width % kQuad == 0;
    for (const Array array : arrays)
      fits &= reinterpret_cast<uintptr_t>(array.data) % alignof(Four) == 0;
    fits ? body(Four()) : body(Pack<decltype(element), 1>());
  });
}

}  // namespace tf_ops::gpu
