// The arithmetic that a rule may use, besides + - * / and comparisons.
//
// A rule is a template over its value type. This file serves float and double; cpu/simd/vec.h and
// framework/xla/value.h define the same primitives for SIMD vectors and for XLA.
#pragma once

#include <cmath>
#include <type_traits>

#if defined(__CUDACC__)
#define TF_OPS_INLINE __host__ __device__ __forceinline__
#elif !defined(TF_OPS_INLINE)  // A build for sanitizers is much quicker without forced inlining.
#define TF_OPS_INLINE inline __attribute__((always_inline))
#endif

namespace tf_ops {

// T, where it is float or double. As an argument's type it also lets a literal stand for a T.
template <typename T>
using Real = std::enable_if_t<std::is_floating_point_v<T>, T>;

// clang-format off
template <typename T> TF_OPS_INLINE Real<T> Sqrt(T x) { return std::sqrt(x); }
template <typename T> TF_OPS_INLINE Real<T> Abs(T x) { return std::fabs(x); }
template <typename T> TF_OPS_INLINE Real<T> Exp(T x) { return std::exp(x); }
template <typename T> TF_OPS_INLINE Real<T> Log(T x) { return std::log(x); }
template <typename T> TF_OPS_INLINE Real<T> Tanh(T x) { return std::tanh(x); }
template <typename T> TF_OPS_INLINE Real<T> Log1p(T x) { return std::log1p(x); }
template <typename T> TF_OPS_INLINE Real<T> Expm1(T x) { return std::expm1(x); }
template <typename T> TF_OPS_INLINE Real<T> Floor(T x) { return std::floor(x); }
template <typename T> TF_OPS_INLINE Real<T> Cos(T x) { return std::cos(x); }
template <typename T> TF_OPS_INLINE Real<T> Sin(T x) { return std::sin(x); }
template <typename T> TF_OPS_INLINE Real<T> Erf(T x) { return std::erf(x); }
template <typename T> TF_OPS_INLINE Real<T> Atan2(T y, T x) { return std::atan2(y, x); }
template <typename T> TF_OPS_INLINE Real<T> Remainder(T x, T y) { return std::fmod(x, y); }
template <typename T> TF_OPS_INLINE Real<T> Pow(T x, Real<T> y) { return std::pow(x, y); }
template <typename V> TF_OPS_INLINE V Select(bool condition, V a, V b) { return condition ? a : b; }
// clang-format on

// 1 or 0, in the type of the second argument.
template <typename Mask, typename V>
TF_OPS_INLINE V Truth(Mask condition, V) {
  return Select(condition, V(1), V(0));
}

// Max and Min keep a NaN in their first argument, so pass what came from the gradient first.
template <typename V>
TF_OPS_INLINE V Max(V a, V b) {
  return Select(a < b, b, a);
}

template <typename V>
TF_OPS_INLINE V Min(V a, V b) {
  return Select(b < a, b, a);
}

template <typename V>
TF_OPS_INLINE V Clamp(V x, V low, V high) {
  return Min(Max(x, low), high);
}

template <typename V>
TF_OPS_INLINE V Sign(V x) {
  return Select(x > V(0), V(1), Select(x < V(0), V(-1), x));
}

// As Python's %, which has the sign of y. `Remainder` has that of x.
template <typename V>
TF_OPS_INLINE V Mod(V x, V y) {
  const V rest = Remainder(x, y);
  return Select(Sign(rest) * Sign(y) < V(0), rest + y, rest);
}

// x * x, rounded by itself. The Select keeps a compiler from fusing the product into a later sum.
template <typename V>
TF_OPS_INLINE V RoundedSquare(V x) {
  return Select(x == x, x * x, x);
}

// The weights of a moving average. It is never computed as `old + (value - old) * take`, which
// loses a small value after a large one, and turns an average that has overflowed into NaN.
template <typename V>
struct Average {
  V keep, take;

  TF_OPS_INLINE V Next(V old, V value) const { return keep * old + take * value; }
};

template <typename S>
TF_OPS_INLINE Average<S> Keeping(S beta) {
  return {beta, 1 - beta};
}

// Moves x towards zero by `amount`, and no further than zero.
template <typename V>
TF_OPS_INLINE V Shrink(V x, V amount) {
  return x - Clamp(x, -amount, amount);
}

}  // namespace tf_ops
