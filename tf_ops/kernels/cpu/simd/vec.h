// A SIMD register of floats or doubles, as wide as this file's instruction set allows.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <cstring>

#include "tf_ops/kernels/core/arithmetic.h"

namespace tf_ops::cpu::TF_OPS_ISA {

template <typename T>
class Vec {
  // Eigen's packet without its attributes. The compiler gives it operators and `?:`.
  using Packet = typename Eigen::internal::packet_traits<T>::type;
  typedef T Raw __attribute__((vector_size(sizeof(Packet))));

 public:
  static constexpr int kLanes = sizeof(Raw) / sizeof(T);

  struct Mask {
    decltype(Raw() < Raw()) lanes;
  };

  Vec() = default;
  TF_OPS_INLINE Vec(T value) : raw_(Eigen::internal::pset1<Packet>(value)) {}

  // Lanes from `count` on are zero, and their memory is not touched.
  TF_OPS_INLINE static Vec Load(const T* from, int count = kLanes) {
    if (count == kLanes) return Of(Eigen::internal::ploadu<Packet>(from));
#if defined(__AVX512F__)
    if constexpr (sizeof(T) == 4) return Of(_mm512_maskz_loadu_ps((1u << count) - 1, from));
    if constexpr (sizeof(T) == 8) return Of(_mm512_maskz_loadu_pd((1u << count) - 1, from));
#elif defined(__AVX2__)
    if constexpr (sizeof(T) == 4) return Of(_mm256_maskload_ps(from, __m256i(First(count).lanes)));
    if constexpr (sizeof(T) == 8) return Of(_mm256_maskload_pd(from, __m256i(First(count).lanes)));
#else
    Raw raw = {};
#pragma GCC unroll 4
    for (int i = 0; i < kLanes - 1; ++i) raw[i] = i < count ? from[i] : 0;
    return Of(raw);
#endif
  }

  TF_OPS_INLINE void Store(T* to, int count = kLanes) const {
    if (count == kLanes) return Eigen::internal::pstoreu<T, Packet>(to, raw_);
#if defined(__AVX512F__)
    if constexpr (sizeof(T) == 4) _mm512_mask_storeu_ps(to, (1u << count) - 1, raw_);
    if constexpr (sizeof(T) == 8) _mm512_mask_storeu_pd(to, (1u << count) - 1, raw_);
#else
    // AVX2's masked store is slower than this on AMD processors.
#pragma GCC unroll 8
    for (int i = 0; i < kLanes - 1; ++i) {
      if (i < count) to[i] = raw_[i];
    }
#endif
  }

  // True in the first `count` lanes.
  TF_OPS_INLINE static Mask First(int count) {
    return Of(Eigen::internal::plset<Packet>(0)) < Vec(count);
  }

  TF_OPS_INLINE T Sum() const { return Eigen::internal::predux<Packet>(raw_); }
  TF_OPS_INLINE T Largest() const { return Eigen::internal::predux_max<Packet>(raw_); }

  TF_OPS_INLINE friend Vec operator+(Vec a, Vec b) { return Of(a.raw_ + b.raw_); }
  TF_OPS_INLINE friend Vec operator-(Vec a, Vec b) { return Of(a.raw_ - b.raw_); }
  TF_OPS_INLINE friend Vec operator*(Vec a, Vec b) { return Of(a.raw_ * b.raw_); }
  TF_OPS_INLINE friend Vec operator/(Vec a, Vec b) { return Of(a.raw_ / b.raw_); }
  TF_OPS_INLINE friend Vec operator-(Vec a) { return Of(-a.raw_); }
  TF_OPS_INLINE friend Mask operator<(Vec a, Vec b) { return {a.raw_ < b.raw_}; }
  TF_OPS_INLINE friend Mask operator>(Vec a, Vec b) { return {a.raw_ > b.raw_}; }
  TF_OPS_INLINE friend Mask operator<=(Vec a, Vec b) { return {a.raw_ <= b.raw_}; }
  TF_OPS_INLINE friend Mask operator>=(Vec a, Vec b) { return {a.raw_ >= b.raw_}; }
  TF_OPS_INLINE friend Mask operator==(Vec a, Vec b) { return {a.raw_ == b.raw_}; }
  TF_OPS_INLINE friend Vec Select(Mask m, Vec a, Vec b) { return Of(m.lanes ? a.raw_ : b.raw_); }
  // a * b + c. It rounds once where the instruction set can, whatever the compiler would choose.
  TF_OPS_INLINE friend Vec MultiplyAdd(Vec a, Vec b, Vec c) {
    return Of(Eigen::internal::pmadd<Packet>(a.raw_, b.raw_, c.raw_));
  }
  // Keeps the compiler from merging a product into a sum, after which p * x - p * x is not zero.
  TF_OPS_INLINE friend Vec Rounded(Vec product) {
#if defined(__x86_64__)
    asm("" : "+v"(product.raw_));
#elif defined(__aarch64__)
    asm("" : "+w"(product.raw_));
#else
    asm("" : "+m"(product.raw_));
#endif
    return product;
  }
  TF_OPS_INLINE friend Vec Sqrt(Vec a) { return Of(Eigen::internal::psqrt<Packet>(a.raw_)); }
  TF_OPS_INLINE friend Vec Abs(Vec a) { return Of(Eigen::internal::pabs<Packet>(a.raw_)); }
  TF_OPS_INLINE friend Vec Exp(Vec a) { return Of(Eigen::internal::pexp<Packet>(a.raw_)); }
  TF_OPS_INLINE friend Vec Log(Vec a) { return Of(Eigen::internal::plog<Packet>(a.raw_)); }
  TF_OPS_INLINE friend Vec Tanh(Vec a) { return Of(Eigen::internal::ptanh<Packet>(a.raw_)); }
  TF_OPS_INLINE friend Vec Floor(Vec a) { return Of(Eigen::internal::pfloor<Packet>(a.raw_)); }
  TF_OPS_INLINE friend Vec Log1p(Vec a) {
    return Of(Eigen::internal::generic_log1p<Packet>(a.raw_));
  }
  TF_OPS_INLINE friend Vec Expm1(Vec a) {
    return Of(Eigen::internal::generic_expm1<Packet>(a.raw_));
  }
  TF_OPS_INLINE friend Vec Atan2(Vec y, Vec x) {
    return Of(Eigen::internal::patan2<Packet>(y.raw_, x.raw_));
  }

  // Rules take these of the step and seldom of elements, so they go a lane at a time.
  TF_OPS_INLINE friend Vec Cos(Vec a) {
    return EachLane(a, a, [](T x, T) { return tf_ops::Cos(x); });
  }
  TF_OPS_INLINE friend Vec Sin(Vec a) {
    return EachLane(a, a, [](T x, T) { return tf_ops::Sin(x); });
  }
  TF_OPS_INLINE friend Vec Erf(Vec a) {
    return EachLane(a, a, [](T x, T) { return tf_ops::Erf(x); });
  }
  TF_OPS_INLINE friend Vec Remainder(Vec a, Vec b) {
    return EachLane(a, b, [](T x, T y) { return tf_ops::Remainder(x, y); });
  }

  // Ftrl's exponent is nearly always 1/2, and a root is many times faster than a power.
  TF_OPS_INLINE friend Vec Pow(Vec a, Vec b) {
    const Raw half = Vec(0.5).raw_;
    return memcmp(&b.raw_, &half, sizeof(Raw)) == 0 ? Sqrt(a) : Of(Power(a.raw_, b.raw_));
  }

 private:
  TF_OPS_INLINE static Vec Of(Raw raw) {
    Vec result;
    result.raw_ = raw;
    return result;
  }

  template <typename Function>
  __attribute__((noinline, flatten)) static Vec EachLane(Vec a, Vec b, Function function) {
    for (int i = 0; i < kLanes; ++i) a.raw_[i] = function(a.raw_[i], b.raw_[i]);
    return a;
  }

  __attribute__((noinline)) static Raw Power(Raw a, Raw b) {
    return Eigen::internal::generic_pow<Packet>(a, b);
  }

  Raw raw_;
};

// x, with `filler` from lane `count` on.
template <typename T>
TF_OPS_INLINE Vec<T> FirstLanes(Vec<T> x, int count, Vec<T> filler) {
  return count < Vec<T>::kLanes ? Select(Vec<T>::First(count), x, filler) : x;
}

// Calls body(i, lanes) for each vector of `size` elements. The last may have fewer lanes.
template <typename T, typename Body>
TF_OPS_INLINE void ForEachVec(int64_t size, Body body) {
  constexpr int kLanes = Vec<T>::kLanes;
  int64_t i = 0;
  for (; i + kLanes <= size; i += kLanes) body(i, kLanes);
  if (i < size) body(i, (size - i) & (kLanes - 1));
}

// The body of a ForEachVec must be inlined, or `lanes` is not a constant in the main loop.
#define TF_OPS_BODY __attribute__((always_inline))

}  // namespace tf_ops::cpu::TF_OPS_ISA
