#include "tf_ops/kernels/gpu/batch.h"
#include "tf_ops/kernels/norms/job.h"

namespace tf_ops::gpu {
namespace {

struct SumSquares {
  Batch batch;
  const double* scale;
  Totals* partials;

  template <typename T>
  TF_OPS_INLINE T Sum(int entry, int64_t block, int thread) const {
    const T factor = *scale;
    T sum = 0;
    batch.ForEachPlace(entry, block, thread, [&](const Place& place) {
      const Quad<T> grad = batch.entries[entry].grad.Read<T>(place, place.first);
      for (const T value : grad.lane) sum += (value * factor) * (value * factor);
    });
    return sum;
  }

  TF_OPS_INLINE Totals operator()(int64_t block, int thread) const {
    const int entry = batch.EntryOf(block);
    const bool float64 = batch.entries[entry].grad.values.type == Type::kFloat64;
    return {float64 ? Sum<double>(entry, block, thread) : Sum<float>(entry, block, thread)};
  }

  TF_OPS_INLINE void Finish(int64_t block, Totals totals) const { partials[block] = totals; }
};

struct SumPartials {
  Batch batch;
  const Totals* partials;
  double* squares;

  TF_OPS_INLINE Totals operator()(int64_t entry, int thread) const {
    return batch.SumBlocks(entry, thread, partials);
  }
  TF_OPS_INLINE void Finish(int64_t entry, Totals totals) const {
    squares[batch.first_target + entry] = totals.first;
  }
};

}  // namespace
}  // namespace tf_ops::gpu

void tf_ops::NormsJob::Run(const gpu::Device& device) const {
  using namespace gpu;
  const std::vector<Batch> batches = MakeBatches(targets, Repeats::kSum, AbsentRows::kSkip, device);
  Totals* partials = AllocatePartials(batches, device);
  for (const Batch& batch : batches) {
    LaunchReduction(device, batch.blocks(), SumSquares{batch, scale, partials});
    LaunchReduction(device, batch.count, SumPartials{batch, partials, squares});
  }
}
