#include "tf_ops/kernels/factored_moment/job.h"
#include "tf_ops/kernels/gpu/source.h"
#include "tf_ops/kernels/gpu/team.h"

namespace tf_ops::gpu {
namespace {

constexpr int64_t kBand = 256;  // Rows that one thread sums down a column.

template <typename T>
struct Factor {
  FactorJob job;
  Source grad;
  double *band_sums, *row_means;  // The first is null where there is one band.

  TF_OPS_INLINE int64_t bands() const { return CeilDiv(job.rows, kBand); }

  // Counts `row` through all the matrices.
  TF_OPS_INLINE double Square(int64_t row, int64_t column) const {
    const int64_t offset = row * job.columns + column;
    Place place = {1, offset, offset, 0};
    if (grad.mode != Source::kElements)
      place = {1, offset, offset % grad.width, grad.Find(offset / grad.width)};
    return ClippedSquare<T>(grad.Read<T>(place, place.first).lane[0], job.scalars->grad_scale,
                            job.scalars->clip_value);
  }

  // Counts `i` through the columns of all the bands.
  TF_OPS_INLINE double SumBand(int64_t i) const {
    const int64_t matrix = i / job.columns / bands(), begin = i / job.columns % bands() * kBand;
    double sum = 0;
    for (int64_t r = begin; r < begin + kBand && r < job.rows; ++r)
      sum += Square(matrix * job.rows + r, i % job.columns);
    return sum;
  }
};

template <typename T>
struct UpdateRows : Factor<T> {
  TF_OPS_INLINE Totals operator()(int64_t row, int thread) const {
    Totals totals;
    for (int64_t c = thread; c < this->job.columns; c += kThreads)
      totals.first += this->Square(row, c);
    return totals;
  }

  TF_OPS_INLINE void Finish(int64_t row, Totals totals) const {
    const FactorJob& job = this->job;
    job.row.As<T>()[row] = job.scalars->Blend(job.row.As<T>()[row], totals.first, job.columns);
  }
};

template <typename T>
struct AverageRows : Factor<T> {
  TF_OPS_INLINE Totals operator()(int64_t matrix, int thread) const {
    const FactorJob& job = this->job;
    Totals totals;
    for (int64_t r = thread; r < job.rows; r += kThreads)
      totals.first += job.row.As<T>()[matrix * job.rows + r];
    return totals;
  }

  TF_OPS_INLINE void Finish(int64_t matrix, Totals totals) const {
    this->row_means[matrix] = totals.first / this->job.rows;
  }
};

template <typename T>
struct SumBands : Factor<T> {
  TF_OPS_INLINE void operator()(int64_t i) const { this->band_sums[i] = this->SumBand(i); }
};

template <typename T>
struct UpdateColumns : Factor<T> {
  TF_OPS_INLINE void operator()(int64_t i) const {
    const FactorJob& job = this->job;
    const int64_t first = i / job.columns * this->bands() * job.columns + i % job.columns;
    double sum = 0;
    for (int64_t band = 0; band < this->bands(); ++band) {
      sum += this->band_sums ? this->band_sums[first + band * job.columns] : this->SumBand(i);
    }
    job.column.As<T>()[i] = job.scalars->Blend(job.column.As<T>()[i], sum, job.rows);
  }
};

template <typename T>
struct WriteMoment : Factor<T> {
  TF_OPS_INLINE void operator()(int64_t i) const {
    const FactorJob& job = this->job;
    const int64_t row = i / job.columns, matrix = row / job.rows;
    const T moment = job.row.As<T>()[row] / T(this->row_means[matrix]) *
                     job.column.As<T>()[matrix * job.columns + i % job.columns];
    Store(Quad<T>{{moment}}, job.moment + i, 1);
  }
};

template <typename T>
void Run(const FactorJob& job, const Device& device) {
  const int64_t band_count = job.batch * CeilDiv(job.rows, kBand) * job.columns;
  const Factor<T> factor = {job, MakeSource(job.grad, Repeats::kSum, AbsentRows::kUpdate, device),
                            job.rows > kBand ? Allocate<double>(device, band_count) : nullptr,
                            Allocate<double>(device, job.batch)};
  LaunchReduction(device, job.batch * job.rows, UpdateRows<T>{factor});
  LaunchReduction(device, job.batch, AverageRows<T>{factor});
  if (factor.band_sums) ForEach(device, band_count, SumBands<T>{factor});
  ForEach(device, job.batch * job.columns, UpdateColumns<T>{factor});
  ForEach(device, job.grad.size(), WriteMoment<T>{factor});
}

}  // namespace
}  // namespace tf_ops::gpu

void tf_ops::FactorJob::Run(const gpu::Device& device) const {
  moment.type == Type::kFloat64 ? gpu::Run<double>(*this, device) : gpu::Run<float>(*this, device);
}
