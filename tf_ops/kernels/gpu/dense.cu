// Every rule as a CUDA kernel over a dense gradient.
#include "tf_ops/kernels/gpu/dense.h"
#include "tf_ops/kernels/gpu/quad.h"
#include "tf_ops/kernels/rules/all.h"
#include "tf_ops/kernels/step.h"

namespace tf_ops::gpu {
namespace {

constexpr int kThreads = 256;

template <typename Rule, typename T>
__global__ void DenseKernel(Features features, Constants<double> constants, Target target) {
  const int64_t offset = (blockIdx.x * int64_t{kThreads} + threadIdx.x) * kQuad;
  if (offset >= target.grad.size()) return;
  const int lanes = Min<int64_t>(kQuad, target.grad.size() - offset);
  const Step<Rule, T> step(features, constants, CastTo<T>());
  constexpr int kAverage = Step<Rule, T>::kAverage;

  Quad<T> quads[kAverage + 1] = {};
  const Quad<T> grad = Load<T>(target.grad.values + offset, lanes);
  for (int s = 0; s <= kAverage; ++s) {
    if (s < kAverage || features.average) quads[s] = Load<T>(target.state[s] + offset, lanes);
  }
  for (int i = 0; i < kQuad; ++i) {
    T state[kAverage + 1];
    for (int s = 0; s <= kAverage; ++s) state[s] = quads[s].lane[i];
    step.Update(true, grad.lane[i], state);
    for (int s = 0; s <= kAverage; ++s) quads[s].lane[i] = state[s];
  }
  for (int s = 0; s <= kAverage; ++s) {
    if (s < kAverage || features.average) Store(quads[s], target.state[s] + offset, lanes);
  }
}

template <typename T, typename... Rules>
auto KernelOf(const RuleInfo& rule, rules::List<Rules...>) {
  void (*const kernels[])(Features, Constants<double>, Target) = {DenseKernel<Rules, T>...};
  return kernels[rule.index];
}

}  // namespace

void ApplyDense(const Job& job, const Constants<double>& constants, void* stream) {
  const auto kernel = job.float64 ? KernelOf<double>(*job.rule, rules::All())
                                  : KernelOf<float>(*job.rule, rules::All());
  for (const Target& target : job.targets) {
    const int64_t blocks = (target.grad.size() + kThreads * kQuad - 1) / (kThreads * kQuad);
    if (blocks == 0) continue;
    kernel<<<blocks, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(job.features, constants,
                                                                       target);
  }
}

}  // namespace tf_ops::gpu
