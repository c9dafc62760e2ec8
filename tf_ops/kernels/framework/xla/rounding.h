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
  Word operator*(uint32_t number) const { return {op * Literal(number)}; }
  Word operator>>(uint32_t bits) const { return {xla::ShiftRightLogical(op, Literal(bits))}; }
};

// `values` are float32: a whole variable or, given `rows`, those rows of it.
inline xla::XlaOp RoundStochastically(xla::XlaOp values, Word key, const xla::XlaOp* rows) {
  const xla::Shape shape = xla::ShapeUtil::ChangeElementType(ShapeOf(values), xla::U32);
  Word position = {key.Literal(0)};
  for (size_t d = 0; d < shape.dimensions().size(); ++d) {
    position =
        position * shape.dimensions(d) +
        Word{d == 0 && rows ? xla::BroadcastInDim(Word::Of(*rows).op, shape.dimensions(), {0})
                            : xla::Iota(values.builder(), shape, d)};
  }
  const Word noisy = AddNoise({xla::BitcastConvertType(values, xla::U32)}, key, position);
  const xla::XlaOp cut = xla::BitcastConvertType(noisy.op & key.Literal(0xffff0000), xla::F32);
  return xla::Select(xla::Eq(values, values), cut, values);
}

}  // namespace tf_ops::lowering
