// Stochastic rounding to 16 bits. W is a uint32, a vector of them, or an XLA expression.
//
// The noise is a hash of the seed, the step, the array and the element's position. So it has no
// state, and is the same on any device and at any number of threads.
#pragma once

#include <cstdint>

#include "tf_ops/kernels/core/arithmetic.h"

namespace tf_ops {

// Every bit of x affects the result's upper half. The constants are Wellons's "lowbias32".
template <typename W>
TF_OPS_INLINE W Scramble(W x) {
  x = (x ^ (x >> 16)) * 0x7feb352du;
  return (x ^ (x >> 15)) * 0x846ca68bu;
}

// For the array at `place` in a variable's state.
template <typename W>
TF_OPS_INLINE W NoiseKey(W seed, W step, uint32_t place) {
  return Scramble(Scramble(Scramble(seed) + step) + place);
}

// Its upper half is the noise. Each step maps keys one to one, so over the keys it is uniform. It
// is cheaper than Scramble, since the key is scrambled already and all arrays share the first
// product.
template <typename W>
TF_OPS_INLINE W Noise(W key, W position) {
  const W x = key + position * 0x9e3779b1u;
  return (x ^ (x >> 15)) * 0x846ca68bu;
}

// An option's whole number, as NoiseKey takes it.
TF_OPS_INLINE uint32_t LowWord(double number) {
  return number >= 0 && number < 0x1p63 ? uint32_t(int64_t(number)) : 0;
}

// For bfloat16. Of a float32 that is not NaN, bits whose upper half is the rounded value. It is the
// one further from zero with a probability equal to the share of the gap that the value has
// covered.
template <typename W>
TF_OPS_INLINE W AddNoise(W bits, W key, W position) {
  return bits + (Noise(key, position) >> 16);
}

// Likewise for float16, but the result is the rounded value's float32. add(a, b) adds the two
// float32s that have those bits. Below 2^-14 the gaps stop shrinking, so such a value is rounded
// as part of a sum with 2^-14.
template <typename W, typename Add>
TF_OPS_INLINE W RoundToFloat16(W bits, W key, W position, Add add) {
  constexpr uint32_t kSign = 0x80000000, kSmallestNormal = 0x38800000, kKept = 0xffffe000;
  const W is_small = ((bits & ~kSign) + (0 - kSmallestNormal)) >> 31;
  const W lift = (bits & kSign) + is_small * kSmallestNormal;
  return add((add(bits, lift) + (Noise(key, position) >> 19)) & kKept, lift + kSign);
}

}  // namespace tf_ops
