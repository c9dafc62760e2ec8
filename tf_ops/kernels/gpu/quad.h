// Four consecutive elements, which one thread loads and stores at once: 128 bits of float32. They
// serve kernels that learn their arrays' dtypes only while they run.
#pragma once

#include <cstring>

#include "tf_ops/kernels/core/rounding.h"
#include "tf_ops/kernels/gpu/pack.h"

namespace tf_ops::gpu {

template <typename T>
using Quad = Pack<T, kQuad>;

template <typename Stored>
TF_OPS_INLINE bool IsWholeQuad(const Stored* data, int lanes) {
  return lanes == kQuad && reinterpret_cast<uintptr_t>(data) % alignof(Quad<Stored>) == 0;
}

template <typename T, typename Stored>
TF_OPS_INLINE Quad<T> LoadAs(const Stored* from, int lanes) {
  Quad<Stored> stored;
  if (IsWholeQuad(from, lanes)) {
    stored = *reinterpret_cast<const Quad<Stored>*>(from);
  } else {
    for (int i = 0; i < kQuad; ++i) stored.lane[i] = i < lanes ? from[i] : Stored(0.0f);
  }
  return stored.template As<T>();
}

template <typename T, typename Stored>
TF_OPS_INLINE void StoreAs(const Quad<T>& quad, Stored* to, int lanes) {
  const Quad<Stored> stored = quad.template As<Stored>();
  if (IsWholeQuad(to, lanes)) {
    *reinterpret_cast<Quad<Stored>*>(to) = stored;
  } else {
    for (int i = 0; i < kQuad; ++i) {
      if (i < lanes) to[i] = stored.lane[i];
    }
  }
}

// Calls body(pointer) with the array's data in its own type. The ops refuse any array that does not
// go with arithmetic in T.
template <typename T, typename Body>
TF_OPS_INLINE void WithStoredType(Array array, Body body) {
  constexpr bool kWidens = std::is_same_v<T, float>;
  switch (array.type) {
    case Type::kFloat16:
      if constexpr (kWidens) body(array.As<__half>());
      return;
    case Type::kBFloat16:
      if constexpr (kWidens) body(array.As<__nv_bfloat16>());
      return;
    case Type::kFloat32:
    case Type::kFloat64:
      return body(array.As<T>());
    case Type::kInt8:
    case Type::kInt16:
    case Type::kInt32:
    case Type::kInt64:
      return;
  }
}

// Lanes from `lanes` on are zero, and their memory is not touched.
template <typename T>
TF_OPS_INLINE Quad<T> Load(Array from, int lanes) {
  Quad<T> quad = {};
  WithStoredType<T>(from, [&](const auto* data) { quad = LoadAs<T>(data, lanes); });
  return quad;
}

template <typename T>
TF_OPS_INLINE void Store(const Quad<T>& quad, Array to, int lanes) {
  WithStoredType<T>(to, [&](auto* data) { StoreAs(quad, data, lanes); });
}

template <typename To, typename From>
TF_OPS_INLINE To BitCast(From from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

// Leaves values that the 16-bit type holds exactly. `position` is the quad's in its variable.
TF_OPS_INLINE void RoundStochastically(Quad<float>& quad, Type type, uint32_t key,
                                       uint32_t position) {
  const auto add = [](uint32_t a, uint32_t b) {
    return BitCast<uint32_t>(BitCast<float>(a) + BitCast<float>(b));
  };
  for (float& value : quad.lane) {
    const uint32_t bits = BitCast<uint32_t>(value);
    const uint32_t rounded = type == Type::kFloat16 ? RoundToFloat16(bits, key, position, add)
                                                    : AddNoise(bits, key, position) & 0xffff0000;
    if (value == value) value = BitCast<float>(rounded);
    ++position;
  }
}

// How many lanes of the quad at `start` lie before `end`.
TF_OPS_INLINE int Lanes(int64_t start, int64_t end) {
  return end - start < kQuad ? end - start : kQuad;
}

// With a step of zero, every lane is the one element.
template <typename T>
TF_OPS_INLINE Quad<T> LoadOrRepeat(Array from, int64_t step, int lanes) {
  Quad<T> quad = Load<T>(from, step == 0 ? 1 : lanes);
  for (int i = 1; i < kQuad; ++i) quad.lane[i] = step == 0 ? quad.lane[0] : quad.lane[i];
  return quad;
}

}  // namespace tf_ops::gpu
