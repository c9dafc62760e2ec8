// AdamW on BERT-base's shapes, beside the card's copy bandwidth.
#include <algorithm>

#include "tests/native/memory.h"
#include "tf_ops/kernels/update/job.h"

namespace tf_ops {
namespace {

// The element counts of 199 weights, 109 M in all.
std::vector<int64_t> BertSizes() {
  constexpr int64_t kWidth = 768;
  std::vector<int64_t> sizes = {30522 * kWidth, 512 * kWidth, 2 * kWidth, kWidth * kWidth};
  sizes.insert(sizes.end(), 48, kWidth * kWidth);
  sizes.insert(sizes.end(), 24, 4 * kWidth * kWidth);
  sizes.insert(sizes.end(), 12, 4 * kWidth);
  sizes.insert(sizes.end(), 111, kWidth);
  return sizes;
}

// Device memory that holds a small positive float32 everywhere.
Array Filled(int64_t size) {
  void* data;
  Arena::Expect(cudaMalloc(&data, 4 * size));
  Arena::Expect(cudaMemset(data, 0x3c, 4 * size));
  return {data, Type::kFloat32};
}

template <typename Work>
double MedianSeconds(Work work) {
  cudaEvent_t start, stop;
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  std::vector<float> times(25);
  for (float& milliseconds : times) {
    cudaEventRecord(start);
    work();
    cudaEventRecord(stop);
    Arena::Wait();
    cudaEventElapsedTime(&milliseconds, start, stop);
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2] / 1e3;
}

}  // namespace
}  // namespace tf_ops

int main() {
  using namespace tf_ops;
  Job job;
  job.rule = FindRule("adam");
  job.features.decay = true;
  for (Scalar& scalar : job.scalars) scalar.fallback = 0.5;
  int64_t total = 0;
  for (const int64_t size : BertSizes()) {
    Target& target = job.targets.emplace_back();
    for (int s = 0; s < job.num_state(); ++s) target.state[s] = {Filled(size).data};
    target.grad = {Gradient::kDense, Filled(size), 1, size};
    total += size;
  }
  const Array scratch = Filled(1 << 20), from = Filled(total), to = Filled(total);
  const gpu::Device device = {nullptr,
                              [&](int64_t) { return scratch.data; }};  // Asked once a step.
  const double copy =
      8e-9 * total / MedianSeconds([&] { gpu::Copy(to.data, from.data, 4 * total, device); });
  const double seconds = MedianSeconds([&] { job.Run(device); }), rate = 28e-9 * total / seconds;
  printf("copy:   %7.0f GB/s\n", copy);
  printf("tf_ops: %7.0f GB/s, %.3f ms, %.0f%% of the copy (target 85%%: %s)\n", rate, 1e3 * seconds,
         100 * rate / copy, rate >= 0.85 * copy ? "met" : "MISSED");
}
