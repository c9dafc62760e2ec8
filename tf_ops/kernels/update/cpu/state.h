// The one load and the one store of state on the CPU. Both convert in registers.
#pragma once

#include "tf_ops/kernels/core/rounding.h"
#include "tf_ops/kernels/cpu/simd/formats.h"
#include "tf_ops/kernels/update/cpu/simd.h"

namespace tf_ops::cpu::TF_OPS_ISA {

// An array with a value for each element. Unless kMixed, it is known to be stored as T. Otherwise
// its format is a branch that goes the same way every time, unless `Assume` tells the compiler.
template <typename T, bool kMixed>
class Elements {
 public:
  Elements() = default;
  TF_OPS_INLINE Elements(const Operands<T>& operands, int s)
      : data_(operands.state[s].data),
        format_(operands.state[s].format),
        key_(operands.noise_keys[s]) {}

  TF_OPS_INLINE void Assume(Format format) { format_ = format; }

  TF_OPS_INLINE Vec<T> Load(int64_t i, int lanes) const {
    if constexpr (kMixed) {
      if (format_.type == Type::kBFloat16) return BFloat16::Load(halves() + i, lanes);
      if (format_.type == Type::kFloat16) return Float16::Load(halves() + i, lanes);
    }
    return Vec<T>::Load(static_cast<T*>(data_) + i, lanes);
  }

  TF_OPS_INLINE void Store(Vec<T> value, int64_t i, int lanes) const {
    if constexpr (kMixed) {
      if (format_.rounding == Rounding::kStochastic) {
        const Words bits = BitCast<Words>(value), key = Words{} + key_;
        const Words position = LaneNumbers() + uint32_t(i);
        if (format_.type == Type::kBFloat16) {
          return BFloat16::StoreUpperHalves(value, AddNoise(bits, key, position), halves() + i,
                                            lanes);
        }
        const auto add = [](Words a, Words b) TF_OPS_BODY { return Words(Floats(a) + Floats(b)); };
        const Floats given = Floats(bits),
                     rounded = Floats(RoundToFloat16(bits, key, position, add));
        return Float16::Store(BitCast<Vec<T>>(given == given ? rounded : given), halves() + i,
                              lanes);
      }
      if (format_.type == Type::kBFloat16) return BFloat16::Store(value, halves() + i, lanes);
      if (format_.type == Type::kFloat16) return Float16::Store(value, halves() + i, lanes);
    }
    value.Store(static_cast<T*>(data_) + i, lanes);
  }

  TF_OPS_INLINE void Prefetch(int64_t i) const {
    const bool is_narrow = kMixed && format_.type != kTypeOf<T>;
    __builtin_prefetch(static_cast<char*>(data_) + (is_narrow ? 2 * i : sizeof(T) * i));
  }

 private:
  using BFloat16 = Halves<Eigen::bfloat16>;
  using Float16 = Halves<Eigen::half>;

  TF_OPS_INLINE uint16_t* halves() const { return static_cast<uint16_t*>(data_); }

  TF_OPS_INLINE static Words LaneNumbers() {
    static constexpr uint32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Words numbers;
    memcpy(&numbers, kNumbers, sizeof(numbers));
    return numbers;
  }

  void* data_;
  Format format_;
  uint32_t key_;
};

// What `state_dtype="bfloat16"` gives float32 weights: the formats of the variable and of a slot.
TF_OPS_INLINE constexpr Format CompactFormat(int s) {
  return s == 0 ? Format{} : Format{Type::kBFloat16, Extent::kElement, Rounding::kStochastic};
}

// Only float has narrower formats.
template <typename T>
inline constexpr bool kMayBeMixed = std::is_same_v<T, float>;

}  // namespace tf_ops::cpu::TF_OPS_ISA
