// Stochastic rounding of XLA arrays, with the same noise as on the CPU and in CUDA.
#pragma once

#include "tf_ops/kernels/core/rounding.h"
#include "tf_ops/kernels/framework/xla/arrays.h"

namespace tf_ops::lowering {

// An expression of uint32.
struct Word {
  xla::XlaOp op;

  static Word Of(xla::XlaOp number) {
    return {xla::ConvertElementType(xla::ConvertElementType(number, xla::S64), xla::U32)};
  }
  xla::XlaOp Literal(uint32_t number) const { return xla::ConstantR0(op.builder(), number); }

  Word operator+(Word other) const { return {op + other.op}; }
  Word operator^(Word other) const { return {xla::Xor(op, other.op)}; }
  Word operator+(uint32_t number) const { return {op + Literal(number)}; }
  Word operator&(uint32_t mask) const { return {op & Literal(mask)}; }
  Word operator*(uint32_t number) const { return {op * Literal(number)}; }
  Word operator>>(uint32_t bits) const { return {xla::ShiftRightLogical(op, Literal(bits))}; }
};

// `values` are float32: a whole variable or, given `rows`, those rows of it.
inline xla::XlaOp RoundStochastically(xla::XlaOp values, xla::PrimitiveType type, Word key,
                                      const xla::XlaOp* rows) {
  const xla::Shape shape = xla::ShapeUtil::ChangeElementType(ShapeOf(values), xla::U32);
  Word position = {key.Literal(0)};
  for (size_t d = 0; d < shape.dimensions().size(); ++d) {
    position =
        position * shape.dimensions(d) +
        Word{d == 0 && rows ? xla::BroadcastInDim(Word::Of(*rows).op, shape.dimensions(), {0})
                            : xla::Iota(values.builder(), shape, d)};
  }
  const auto bits_of = [](xla::XlaOp x) { return Word{xla::BitcastConvertType(x, xla::U32)}; };
  const auto float_of = [](Word bits) { return xla::BitcastConvertType(bits.op, xla::F32); };
  const auto add = [&](Word a, Word b) { return bits_of(float_of(a) + float_of(b)); };
  const Word rounded = type == xla::F16 ? RoundToFloat16(bits_of(values), key, position, add)
                                        : AddNoise(bits_of(values), key, position) & 0xffff0000;
  return xla::Select(xla::Eq(values, values), float_of(rounded), values);
}

}  // namespace tf_ops::lowering
