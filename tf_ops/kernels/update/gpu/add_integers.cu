// Scatter-add on integers. Unsigned addition wraps around, and is right for signed numbers too.
#include "tf_ops/kernels/gpu/source.h"
#include "tf_ops/kernels/update/gpu/loops.h"

namespace tf_ops::gpu {
namespace {

// A piece begins where a row does, and at every multiple of kPiece. Each thread has one column.
template <typename Unsigned>
struct Pieces {
  Source grad;
  Unsigned *sums, *var;

  TF_OPS_INLINE bool InRow(int64_t key, int64_t first) const {
    return key < grad.count && grad.row(key) == grad.row(first);
  }
  TF_OPS_INLINE static int64_t NextPiece(int64_t key) { return (key / kPiece + 1) * kPiece; }
};

template <typename Unsigned>
struct SumPieces : Pieces<Unsigned> {
  TF_OPS_INLINE void operator()(int64_t i) const {
    const Source& grad = this->grad;
    const int64_t first = i / grad.width, column = i % grad.width;
    if (!grad.BeginsRow(first) && first % kPiece != 0) return;
    Unsigned sum = 0;
    for (int64_t key = first; key < this->NextPiece(first) && this->InRow(key, first); ++key) {
      sum += grad.values.As<Unsigned>()[grad.broadcast ? 0 : grad.slice(key) * grad.width + column];
    }
    this->sums[i] = sum;
  }
};

template <typename Unsigned>
struct AddPieces : Pieces<Unsigned> {
  TF_OPS_INLINE void operator()(int64_t i) const {
    const Source& grad = this->grad;
    const int64_t first = i / grad.width, column = i % grad.width;
    if (!grad.BeginsRow(first) || grad.row(first) == grad.rows) return;
    Unsigned sum = 0;
    for (int64_t key = first; this->InRow(key, first); key = this->NextPiece(key)) {
      sum += this->sums[key * grad.width + column];
    }
    this->var[grad.row(first) * grad.width + column] += sum;
  }
};

template <typename Unsigned>
void Add(const Target& target, const Device& device) {
  const Source grad = MakeSource(target.grad, Repeats::kInOrder, AbsentRows::kSkip, device);
  const int64_t size = grad.count * grad.width;
  const Pieces<Unsigned> pieces = {grad, Allocate<Unsigned>(device, size),
                                   static_cast<Unsigned*>(target.state[0].data)};
  ForEach(device, size, SumPieces<Unsigned>{pieces});
  ForEach(device, size, AddPieces<Unsigned>{pieces});
}

}  // namespace

void AddIntegers(const Job& job, const Device& device) {
  constexpr decltype(&Add<uint8_t>) kByLogSize[] = {Add<uint8_t>, Add<uint16_t>, Add<uint32_t>,
                                                    Add<uint64_t>};
  const Target& target = job.targets[0];
  if (!target.grad.has_slices()) return;
  kByLogSize[__builtin_ctz(SizeOf(target.state[0].format.type))](target, device);
}

}  // namespace tf_ops::gpu
