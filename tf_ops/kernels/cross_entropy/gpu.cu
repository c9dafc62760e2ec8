// Cross-entropy by online softmax: the loss reads each logit once.
#include "tf_ops/kernels/cross_entropy/job.h"
#include "tf_ops/kernels/gpu/grid.h"
#include "tf_ops/kernels/gpu/quad.h"

namespace tf_ops::gpu {
namespace {

constexpr int64_t kNarrow = 64;         // Up to this many classes, one thread sums a row.
constexpr int64_t kSegment = 16 << 10;  // Otherwise one block sums this many.

template <typename T>
struct Rows {
  CrossEntropyJob job;
  Sums<T>* partials;
  Normalizer* normalizers;

  TF_OPS_INLINE int64_t segments() const { return CeilDiv(job.classes, kSegment); }

  TF_OPS_INLINE Quad<T> Read(const Matrix& matrix, int64_t row, int64_t column) const {
    return LoadOrRepeat<T>(matrix.at(row, column), matrix.column_step, Lanes(column, job.classes));
  }

  TF_OPS_INLINE Quad<T> Logits(int64_t row, int64_t column) const {
    Quad<T> logits = Read(job.logits, row, column);
    for (int i = 0; i < kQuad && job.soft_cap.data; ++i)
      logits.lane[i] = SoftCap(logits.lane[i], *job.soft_cap.As<T>());
    return logits;
  }

  TF_OPS_INLINE Quad<T> Targets(int64_t row, int64_t column) const {
    const bool sparse = job.sparse_labels.data != nullptr;
    const int64_t label = sparse ? job.sparse_labels.Integer(row) : -1;
    const auto smoothing =
        Smoothing<T>::Of(job.smoothing.data ? *job.smoothing.As<T>() : 0, job.classes);
    Quad<T> targets = sparse ? Quad<T>{} : Read(job.dense_labels, row, column);
    const Quad<T> weights =
        job.class_weights.data ? Read({job.class_weights}, 0, column) : Quad<T>{{1, 1, 1, 1}};
    for (int i = 0; i < kQuad; ++i) {
      targets.lane[i] =
          smoothing.Target(label == column + i ? 1 : targets.lane[i], weights.lane[i]);
    }
    return targets;
  }

  TF_OPS_INLINE Sums<T> Sum(int64_t row, int64_t begin, int64_t end, int64_t step) const {
    Sums<T> sums;
    for (int64_t column = begin; column < end; column += step) {
      const Quad<T> logits = Logits(row, column), targets = Targets(row, column);
      for (int i = 0; i < kQuad; ++i) {
        if (column + i >= end) continue;
        sums.Nominate(logits.lane[i], column + i);
        sums.RaiseMax(logits.lane[i]);
        sums.exp += Exp(logits.lane[i] - sums.max);
        sums.AddTarget(targets.lane[i], logits.lane[i]);
      }
    }
    return sums;
  }
};

template <typename T>
struct SumSegments : Rows<T> {
  TF_OPS_INLINE Sums<T> operator()(int64_t block, int thread) const {
    if (this->job.template Knows<T>(block / this->segments())) return {};
    const int64_t begin = block % this->segments() * kSegment;
    return this->Sum(block / this->segments(), begin + thread * kQuad,
                     Min(begin + kSegment, this->job.classes), kThreads * kQuad);
  }

  TF_OPS_INLINE void Finish(int64_t block, Sums<T> sums) const { this->partials[block] = sums; }
};

template <typename T>
struct FinishRows : Rows<T> {
  TF_OPS_INLINE void operator()(int64_t row) const {
    const CrossEntropyJob& job = this->job;
    if (job.Knows<T>(row)) {
      this->normalizers[row] = job.stats[row].Split<T>();
      return;
    }
    Sums<T> sums = job.classes <= kNarrow ? this->Sum(row, 0, job.classes, kQuad)
                                          : this->partials[row * this->segments()];
    for (int64_t i = 1; i < this->segments(); ++i)
      sums.Merge(this->partials[row * this->segments() + i]);
    const T log_sum = job.HasValidLabel(row) ? std::log(sums.exp) : T(NAN);
    if (job.loss.data) Store(Quad<T>{{job.Loss<T>(row, sums, log_sum)}}, job.loss + row, 1);
    this->normalizers[row] = job.Record(row, sums, log_sum);
  }
};

template <typename T>
struct WriteGrad : Rows<T> {
  TF_OPS_INLINE void operator()(int64_t quad) const {
    const CrossEntropyJob& job = this->job;
    const int64_t per_row = CeilDiv(job.classes, kQuad), row = quad / per_row;
    const int64_t column = (quad - row * per_row) * kQuad;
    const Normalizer normalizer = this->normalizers[row];
    const T max = normalizer.max, log_sum = normalizer.log_sum, share = job.Share<T>(normalizer);
    const T upstream = job.upstream.data ? job.upstream.As<T>()[row] : 1;
    const Quad<T> logits = this->Logits(row, column), targets = this->Targets(row, column);
    Quad<T> grad = {};
    const bool counts = !job.Ignored(row) && job.HasValidLabel(row);
    for (int i = 0; i < kQuad && counts; ++i) {
      grad.lane[i] = upstream * (share * Exp(logits.lane[i] - max - log_sum) - targets.lane[i]);
      if (job.soft_cap.data) grad.lane[i] *= CapSlope(logits.lane[i], *job.soft_cap.As<T>());
    }
    Store(grad, job.grad + (row * job.classes + column), Lanes(column, job.classes));
  }
};

template <typename T>
void Run(const CrossEntropyJob& job, const Device& device) {
  Rows<T> rows = {job, nullptr, Allocate<Normalizer>(device, job.rows)};
  if (job.classes > kNarrow) {
    rows.partials = Allocate<Sums<T>>(device, job.rows * rows.segments());
    LaunchReduction(device, job.rows * rows.segments(), SumSegments<T>{rows});
  }
  ForEach(device, job.rows, FinishRows<T>{rows});
  if (job.grad.data) ForEach(device, job.rows * CeilDiv(job.classes, kQuad), WriteGrad<T>{rows});
}

}  // namespace
}  // namespace tf_ops::gpu

void tf_ops::CrossEntropyJob::Run(const gpu::Device& device) const {
  float64 ? gpu::Run<double>(*this, device) : gpu::Run<float>(*this, device);
}
