// Times dense and sparse updates and cross-entropy, beside the card's copy bandwidth.
#include <algorithm>

#include "tests/native/memory.h"
#include "tf_ops/kernels/cross_entropy/job.h"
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
Array Filled(int64_t size) { return {card::Allocate(4 * size, 0x3c), Type::kFloat32}; }

// Ids by Zipf's law, in device memory.
Array ZipfIds(int64_t count, int64_t rows) {
  std::mt19937 random(0);
  std::vector<int32_t> ids(count);
  for (int32_t& id : ids) {
    const int64_t rank = std::pow(rows, std::uniform_real_distribution<>()(random)) - 1;
    id = rank * 7919 % rows;
  }
  const Array array = {card::Allocate(4 * count, 0), Type::kInt32};
  card::Transfer(array.data, ids.data(), 4 * count);
  return array;
}

// Scratch space comes from one block, since cudaMalloc would wait for the device.
int64_t scratch_used = 0;

gpu::Device TimedDevice() {
  constexpr int64_t kBytes = 256 << 20;
  static char* const scratch = Filled(kBytes / 4).As<char>();
  return {card::Stream(), [](int64_t bytes) {
            char* block = scratch + scratch_used;
            scratch_used += (bytes + 255) / 256 * 256;
            if (scratch_used > kBytes) throw std::bad_alloc();
            return block;
          }};
}

template <typename Work>
double MedianSeconds(Work work) {
  cudaEvent_t start, stop;
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  std::vector<float> times(25);
  for (float& milliseconds : times) {
    cudaEventRecord(start, card::Stream());
    scratch_used = 0;
    work();
    cudaEventRecord(stop, card::Stream());
    card::Wait();
    cudaEventElapsedTime(&milliseconds, start, stop);
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2] / 1e3;
}

Job MakeJob(const char* rule, const std::vector<Gradient>& grads) {
  Job job;
  job.rule = FindRule(rule);
  for (Scalar& scalar : job.scalars) scalar.fallback = 0.5;
  for (const Gradient& grad : grads) {
    Target& target = job.targets.emplace_back();
    for (int s = 0; s < job.num_state(); ++s) target.state[s] = {Filled(grad.size()).data};
    target.grad = grad;
  }
  return job;
}

void TimeDense(const gpu::Device& device) {
  std::vector<Gradient> grads;
  int64_t total = 0;
  for (const int64_t size : BertSizes()) {
    grads.push_back({Gradient::kDense, Filled(size), 1, size});
    total += size;
  }
  Job job = MakeJob("adam", grads);
  job.features.decay = true;
  const Array from = Filled(total), to = Filled(total);
  const double copy =
      8e-9 * total / MedianSeconds([&] { gpu::Copy(to.data, from.data, 4 * total, device); });
  const double seconds = MedianSeconds([&] { job.Run(device); }), rate = 28e-9 * total / seconds;
  printf("copy:   %7.0f GB/s\n", copy);
  printf("tf_ops: %7.0f GB/s, %.3f ms, %.0f%% of the copy (AdamW on BERT; target 85%%: %s)\n", rate,
         1e3 * seconds, 100 * rate / copy, rate >= 0.85 * copy ? "met" : "MISSED");
}

void TimeSparse(const gpu::Device& device) {
  constexpr int64_t kRows = 1'000'000, kWidth = 64, kIds = 65'536;
  const Gradient grad = {
      Gradient::kSparse, Filled(kIds * kWidth), kRows, kWidth, ZipfIds(kIds, kRows), kIds};
  const auto show = [&](const char* name, const Job& job) {
    printf("%s, 65,536 ids: %.3f ms\n", name, 1e3 * MedianSeconds([&] { job.Run(device); }));
  };
  Job adam = MakeJob("adam", {grad}), scatter = MakeJob("add", {grad});
  show("Adam on every row", adam);
  adam.features.absent_rows = AbsentRows::kSkip;
  show("lazy Adam", adam);
  scatter.repeats = Repeats::kInOrder;
  show("scatter-add", scatter);
}

void TimeCrossEntropy(const gpu::Device& device) {
  CrossEntropyJob job;
  job.rows = 2048;
  job.classes = 32'000;
  job.logits = {Filled(job.rows * job.classes), job.classes};
  job.sparse_labels = ZipfIds(job.rows, job.classes);
  job.loss = Filled(job.rows);
  job.grad = Filled(job.rows * job.classes);
  const double seconds = MedianSeconds([&] { job.Run(device); });
  printf("cross-entropy and gradient, 2,048 x 32,000: %.3f ms, %.0f GB/s\n", 1e3 * seconds,
         12e-9 * job.rows * job.classes / seconds);
}

}  // namespace
}  // namespace tf_ops

int main() {
  using namespace tf_ops;
  const gpu::Device device = TimedDevice();
  TimeSparse(device);
  TimeCrossEntropy(device);
  TimeDense(device);
}
