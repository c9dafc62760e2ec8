// Memory whose element type is known only at run time.
#pragma once

#include <cstdint>

#include "tf_ops/kernels/core/arithmetic.h"

namespace tf_ops {

// An integer type also stands for its unsigned twin.
enum class Type : int8_t { kFloat16, kBFloat16, kFloat32, kFloat64, kInt8, kInt16, kInt32, kInt64 };

TF_OPS_INLINE constexpr bool IsInteger(Type type) { return type >= Type::kInt8; }

TF_OPS_INLINE constexpr int SizeOf(Type type) {
  // clang-format off
  switch (type) {
    case Type::kInt8: return 1;
    case Type::kFloat16: case Type::kBFloat16: case Type::kInt16: return 2;
    case Type::kFloat32: case Type::kInt32: return 4;
    case Type::kFloat64: case Type::kInt64: return 8;
  }
  // clang-format on
  return 0;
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
