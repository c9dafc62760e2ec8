// Loads and stores of one vector, for each type that an array may be stored in.
#pragma once

#include <algorithm>

#include "tf_ops/kernels/core/array.h"
#include "tf_ops/kernels/cpu/simd/vec.h"

namespace tf_ops::cpu::TF_OPS_ISA {

typedef uint16_t Shorts __attribute__((vector_size(Vec<float>::kLanes * 2)));
typedef float Floats __attribute__((vector_size(Vec<float>::kLanes * 4)));
typedef uint32_t Words __attribute__((vector_size(Vec<float>::kLanes * 4)));

template <typename To, typename From>
TF_OPS_INLINE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(to));
  return to;
}

// GCC would split these conversions into halves.
TF_OPS_INLINE Words Extend(Shorts shorts) {
#if defined(__AVX512F__)
  return Words(_mm512_cvtepu16_epi32(__m256i(shorts)));
#elif defined(__AVX2__)
  return Words(_mm256_cvtepu16_epi32(__m128i(shorts)));
#else
  return __builtin_convertvector(shorts, Words);
#endif
}

// Each word is below 2^16.
TF_OPS_INLINE Shorts Truncate(Words words) {
#if defined(__AVX512F__)
  return Shorts(_mm512_cvtepi32_epi16(__m512i(words)));
#elif defined(__AVX2__)
  const __m256i all = __m256i(words);
  return Shorts(_mm_packus_epi32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1)));
#else
  return __builtin_convertvector(words, Shorts);
#endif
}

TF_OPS_INLINE Shorts LoadShorts(const uint16_t* from, int lanes) {
#if defined(__AVX512F__)
  if (lanes < Vec<float>::kLanes) return Shorts(_mm256_maskz_loadu_epi16((1u << lanes) - 1, from));
#endif
  Shorts shorts = {};
  memcpy(&shorts, from, 2 * lanes);
  return shorts;
}

TF_OPS_INLINE void StoreShorts(Shorts shorts, uint16_t* to, int lanes) {
#if defined(__AVX512F__)
  if (lanes < Vec<float>::kLanes)
    return _mm256_mask_storeu_epi16(to, (1u << lanes) - 1, __m256i(shorts));
#endif
  memcpy(to, &shorts, 2 * lanes);
}

// Where the processor has no instructions for float16.
__attribute__((noinline)) inline Vec<float> WidenFloat16(Shorts shorts) {
  float wide[Vec<float>::kLanes];
  for (int i = 0; i < Vec<float>::kLanes; ++i)
    wide[i] = Eigen::numext::bit_cast<Eigen::half>(uint16_t(shorts[i]));
  return Vec<float>::Load(wide);
}

__attribute__((noinline)) inline Shorts NarrowToFloat16(Vec<float> value) {
  float wide[Vec<float>::kLanes];
  value.Store(wide);
  Shorts shorts;
  for (int i = 0; i < Vec<float>::kLanes; ++i)
    shorts[i] = Eigen::numext::bit_cast<uint16_t>(Eigen::half(wide[i]));
  return shorts;
}

// A 16-bit format.
template <typename Half>
struct Halves {
  static constexpr int kLanes = Vec<float>::kLanes;
  static constexpr bool kIsBFloat16 = std::is_same_v<Half, Eigen::bfloat16>;

  TF_OPS_INLINE static Vec<float> Load(const uint16_t* from, int lanes) {
    const Shorts shorts = LoadShorts(from, lanes);
    if constexpr (kIsBFloat16) return BitCast<Vec<float>>(Extend(shorts) << 16);
#if defined(__AVX512F__)
    return BitCast<Vec<float>>(_mm512_cvtph_ps(__m256i(shorts)));
#elif defined(__F16C__)
    return BitCast<Vec<float>>(_mm256_cvtph_ps(__m128i(shorts)));
#else
    return WidenFloat16(shorts);
#endif
  }

  // Rounds to the nearest value, and to the even one of two.
  TF_OPS_INLINE static void Store(Vec<float> value, uint16_t* to, int lanes) {
    if constexpr (kIsBFloat16) {
      const Words bits = BitCast<Words>(value);
      return StoreUpperHalves(value, bits + 0x7fff + ((bits >> 16) & 1), to, lanes);
    }
#if defined(__AVX512F__)
    StoreShorts(Shorts(_mm512_cvtps_ph(BitCast<__m512>(value), _MM_FROUND_TO_NEAREST_INT)), to,
                lanes);
#elif defined(__F16C__)
    StoreShorts(Shorts(_mm256_cvtps_ph(BitCast<__m256>(value), _MM_FROUND_TO_NEAREST_INT)), to,
                lanes);
#else
    StoreShorts(NarrowToFloat16(value), to, lanes);
#endif
  }

  // To bfloat16: the upper half of `rounded`, the value's bits after rounding. A NaN gets all ones,
  // which is a NaN too.
  TF_OPS_INLINE static void StoreUpperHalves(Vec<float> value, Words rounded, uint16_t* to,
                                             int lanes) {
    const Floats floats = BitCast<Floats>(value);
    StoreShorts(Truncate((rounded | Words(floats != floats)) >> 16), to, lanes);
  }
};

// The same interface, for storage in the type of the arithmetic.
template <typename T>
struct Native {
  TF_OPS_INLINE static Vec<T> Load(const T* from, int lanes) { return Vec<T>::Load(from, lanes); }
  TF_OPS_INLINE static void Store(Vec<T> value, T* to, int lanes) { value.Store(to, lanes); }
};

// Calls body(format, pointer) with the array's format and its data in that format's type.
template <typename T, typename Body>
TF_OPS_INLINE void WithFormat(Array array, Body body) {
  constexpr bool kWidens = std::is_same_v<T, float>;
  switch (array.type) {
    case Type::kFloat16:
      if constexpr (kWidens) return body(Halves<Eigen::half>(), array.As<uint16_t>());
      break;
    case Type::kBFloat16:
      if constexpr (kWidens) return body(Halves<Eigen::bfloat16>(), array.As<uint16_t>());
      break;
    case Type::kFloat32:
    case Type::kFloat64:
      if (array.type == kTypeOf<T>) return body(Native<T>(), array.As<T>());
      break;
    case Type::kInt8:
    case Type::kInt16:
    case Type::kInt32:
    case Type::kInt64:
      break;
  }
  __builtin_trap();  // The ops refuse such a pair of types.
}

}  // namespace tf_ops::cpu::TF_OPS_ISA
