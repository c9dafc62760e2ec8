// Cross-entropy by online softmax: the loss reads each logit once, and the gradient once more.
//
// A team of threads takes a row, and does both in one launch. A very long row is cut into segments,
// each with a team. Then one launch sums the segments, and a second one does the rest.
#include "tf_ops/kernels/cross_entropy/job.h"
#include "tf_ops/kernels/gpu/quad.h"
#include "tf_ops/kernels/gpu/team.h"

namespace tf_ops::gpu {
namespace {

constexpr int64_t kPerThread = 64;      // Classes of a short row, which so gets up to a warp.
constexpr int64_t kShortRow = 4096;     // A longer one gets a block.
constexpr int64_t kSegment = 32 << 10;  // Unless that would make more than kMaxSegments.
constexpr int64_t kMaxSegments = 1024;  // Each segment's team merges the sums of all.

// Half the instructions of Exp. It is off by up to 2 + 1.2 |x| units in the last place, so only
// terms that are small beside a sum's largest lose digits.
template <typename T>
TF_OPS_INLINE T QuickExp(T x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) return __expf(x);
#endif
  return Exp(x);
}

// Some consecutive classes of a row. Its columns count from its own beginning.
// kPlain stands for integer labels without smoothing or a cap, where only one class has a target.
template <typename Stored, bool kPlain>
class Segment {
 public:
  using T = Wide<Stored>;

  TF_OPS_INLINE Segment(const CrossEntropyJob& job, int64_t row, int64_t begin, int64_t limit)
      : job_(job), row_(row), begin_(begin), size_(Min(limit, job.classes - begin)) {
    logits_ =
        job.logits.values.As<Stored>() + row * job.logits.row_step + begin * job.logits.column_step;
    if (job.grad.data) grad_ = job.grad.As<Stored>() + row * job.classes + begin;
    if (job.sparse_labels.data == nullptr) return;
    const int64_t label = job.sparse_labels.Integer(row);
    if (label < begin || label >= begin + size_) return;
    label_ = label - begin;
    if (job.class_weights.data) label_weight_ = job.class_weights.As<T>()[label];
  }

  TF_OPS_INLINE Sums<T> Sum(int lane, int lanes) const {
    Sums<T> sums;
    Sweep(lane, lanes, [&](auto stored, int column) { Add(Capped(stored), column, sums); });
    if (kPlain && lane == 0 && label_ >= 0) {
      const T logit = T(logits_[label_ * job_.logits.column_step]);
      sums.Nominate(logit, begin_ + label_);
      sums.RaiseMax(logit);
      sums.AddTarget(label_weight_, logit);
    }
    return sums;
  }

  TF_OPS_INLINE void WriteGradient(int lane, int lanes, Normalizer normalizer) const {
    const T max = normalizer.max, log_sum = normalizer.log_sum, share = job_.Share<T>(normalizer);
    const T upstream = job_.upstream.data ? job_.upstream.As<T>()[row_] : 1;
    const bool counts = !job_.Ignored(row_) && job_.HasValidLabel(row_);
    Sweep(lane, lanes, [&](auto stored, int column) {
      constexpr int N = decltype(stored)::kLanes;
      const Pack<T, N> logits = Capped(stored), targets = Targets<N>(column);
      Pack<T, N> grad;
      for (int i = 0; i < N; ++i) {
        T slope = upstream * (share * Exp(logits.lane[i] - max - log_sum) - targets.lane[i]);
        if (has_cap()) slope *= CapSlope(logits.lane[i], *job_.soft_cap.As<T>());
        grad.lane[i] = Select<T>(counts, slope, 0);
      }
      *reinterpret_cast<Pack<Stored, N>*>(grad_ + column) = grad.template As<Stored>();
    });
  }

 private:
  static constexpr int kWide = kWidestLoad / sizeof(Stored);

  TF_OPS_INLINE bool has_cap() const { return !kPlain && job_.soft_cap.data != nullptr; }

  // Calls body(pack, column) for a lane's share of the logits. The packs are as wide as a load can
  // be, apart from single logits before the first aligned address and at the end.
  template <typename Body>
  TF_OPS_INLINE void Sweep(int lane, int lanes, Body body) const {
    const auto to_aligned = [](const Stored* data) -> int {
      return -reinterpret_cast<uintptr_t>(data) % kWidestLoad / sizeof(Stored);
    };
    const bool has_packs =
        job_.logits.column_step == 1 && (!grad_ || to_aligned(grad_) == to_aligned(logits_));
    const int head = has_packs ? Min(to_aligned(logits_), size_) : size_;
    const int end = head + (size_ - head) / kWide * kWide, step = lanes * kWide;
    const auto load = [&](int column) {
      return *reinterpret_cast<const Pack<Stored, kWide>*>(logits_ + column);
    };
    int column = head + lane * kWide;
    TF_OPS_UNROLL(1)
    for (; column + step < end; column += 2 * step) {  // With two loads under way.
      const auto first = load(column), second = load(column + step);
      body(first, column);
      body(second, column + step);
    }
    if (column < end) body(load(column), column);
    TF_OPS_UNROLL(1)
    for (int i = lane; i < head + (size_ - end); i += lanes) {
      column = i < head ? i : end + (i - head);
      body(Pack<Stored, 1>{{logits_[column * job_.logits.column_step]}}, column);
    }
  }

  template <int N>
  TF_OPS_INLINE void Add(const Pack<T, N>& logits, int column, Sums<T>& sums) const {
    T top = logits.lane[0], exp = 0;
    int best = 0;
    for (int i = 1; i < N; ++i) top = std::fmax(top, logits.lane[i]);
    for (int i = N - 1; i >= 0; --i) best = logits.lane[i] == top ? i : best;
    sums.Nominate(top, begin_ + (column + best));
    sums.RaiseMax(top);
    for (int i = 0; i < N; ++i) exp += QuickExp(logits.lane[i] - sums.max);
    sums.exp += exp;
    if (kPlain) return;
    const Pack<T, N> targets = Targets<N>(column);
    for (int i = 0; i < N; ++i) sums.AddTarget(targets.lane[i], logits.lane[i]);
  }

  template <int N>
  TF_OPS_INLINE Pack<T, N> Capped(const Pack<Stored, N>& stored) const {
    Pack<T, N> logits = stored.template As<T>();
    if (!has_cap()) return logits;
    for (T& logit : logits.lane) logit = SoftCap(logit, *job_.soft_cap.As<T>());
    return logits;
  }

  template <int N>
  TF_OPS_INLINE Pack<T, N> Targets(int column) const {
    Pack<T, N> targets;
    for (int i = 0; i < N; ++i)
      targets.lane[i] = label_ - column != i ? 0 : kPlain ? label_weight_ : 1;
    if (kPlain) return targets;
    if (job_.sparse_labels.data == nullptr) targets = Read<N>(job_.dense_labels, column);
    const bool weighted = job_.class_weights.data != nullptr;
    const Pack<T, N> weights = weighted ? Read<N>({job_.class_weights}, column) : Pack<T, N>{};
    const auto smoothing =
        Smoothing<T>::Of(job_.smoothing.data ? *job_.smoothing.As<T>() : 0, job_.classes);
    for (int i = 0; i < N; ++i)
      targets.lane[i] = smoothing.Target(targets.lane[i], weighted ? weights.lane[i] : 1);
    return targets;
  }

  // From a matrix whose dtype and alignment need not be the logits'.
  template <int N>
  TF_OPS_INLINE Pack<T, N> Read(const Matrix& matrix, int column) const {
    constexpr int kLanes = N < kQuad ? N : kQuad;
    Pack<T, N> pack;
    for (int start = 0; start < N; start += kQuad) {
      const Quad<T> quad =
          LoadOrRepeat<T>(matrix.at(row_, begin_ + column + start), matrix.column_step, kLanes);
      for (int i = 0; i < kLanes; ++i) pack.lane[start + i] = quad.lane[i];
    }
    return pack;
  }

  const CrossEntropyJob& job_;
  const int64_t row_, begin_;
  const int size_;
  const Stored* logits_;
  Stored* grad_ = nullptr;
  int label_ = -1;  // The column of the row's integer label, if that is in this segment.
  T label_weight_ = 1;
};

enum class Pass { kWholeRows, kSumSegments, kFinishSegments };

template <typename Stored, bool kPlain>
struct CrossEntropy {
  using T = Wide<Stored>;
  CrossEntropyJob job;
  int64_t segment_size, segments;
  Sums<T>* partials;  // Of each segment.
  Pass pass;

  TF_OPS_INLINE void operator()(int64_t i, Team team) const {
    const int64_t row = pass == Pass::kWholeRows ? i : i / segments, part = i - row * segments;
    const Segment<Stored, kPlain> segment(job, row, part * segment_size, segment_size);
    Normalizer normalizer;
    if (job.Knows<T>(row)) {
      normalizer = job.stats[row].Split<T>();
    } else {
      const Sums<T> sums = team.Reduce([&](int lane) {
        if (pass == Pass::kFinishSegments) return MergeSegments(row, lane);
        return job.Ignored(row) ? Sums<T>() : segment.Sum(lane, team.size);
      });
      if (pass == Pass::kSumSegments) return team.Once([&] { partials[i] = sums; });
      const T log_sum = job.HasValidLabel(row) ? Log(sums.exp) : T(NAN);
      if (part == 0) team.Once([&] { Record(row, sums, log_sum); });
      normalizer = job.Normalize(sums, log_sum);
    }
    if (job.grad.data == nullptr || pass == Pass::kSumSegments) return;
    team.ForEachLane([&](int lane) { segment.WriteGradient(lane, team.size, normalizer); });
  }

  TF_OPS_INLINE Sums<T> MergeSegments(int64_t row, int lane) const {
    Sums<T> sums;
    TF_OPS_UNROLL(1)
    for (int64_t i = lane; i < segments; i += kThreads) sums.Merge(partials[row * segments + i]);
    return sums;
  }

  TF_OPS_INLINE void Record(int64_t row, const Sums<T>& sums, T log_sum) const {
    if (job.loss.data) Store(Quad<T>{{job.Loss<T>(row, sums, log_sum)}}, job.loss + row, 1);
    job.Record(row, sums, log_sum);
  }
};

template <typename Stored, bool kPlain>
void Run(const CrossEntropyJob& job, const Device& device) {
  const int64_t size = Max(kSegment, CeilDiv(job.classes, kMaxSegments));
  const int64_t segments = CeilDiv(job.classes, size), count = job.rows * segments;
  const Team team =
      job.classes > kShortRow ? Team{kThreads} : Team::InWarp(CeilDiv(job.classes, kPerThread));
  CrossEntropy<Stored, kPlain> kernel = {job, size, segments, nullptr, Pass::kWholeRows};
  if (segments > 1) {
    kernel.partials = Allocate<Sums<Wide<Stored>>>(device, count);
    kernel.pass = Pass::kSumSegments;
    ForEachTeam(device, count, team, kernel);
    kernel.pass = Pass::kFinishSegments;
  }
  ForEachTeam(device, count, team, kernel);
}

}  // namespace
}  // namespace tf_ops::gpu

void tf_ops::CrossEntropyJob::Run(const gpu::Device& device) const {
  const bool is_plain = sparse_labels.data && !smoothing.data && !soft_cap.data;
  gpu::WithFloatType(logits.values.type, [&](auto stored) {
    using Stored = decltype(stored);
    is_plain ? gpu::Run<Stored, true>(*this, device) : gpu::Run<Stored, false>(*this, device);
  });
}
