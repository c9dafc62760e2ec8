#include "tf_ops/kernels/framework/xla/slices.h"

#include "tf_ops/kernels/core/long_sums.h"
#include "tf_ops/kernels/framework/xla/arrays.h"
#include "xla/hlo/builder/lib/arithmetic.h"
#include "xla/hlo/builder/lib/comparators.h"
#include "xla/hlo/builder/lib/constants.h"
#include "xla/shape_util.h"

namespace tf_ops::lowering {
namespace {

using xla::XlaOp;

XlaOp ScatterRows(XlaOp table, const Slices& slices, const xla::XlaComputation& combine) {
  xla::ScatterDimensionNumbers dims;
  for (size_t d = 1; d < ShapeOf(table).dimensions().size(); ++d) dims.add_update_window_dims(d);
  dims.add_inserted_window_dims(0);
  dims.add_scatter_dims_to_operand_dims(0);
  dims.set_index_vector_dim(1);
  return xla::Scatter(table, slices.indices, slices.values, combine, dims);
}

// So many rows like those of `like`.
XlaOp ZeroRows(XlaOp like, int64_t rows) {
  const xla::Shape shape = ShapeOf(like);
  std::vector<int64_t> dims = {rows};
  for (size_t d = 1; d < shape.dimensions().size(); ++d) dims.push_back(shape.dimensions(d));
  return xla::Broadcast(xla::ScalarLike(like, 0), dims);
}

}  // namespace

Slices SumRepeats(const Slices& given) {
  // TensorFlow 2.20 computes what follows wrongly on a dynamic shape.
  const Slices slices = {Static(given.indices, -1), Static(given.values, 0)};
  xla::XlaBuilder* builder = slices.indices.builder();
  const xla::Shape shape = ShapeOf(slices.indices);
  const int64_t count = xla::ShapeUtil::ElementsIn(shape);
  if (count <= 1) return slices;

  const XlaOp sorted =
      xla::Sort({slices.indices, xla::Iota(builder, xla::S32, count)},
                xla::CreateScalarLtComputation({shape.element_type(), xla::S32}, builder), 0, true);
  const XlaOp rows = xla::GetTupleElement(sorted, 0), order = xla::GetTupleElement(sorted, 1);

  // Number the runs of equal indices, by a running count of the places where one begins.
  const XlaOp zero = xla::Zero(builder, xla::S32);
  const XlaOp begins = xla::ConvertElementType(
      xla::Ne(xla::SliceInDim(rows, 1, count, 1, 0), xla::SliceInDim(rows, 0, count - 1, 1, 0)),
      xla::S32);
  const XlaOp runs = RunningSum(xla::ConcatInDim(builder, {xla::Broadcast(zero, {1}), begins}, 0));

  return {ReplaceRows(xla::FullLike(rows, -1), {runs, rows}),
          SumSortedByRow({runs, GatherRows(slices.values, order)}, count)};
}

XlaOp SumByRow(const Slices& slices, int64_t rows) {
  const bool is_long = xla::ShapeUtil::ElementsIn(ShapeOf(slices.indices)) > kSumBlock;
  return AddRows(ZeroRows(slices.values, rows), is_long ? SumRepeats(slices) : slices);
}

XlaOp SumSortedByRow(const Slices& slices, int64_t rows) {
  const xla::Shape shape = ShapeOf(slices.indices);
  const int64_t count = xla::ShapeUtil::ElementsIn(shape), blocks = (count - 1) / kSumBlock + 1;
  if (count <= kSumBlock) return AddRows(ZeroRows(slices.values, rows), slices);
  // A scatter adds in sequence. So the first row of each block of slices, which may have begun long
  // before, is summed in a spare row of that block.
  const XlaOp firsts = xla::SliceInDim(slices.indices, 0, count, kSumBlock, 0);
  const XlaOp position = xla::Iota(firsts.builder(), shape.element_type(), count);
  const XlaOp block = position / xla::ScalarLike(position, kSumBlock);
  const XlaOp targets = xla::Select(xla::Eq(slices.indices, GatherRows(firsts, block)), block,
                                    slices.indices + xla::ScalarLike(block, blocks));
  const XlaOp sums = AddRows(ZeroRows(slices.values, blocks + rows), {targets, slices.values});
  return AddRows(xla::SliceInDim(sums, blocks, blocks + rows, 1, 0),
                 SumRepeats({firsts, xla::SliceInDim(sums, 0, blocks, 1, 0)}));
}

XlaOp ValuesInRange(const Slices& slices, int64_t rows) {
  const XlaOp indices = xla::ConvertElementType(slices.indices, xla::S64);
  const XlaOp inside = xla::And(xla::Ge(indices, xla::ScalarLike(indices, 0)),
                                xla::Lt(indices, xla::ScalarLike(indices, rows)));
  return xla::Select(xla::BroadcastInDim(inside, ShapeOf(slices.values).dimensions(), {0}),
                     slices.values, xla::ZerosLike(slices.values));
}

XlaOp GatherRows(XlaOp table, XlaOp indices) {
  const xla::Shape shape = ShapeOf(table);
  std::vector<int64_t> slice_sizes = {1};
  xla::GatherDimensionNumbers dims;
  for (size_t d = 1; d < shape.dimensions().size(); ++d) {
    dims.add_offset_dims(d);
    slice_sizes.push_back(shape.dimensions(d));
  }
  dims.add_collapsed_slice_dims(0);
  dims.add_start_index_map(0);
  dims.set_index_vector_dim(1);
  return xla::Gather(table, indices, dims, slice_sizes);
}

XlaOp AddRows(XlaOp table, const Slices& slices) {
  return ScatterRows(
      table, slices,
      xla::CreateScalarAddComputation(ShapeOf(table).element_type(), table.builder()));
}

XlaOp ReplaceRows(XlaOp table, const Slices& slices) {
  const auto builder = table.builder()->CreateSubBuilder("replace");
  const xla::Shape scalar = xla::ShapeUtil::MakeScalarShape(ShapeOf(table).element_type());
  xla::Parameter(builder.get(), 0, scalar, "old");
  xla::Parameter(builder.get(), 1, scalar, "new");  // The last instruction is the result.
  return ScatterRows(table, slices, builder->BuildAndNoteError());
}

XlaOp NamedRows(XlaOp indices, absl::Span<const int64_t> dims) {
  const XlaOp none = xla::Broadcast(xla::ConstantR0(indices.builder(), false), {dims[0]});
  return xla::BroadcastInDim(ReplaceRows(none, {indices, xla::Eq(indices, indices)}), dims, {0});
}

}  // namespace tf_ops::lowering
