// Memory whose element type is known only at run time.
#pragma once

#include <cstdint>

#include "tf_ops/kernels/core/arithmetic.h"

namespace tf_ops {

// An integer type also stands for its unsigned twin.
enum class Type : int8_t { kFloat16, kBFloat16, kFloat32, kFloat64, kInt8, kInt16, kInt32, kInt64 };

TF_OPS_INLINE constexpr bool IsInteger(Type type) { return type >= Type::kInt8; }

TF_OPS_INLINE constexpr int SizeOf(Type type) {
  if (type == Type::kInt8) return 1;
  if (type == Type::kFloat16 || type == Type::kBFloat16 || type == Type::kInt16) return 2;
  return type == Type::kFloat32 || type == Type::kInt32 ? 4 : 8;
}

// For the two types that rules compute in.
template <typename T>
inline constexpr Type kTypeOf = std::is_same_v<T, double> ? Type::kFloat64 : Type::kFloat32;

struct Array {
  void* data = nullptr;
  Type type = Type::kFloat32;

  TF_OPS_INLINE Array operator+(int64_t elements) const {
    return {static_cast<char*>(data) + elements * SizeOf(type), type};
  }

  template <typename T>
  TF_OPS_INLINE T* As() const {
    return static_cast<T*>(data);
  }

  // For an array of int32 or int64.
  TF_OPS_INLINE int64_t Integer(int64_t i) const {
    return type == Type::kInt32 ? As<int32_t>()[i] : As<int64_t>()[i];
  }
};

}  // namespace tf_ops
