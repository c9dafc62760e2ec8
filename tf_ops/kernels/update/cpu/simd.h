// The innermost loops of the update.
#pragma once

#include "tf_ops/kernels/cpu/isa.h"
#include "tf_ops/kernels/cpu/run.h"
#include "tf_ops/kernels/update/program.h"

namespace tf_ops::cpu {

template <typename T>
struct Operands {
  Features features;
  const Constants<double>* constants;
  const RuleInfo* rule;
  int pass;         // Which of the rule's `measure` runs.
  bool streaming;   // The memory after each run is needed next.
  bool mixed;       // Some of the state is stored in 16 bits.
  bool whole_rows;  // For a row-wise rule: each run is, so `update` also accumulates.
  int64_t width;
  State state[kMaxState];
  uint32_t noise_keys[kMaxState];
};

template <typename T>
struct RuleLoops {
  void (*update)(const Operands<T>&, const Run<T>* runs, int count);
  // Merges what it finds into `totals`. For a row-wise rule, that is the gradient's squares.
  void (*measure)(const Operands<T>&, const Run<T>* runs, int count, double* totals);
};

template <typename T>
struct UpdateLoops {
  const RuleLoops<T>* rules;  // By RuleInfo::index.
  RuleLoops<T> interpreter;
  // How many of `size` bytes are zero at the start of all the arrays, in whole blocks of 128.
  int64_t (*count_zero_bytes)(const char* const* arrays, int num_arrays, int64_t size);

  template <Isa>
  static UpdateLoops Make();
};

}  // namespace tf_ops::cpu
