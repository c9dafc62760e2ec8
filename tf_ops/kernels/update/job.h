// One op's work as plain pointers: what an OpKernel hands to the CPU or CUDA loops, once it has
// checked every shape and type and made every variable writable.
#pragma once

#include <vector>

#include "tf_ops/kernels/core/state.h"
#include "tf_ops/kernels/cpu/pool.h"
#include "tf_ops/kernels/gpu/device.h"
#include "tf_ops/kernels/update/options.h"
#include "tf_ops/kernels/update/rule_table.h"

namespace tf_ops {

// A hyperparameter or an option. It stays in device memory, so that a GPU need not wait for it.
struct Scalar {
  Array value;  // Null data means `fallback`.
  bool per_variable = false;
  double fallback = 0;

  // widen(array) reads a 16-bit number.
  template <typename Widen>
  TF_OPS_INLINE double Read(int64_t variable, Widen widen) const {
    if (value.data == nullptr) return fallback;
    const Array own = value + (per_variable ? variable : 0);
    if (own.type == Type::kFloat64) return *own.As<double>();
    if (own.type == Type::kFloat32) return *own.As<float>();
    if (IsInteger(own.type)) return own.Integer(0);
    return widen(own);
  }
};

struct Job {
  const RuleInfo* rule = nullptr;
  Features features;
  Repeats repeats = Repeats::kSum;
  bool float64 = false;         // Otherwise the arithmetic is float32.
  Scalar scalars[kMaxScalars];  // In the order of rule->scalars.
  std::vector<Target> targets;
  double* sums = nullptr;  // If set, the job only measures, and writes two sums for each target.

  int num_state() const { return 1 + rule->slots.size() + features.average; }

  // The indices must be in range. If it throws std::bad_alloc, it wrote nothing.
  void Run(const cpu::Pool& pool) const;
  void Run(const gpu::Device& device) const;
};

}  // namespace tf_ops
