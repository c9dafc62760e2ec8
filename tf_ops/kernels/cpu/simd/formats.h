// Loads and stores of one vector, for each type that an array may be stored in.
#pragma once

#include <algorithm>

#include "tf_ops/kernels/core/array.h"
#include "tf_ops/kernels/cpu/simd/vec.h"

namespace tf_ops::cpu::TF_OPS_ISA {

typedef uint16_t Shorts __attribute__((vector_size(Vec<float>::kLanes * 2)));
typedef uint32_t Words __attribute__((vector_size(Vec<float>::kLanes * 4)));

// A 16-bit format. Each converts one full vector.
template <typename Half>
struct Halves {
  static constexpr int kLanes = Vec<float>::kLanes;

  TF_OPS_INLINE static void Widen(const uint16_t* from, float* to) {
    if constexpr (std::is_same_v<Half, Eigen::bfloat16>) {
      Shorts shorts;
      memcpy(&shorts, from, sizeof(shorts));
      const Words words = __builtin_convertvector(shorts, Words) << 16;
      memcpy(to, &words, sizeof(words));
    } else {
#if defined(__AVX512F__)
      _mm512_storeu_ps(to, _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i*)from)));
#elif defined(__F16C__)
      _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)from)));
#else
      for (int i = 0; i < kLanes; ++i) to[i] = Eigen::numext::bit_cast<Half>(from[i]);
#endif
    }
  }

  // To bfloat16: the upper half of round(bits).
  template <typename Round>
  TF_OPS_INLINE static void Cut(const float* from, uint16_t* to, Round round) {
    Words words;
    memcpy(&words, from, sizeof(words));
    words = (words & 0x7fffffff) > 0x7f800000 ? words | 0x400000 : round(words);  // NaN stays NaN.
    const Shorts shorts = __builtin_convertvector(words >> 16, Shorts);
    memcpy(to, &shorts, sizeof(shorts));
  }

  // Rounds to the nearest value, and to the even one of two.
  TF_OPS_INLINE static void Narrow(const float* from, uint16_t* to) {
    if constexpr (std::is_same_v<Half, Eigen::bfloat16>) {
      Cut(from, to, [](Words words) TF_OPS_BODY { return words + 0x7fff + ((words >> 16) & 1); });
    } else {
#if defined(__AVX512F__)
      _mm256_storeu_si256((__m256i*)to,
                          _mm512_cvtps_ph(_mm512_loadu_ps(from), _MM_FROUND_TO_NEAREST_INT));
#elif defined(__F16C__)
      _mm_storeu_si128((__m128i*)to,
                       _mm256_cvtps_ph(_mm256_loadu_ps(from), _MM_FROUND_TO_NEAREST_INT));
#else
      for (int i = 0; i < kLanes; ++i) to[i] = Eigen::numext::bit_cast<uint16_t>(Half(from[i]));
#endif
    }
  }

  TF_OPS_INLINE static Vec<float> Load(const uint16_t* from, int lanes) {
    uint16_t padded[kLanes] = {};
    if (lanes < kLanes) from = static_cast<uint16_t*>(memcpy(padded, from, lanes * 2));
    float wide[kLanes];
    Widen(from, wide);
    return Vec<float>::Load(wide);
  }

  TF_OPS_INLINE static void Store(Vec<float> value, uint16_t* to, int lanes) {
    Store(value, to, lanes,
          [](const float* from, uint16_t* all) TF_OPS_BODY { Narrow(from, all); });
  }

  template <typename Convert>
  TF_OPS_INLINE static void Store(Vec<float> value, uint16_t* to, int lanes, Convert convert) {
    float wide[kLanes];
    value.Store(wide);
    uint16_t padded[kLanes];
    convert(wide, lanes < kLanes ? padded : to);
    if (lanes < kLanes) memcpy(to, padded, lanes * 2);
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
