// An XLA expression as the value type of a rule: running the rule builds its computation.
#pragma once

#include "xla/hlo/builder/lib/constants.h"
#include "xla/hlo/builder/xla_builder.h"

namespace tf_ops::lowering {

class Value {
 public:
  struct Mask {
    xla::XlaOp op;
  };

  Value() = default;
  explicit Value(xla::XlaOp op) : op_(op) {}

  // A literal has no type or builder of its own. It takes those of the operand that it meets.
  Value(double literal) : literal_(literal) {}

  xla::XlaOp Like(xla::XlaOp other) const {
    return op_.IsUninitialized() ? xla::ScalarLike(other, literal_) : op_;
  }

  friend Value operator+(Value a, Value b) { return Value(a.With(b) + b.With(a)); }
  friend Value operator-(Value a, Value b) { return Value(a.With(b) - b.With(a)); }
  friend Value operator*(Value a, Value b) { return Value(a.With(b) * b.With(a)); }
  friend Value operator/(Value a, Value b) { return Value(a.With(b) / b.With(a)); }
  friend Value operator-(Value a) { return Value(-a.op_); }
  friend Mask operator<(Value a, Value b) { return {xla::Lt(a.With(b), b.With(a))}; }
  friend Mask operator>(Value a, Value b) { return {xla::Gt(a.With(b), b.With(a))}; }
  friend Mask operator<=(Value a, Value b) { return {xla::Le(a.With(b), b.With(a))}; }
  friend Mask operator>=(Value a, Value b) { return {xla::Ge(a.With(b), b.With(a))}; }
  friend Mask operator==(Value a, Value b) { return {xla::Eq(a.With(b), b.With(a))}; }
  friend Value Sqrt(Value a) { return Value(xla::Sqrt(a.op_)); }
  friend Value Abs(Value a) { return Value(xla::Abs(a.op_)); }
  friend Value Exp(Value a) { return Value(xla::Exp(a.op_)); }
  friend Value Log(Value a) { return Value(xla::Log(a.op_)); }
  friend Value Tanh(Value a) { return Value(xla::Tanh(a.op_)); }
  friend Value Log1p(Value a) { return Value(xla::Log1p(a.op_)); }
  friend Value Expm1(Value a) { return Value(xla::Expm1(a.op_)); }
  friend Value Floor(Value a) { return Value(xla::Floor(a.op_)); }
  friend Value Cos(Value a) { return Value(xla::Cos(a.op_)); }
  friend Value Sin(Value a) { return Value(xla::Sin(a.op_)); }
  friend Value Erf(Value a) { return Value(xla::Erf(a.op_)); }
  friend Value Atan2(Value y, Value x) { return Value(xla::Atan2(y.With(x), x.With(y))); }
  friend Value Remainder(Value a, Value b) { return Value(xla::Rem(a.With(b), b.With(a))); }
  friend Value Truth(Mask m, Value like) {
    return Value(xla::Select(m.op, xla::ScalarLike(like.op_, 1), xla::ScalarLike(like.op_, 0)));
  }
  friend Value Pow(Value a, Value b) { return Value(xla::Pow(a.With(b), b.With(a))); }
  friend Value Select(Mask m, Value a, Value b) {
    return Value(xla::Select(m.op, a.With(b), b.With(a)));
  }

 private:
  xla::XlaOp With(Value other) const { return Like(other.op_); }

  xla::XlaOp op_;
  double literal_ = 0;
};

}  // namespace tf_ops::lowering
