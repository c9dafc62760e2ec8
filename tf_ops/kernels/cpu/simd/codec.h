// Conversion of tiles between their storage type and the type of the arithmetic.
#pragma once

#include <algorithm>

#include "tf_ops/kernels/array.h"
#include "tf_ops/kernels/cpu/simd/vec.h"

namespace tf_ops::cpu::TF_OPS_ISA {

// A 16-bit format. Each converts one full vector.
template <typename Half>
struct Format {
  static constexpr int kLanes = Vec<float>::kLanes;

  TF_OPS_INLINE static void Widen(const uint16_t* from, float* to) {
    if constexpr (std::is_same_v<Half, Eigen::bfloat16>) {
      Shorts shorts;
      memcpy(&shorts, from, sizeof(shorts));
      const Words words = __builtin_convertvector(shorts, Words) << 16;
      memcpy(to, &words, sizeof(words));
    } else {
#if defined(__AVX512F__)
      _mm512_storeu_ps(to, _mm512_cvtph_ps(_mm256_loadu_epi16(from)));
#elif defined(__F16C__)
      _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)from)));
#else
      for (int i = 0; i < kLanes; ++i) to[i] = Eigen::numext::bit_cast<Half>(from[i]);
#endif
    }
  }

  // Rounds to the nearest value, and to the even one of two.
  TF_OPS_INLINE static void Narrow(const float* from, uint16_t* to) {
    if constexpr (std::is_same_v<Half, Eigen::bfloat16>) {
      Words words;
      memcpy(&words, from, sizeof(words));
      const Words rounded = words + 0x7fff + ((words >> 16) & 1);
      words = (words & 0x7fffffff) > 0x7f800000 ? words | 0x400000 : rounded;  // NaN stays NaN.
      const Shorts shorts = __builtin_convertvector(words >> 16, Shorts);
      memcpy(to, &shorts, sizeof(shorts));
    } else {
#if defined(__AVX512F__)
      _mm256_storeu_epi16(to, _mm512_cvtps_ph(_mm512_loadu_ps(from), _MM_FROUND_TO_NEAREST_INT));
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
    float wide[kLanes];
    value.Store(wide);
    uint16_t padded[kLanes];
    Narrow(wide, lanes < kLanes ? padded : to);
    if (lanes < kLanes) memcpy(to, padded, lanes * 2);
  }

  typedef uint16_t Shorts __attribute__((vector_size(kLanes * 2)));
  typedef uint32_t Words __attribute__((vector_size(kLanes * 4)));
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
  if constexpr (std::is_same_v<T, float>) {
    if (array.type == Type::kFloat16) return body(Format<Eigen::half>(), array.As<uint16_t>());
    if (array.type == Type::kBFloat16) return body(Format<Eigen::bfloat16>(), array.As<uint16_t>());
  }
  body(Native<T>(), array.As<T>());
}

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
