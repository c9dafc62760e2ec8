#include "tf_ops/kernels/gpu/sort.h"

namespace tf_ops::gpu {
namespace {

struct IndexOf {
  Array indices;

  TF_OPS_INLINE int64_t operator()(int64_t slice) const { return indices.Integer(slice); }
};

// For SumRuns. It leaves a row's sum at the place of its first key.
template <typename Stored>
struct Slices {
  using T = Wide<typename Stored::Element>;
  using Sum = RunSum<T, Stored::kLanes>;
  Source sorted;
  int64_t columns;
  Pack<T, Stored::kLanes>* sums;

  TF_OPS_INLINE Sum Read(int64_t key, int64_t column) const {
    const int64_t place = sorted.broadcast ? 0 : sorted.slice(key) * columns + column;
    return {Stored(sorted.values.As<Stored>()[place]).template As<T>()};
  }

  TF_OPS_INLINE void Write(Span row, int64_t column, const Sum& total) const {
    sums[row.id * columns + column] = total.sum;
  }
};

Array SumRows(const Source& sorted, const Device& device) {
  Array sums;
  WithPackType({sorted.values}, sorted.broadcast ? 1 : sorted.width, [&](auto pack) {
    using Terms = Slices<decltype(pack)>;
    using T = typename Terms::T;
    sums = {Allocate<T>(device, sorted.count * sorted.width), kTypeOf<T>};
    const Terms terms = {sorted, sorted.width / pack.kLanes,
                         sums.As<Pack<T, decltype(pack)::kLanes>>()};
    SumRuns(RowRuns{sorted}, terms, device);
  });
  return sums;
}

}  // namespace

Source MakeSource(const Gradient& grad, Repeats repeats, AbsentRows absent_rows,
                  const Device& device) {
  Source source = {grad.values, nullptr,           grad.rows, grad.width,
                   grad.count,  Source::kElements, 0,         grad.broadcast};
  if (!grad.has_slices()) return source;
  if (grad.rising) {
    source.keys = grad.indices.As<uint64_t>();
  } else {
    source = SortByRow(source, IndexOf{grad.indices}, device);
    if (repeats == Repeats::kInOrder) return source;
    source.values = SumRows(source, device);
    source.broadcast = false;
  }
  const bool skips = absent_rows == AbsentRows::kSkip || repeats == Repeats::kInOrder;
  source.mode = skips ? Source::kNamedRows : Source::kAllRows;
  return source;
}

}  // namespace tf_ops::gpu
