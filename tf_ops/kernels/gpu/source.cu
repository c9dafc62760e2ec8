#include <algorithm>

#include "tf_ops/kernels/gpu/source.h"

#ifdef __CUDACC__
#include <cub/device/device_radix_sort.cuh>
#endif

namespace tf_ops::gpu {
namespace {

struct PackKeys {
  Gradient grad;
  int slice_bits;
  uint64_t* keys;

  TF_OPS_INLINE void operator()(int64_t i) const {
    const int64_t index = grad.indices.Integer(i);
    keys[i] = uint64_t(index >= 0 && index < grad.rows ? index : grad.rows) << slice_bits | i;
  }
};

// Sorts by the bits [begin, end), and keeps the order of keys that are equal in them.
const uint64_t* Sort(uint64_t* keys, int64_t count, [[maybe_unused]] int begin, int end,
                     const Device& device) {
#ifdef __CUDACC__
  const auto stream = static_cast<cudaStream_t>(device.stream);
  cub::DoubleBuffer<uint64_t> buffers(keys, Allocate<uint64_t>(device, count));
  size_t bytes = 0;
  Check(cub::DeviceRadixSort::SortKeys(nullptr, bytes, buffers, count, begin, end, stream));
  Check(cub::DeviceRadixSort::SortKeys(device.allocate(bytes), bytes, buffers, count, begin, end,
                                       stream));
  return buffers.Current();
#else
  SimulateLibrary(Work::kSort, [=] {
    // The bits below `begin` hold the keys' positions, so this sort is stable.
    const uint64_t mask = (uint64_t{1} << end) - 1;
    std::sort(keys, keys + count, [=](uint64_t a, uint64_t b) { return (a & mask) < (b & mask); });
  });
  return keys;
#endif
}

// A piece begins where a row does, and at every multiple of kPiece. The first pass sums each
// piece's slices, and the second each row's pieces.
template <typename T>
struct SumSlices {
  Source slices;
  Array sums;
  bool second_pass;

  TF_OPS_INLINE void operator()(int64_t quad) const {
    const int64_t width = slices.width, per_row = CeilDiv(width, kQuad), i = quad / per_row;
    if (!slices.BeginsRow(i) && (second_pass || i % kPiece != 0)) return;
    const int64_t column = (quad - i * per_row) * kQuad, next_piece = (i / kPiece + 1) * kPiece;
    const Place place = {Lanes(column, width), 0, column, i};
    const auto in_row = [&](int64_t j) {
      return j < slices.count && slices.row(j) == slices.row(i);
    };
    const auto piece = [&](int64_t j) { return Load<T>(sums + (j * width + column), place.lanes); };
    if (second_pass && !in_row(next_piece)) return;

    QuadSum<T> sum;
    sum.Add(second_pass ? piece(i) : slices.Read<T>(place, i));
    for (int64_t j = second_pass ? next_piece : i + 1; in_row(j) && (second_pass || j < next_piece);
         j += second_pass ? kPiece : 1) {
      sum.Add(second_pass ? piece(j) : slices.Read<T>(place, j));
    }
    Store(sum.Total(), sums + (i * width + column), place.lanes);
  }
};

template <typename T>
Array SumRows(const Source& slices, const Device& device) {
  const Array sums = {Allocate<T>(device, slices.count * slices.width), kTypeOf<T>};
  ForEach(device, slices.quads(), SumSlices<T>{slices, sums, false});
  if (slices.count > kPiece) ForEach(device, slices.quads(), SumSlices<T>{slices, sums, true});
  return sums;
}

}  // namespace

Source MakeSource(const Gradient& grad, Repeats repeats, AbsentRows absent_rows,
                  const Device& device) {
  Source source = {grad.values, nullptr,           grad.rows, grad.width,
                   grad.count,  Source::kElements, 0,         grad.broadcast};
  if (!grad.has_slices()) return source;
  source.mode = Source::kInOrder;
  source.slice_bits = BitsBelow(grad.count);
  const int bits = source.slice_bits + BitsBelow(grad.rows + 1);
  if (bits > 63) throw std::bad_alloc();
  if (grad.count > 0) {
    uint64_t* keys = Allocate<uint64_t>(device, grad.count);
    ForEach(device, grad.count, PackKeys{grad, source.slice_bits, keys});
    source.keys = Sort(keys, grad.count, source.slice_bits, bits, device);
  }
  if (repeats == Repeats::kInOrder) return source;
  const bool float64 = grad.values.type == Type::kFloat64;
  source.values = float64 ? SumRows<double>(source, device) : SumRows<float>(source, device);
  source.broadcast = false;
  source.mode = absent_rows == AbsentRows::kSkip ? Source::kNamedRows : Source::kAllRows;
  return source;
}

}  // namespace tf_ops::gpu
