#pragma once

#include <algorithm>
#include <cstdint>

namespace tf_ops::cpu {

// Sorts keys by `bits` bits from `shift` on, the highest in use. Those below must already be in
// order. `other` has room for as many, and the result is in whichever of the two is returned.
template <typename Key>
Key* RadixSort(Key* keys, Key* other, int64_t count, int shift, int bits) {
  constexpr int kMaxDigitBits = 11;  // Keeps the counts in the first-level cache.
  if (count < 256) {
    std::sort(keys, keys + count);
    return keys;
  }
  const int passes = (bits + kMaxDigitBits - 1) / kMaxDigitBits;
  for (int pass = 0; pass < passes; ++pass) {
    const int digit_bits = (bits + passes - 1) / passes;
    const Key mask = (Key{1} << digit_bits) - 1;
    const Key* const end = keys + count;
    int64_t starts[(1 << kMaxDigitBits) + 1];
    std::fill_n(starts, mask + 2, 0);
    for (const Key* key = keys; key != end; ++key) ++starts[(*key >> shift & mask) + 1];
    for (Key digit = 0; digit < mask; ++digit) starts[digit + 1] += starts[digit];
    for (const Key* key = keys; key != end; ++key) {
      const Key value = *key;
      other[starts[value >> shift & mask]++] = value;
    }
    std::swap(keys, other);
    shift += digit_bits;
  }
  return keys;
}

}  // namespace tf_ops::cpu
