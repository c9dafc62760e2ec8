// The innermost loops. The files in simd/ are compiled once per instruction set, and the rest of
// the library reaches them through these tables alone.
#pragma once

#include <string>
#include <vector>

#include "tf_ops/kernels/core/array.h"
#include "tf_ops/kernels/cross_entropy/job.h"
#include "tf_ops/kernels/update/options.h"

namespace tf_ops {
struct Program;
}

namespace tf_ops::cpu {

// Consecutive elements of a variable, and their gradient.
template <typename T>
struct Run {
  int64_t offset;
  int64_t size;
  const T* grad;  // Null for rows that the gradient does not name.
};

template <typename T>
struct Operands {
  Features features;
  const Constants<double>* constants;
  const Program* program;  // For the interpreter.
  bool streaming;          // The memory after each run is needed next.
  T* state[kMaxState];
};

// Sums of squares. For a row-wise rule, `direction` is that of the gradient.
struct Squares {
  double var = 0;
  double direction = 0;
};

template <typename T>
struct RuleLoops {
  void (*update)(const Operands<T>&, const Run<T>* runs, int count);
  void (*measure)(const Operands<T>&, const Run<T>* runs, int count, Squares* sums);
};

// Moves tiles between their storage type and T, the type of the arithmetic.
template <typename T>
struct Codec {
  void (*load)(Array from, int64_t size, T* to);
  void (*add)(Array from, int64_t size, T* to);
  void (*store)(const T* from, int64_t size, Array to);
  // To bfloat16. `position` is that of `to` in its variable.
  void (*store_stochastically)(const T* from, int64_t size, Array to, uint32_t key,
                               uint32_t position);
};

// Part of a row of logits. Null labels are zeros, and null weights ones.
template <typename T>
struct LogitTile {
  const T *logits, *labels, *weights;
  Smoothing<T> smoothing;
  int64_t size;
};

template <typename T>
struct SoftmaxLoops {
  void (*sum_tile)(const LogitTile<T>&, Sums<double>* sums);
  // grad = scale * exp(logits - shift) - upstream * targets
  void (*grad_tile)(const LogitTile<T>&, T shift, T scale, T upstream, T* grad);
  void (*exp)(T* values, int64_t size);
  void (*log)(T* values, int64_t size);
};

template <typename T>
struct Loops {
  const RuleLoops<T>* rules;  // By RuleInfo::index.
  RuleLoops<T> interpreter;
  Codec<T> codec;
  SoftmaxLoops<T> softmax;
  double (*sum_squares)(const Run<T>* runs, int count, T scale);
  // How many of `size` bytes are zero at the start of all the arrays, in whole blocks of 128.
  int64_t (*count_zero_bytes)(const char* const* arrays, int num_arrays, int64_t size);
  // Adds each clipped square to its column's sum, and returns the sum of them all.
  double (*add_squares)(const T* grad, int64_t size, T grad_scale, T clip_value, double* by_column);
  void (*multiply)(const T* from, int64_t size, T factor, Array to);
};

// The loops of the chosen instruction set, for float or double.
template <typename T>
const Loops<T>& ActiveLoops();

// The instruction sets that this CPU runs, slowest first.
std::vector<std::string> SupportedIsas();

// The last of those, unless TF_OPS_ISA names another.
const std::string& ActiveIsa();

}  // namespace tf_ops::cpu
