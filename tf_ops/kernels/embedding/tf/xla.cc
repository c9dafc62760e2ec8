// The XLA kernel of every pooled lookup. Here there is a row for each id, which XLA may fuse away.
#include "tf_ops/kernels/embedding/tf/ops.h"
#include "tf_ops/kernels/framework/xla/arrays.h"
#include "tf_ops/kernels/framework/xla/kernel.h"
#include "tf_ops/kernels/framework/xla/slices.h"
#include "tf_ops/kernels/framework/xla/sums.h"

namespace tf_ops::lowering {
namespace {

using xla::XlaOp;

XlaOp Int64(XlaOp x) { return xla::ConvertElementType(x, xla::S64); }

// The ids as a vector of static size, and what belongs to each.
class Members {
 public:
  // `bag_count` is an upper bound, and `rows` a scalar.
  Members(const Inputs& in, const EmbeddingAttrs& attrs, int64_t bag_count, XlaOp rows)
      : options_(attrs.bags),
        type_(ComputeType(attrs.dtype)),
        bag_count_(bag_count),
        size_(in.shapes[EmbeddingOp::kIds].num_elements()) {
    const XlaOp given = Int64(in.values[EmbeddingOp::kIds]);
    const XlaOp ids = Flat(given), zero = xla::ScalarLike(ids, 0);
    XlaOp counts = Flat(xla::Eq(given, given));  // False beyond a dynamic size.
    if (options_.has_padding)
      counts = counts & xla::Ne(ids, xla::ConstantR0<int64_t>(rows.builder(), options_.padding_id));
    rows_ = options_.from_end ? xla::Select(xla::Lt(ids, zero), ids + rows, ids) : ids;
    counts = counts & xla::Ge(rows_, zero) & xla::Lt(rows_, rows);
    const XlaOp position = xla::Iota(rows.builder(), xla::S64, size_);
    if (attrs.ragged) {
      // The bag of an id is the number of later splits at or before it.
      const XlaOp splits = Static(Int64(in.values[EmbeddingOp::kSplits]), size_);
      const XlaOp ends = xla::SliceInDim(splits, 1, bag_count + 1, 1, 0);
      bags_ = RunningSum(AddRows(xla::ZerosLike(position), {ends, xla::FullLike(ends, 1)}));
    } else {
      bags_ = position / xla::ScalarLike(position, size_ / bag_count);
    }
    counts_ = counts & xla::Lt(bags_, xla::ScalarLike(bags_, bag_count));
    rows_ = xla::Select(counts_, rows_, xla::FullLike(rows_, -1));
    if (attrs.weighted) weights_ = Flat(in.values[EmbeddingOp::kWeights]);
  }

  XlaOp rows() const { return rows_; }
  XlaOp bags() const { return bags_; }

  // A matrix with a row for each id, times their weights, if wanted, and their bags' scales. It is
  // zero for the ids that do not count, whatever it held.
  XlaOp Weigh(XlaOp matrix, bool with_weights) const {
    const auto dims = ShapeOf(matrix);
    const auto spread = [&](XlaOp x) { return xla::BroadcastInDim(x, dims.dimensions(), {0}); };
    matrix = xla::ConvertElementType(matrix, type_);
    if (with_weights && weights_.valid()) matrix = matrix * spread(weights_);
    if (options_.combiner != Combiner::kSum) {
      const XlaOp ones = xla::ConvertElementType(counts_, xla::S32);
      const XlaOp sizes = xla::ConvertElementType(
          AddRows(xla::Broadcast(xla::ScalarLike(ones, 0), {bag_count_}), {bags_, ones}), type_);
      const XlaOp divisors = options_.combiner == Combiner::kMean ? sizes : xla::Sqrt(sizes);
      matrix = matrix / spread(GatherRows(divisors, bags_));
    }
    return xla::Select(spread(counts_), matrix, xla::ZerosLike(matrix));
  }

 private:
  XlaOp Flat(XlaOp x) const { return xla::Reshape(Static(x, 0), {size_}); }

  const Bags options_;
  const xla::PrimitiveType type_;
  const int64_t bag_count_, size_;
  XlaOp rows_, bags_, counts_, weights_;
};

// Gives the first `rank` axes of x the dynamic sizes of those of `like`.
XlaOp WithSizesOf(XlaOp x, XlaOp like, int rank, int less = 0) {
  for (int d = 0; d < rank; ++d) {
    if (!ShapeOf(like).is_dynamic_dimension(d)) continue;
    x = xla::SetDimensionSize(
        x, xla::GetDimensionSize(like, d) - xla::ConstantR0<int32_t>(x.builder(), less), d);
  }
  return x;
}

class EmbeddingKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  absl::Status Lower(tensorflow::XlaOpKernelContext* context) override {
    const EmbeddingOp& op = FindEmbeddingOp(type_string());
    const auto attrs = EmbeddingAttrs::Read(def());
    TF_RETURN_IF_ERROR(attrs.status());
    Inputs in;
    TF_RETURN_IF_ERROR(op.resource ? in.Read(context, {"table"}, {attrs->dtype})
                                   : in.Read(context));
    const auto shapes = CheckEmbeddingShapes(op, *attrs, [&](int i) { return in.shapes[i]; });
    TF_RETURN_IF_ERROR(shapes.status());
    xla::XlaBuilder* builder = context->builder();
    const int64_t size = in.shapes[op.kIds].num_elements(), count = shapes->bags.num_elements(),
                  width = shapes->row.num_elements();
    const bool is_empty = size == 0 || count == 0 ||
                          (op.result != op.kByTable && in.shapes[op.kTable].num_elements() == 0);
    const auto zeros = [&](const auto& dims) {
      return xla::Broadcast(xla::Zero(builder, context->output_xla_type(0)), dims);
    };
    const auto output = [&](XlaOp x, const auto& dims) {
      return xla::Reshape(xla::ConvertElementType(x, context->output_xla_type(0)), dims);
    };
    const XlaOp rows = op.result == op.kByTable
                           ? in.values[op.kLast]
                           : xla::ConstantR0<int64_t>(builder, in.shapes[op.kTable].dim_size(0));
    const auto looked_up = [&](const Members& members) {
      return xla::Reshape(GatherRows(Static(in.values[op.kTable], 0), members.rows()),
                          {size, width});
    };
    const auto upstream = [&](const Members& members) {
      return GatherRows(xla::Reshape(Static(in.values[op.upstream()], 0), {count, width}),
                        members.bags());
    };
    const auto members = [&] { return Members(in, *attrs, count, rows); };

    if (op.result == op.kPooled) {
      const auto dims = shapes->bags.Concatenate(shapes->row).dim_sizes();
      XlaOp pooled = zeros(dims);
      if (!is_empty) {
        const Members all = members();
        const XlaOp terms = all.Weigh(looked_up(all), true);
        pooled = output(attrs->ragged ? SumSortedByRow({all.bags(), terms}, count)
                                      : Sum(xla::Reshape(terms, {count, size / count, width}), 1),
                        dims);
      }
      context->SetOutput(0, WithSizesOf(pooled, in.values[attrs->ragged ? op.kSplits : op.kIds],
                                        shapes->bags.dims(), attrs->ragged));
    } else if (op.result == op.kByWeights) {
      const auto dims = in.shapes[op.kIds].dim_sizes();
      XlaOp dots = zeros(dims);
      if (!is_empty) {
        const Members all = members();
        const auto widen = [&](XlaOp x) {
          return xla::ConvertElementType(x, ComputeType(attrs->dtype));
        };
        dots = output(Sum(all.Weigh(widen(looked_up(all)) * widen(upstream(all)), false), 1), dims);
      }
      context->SetOutput(0, WithSizesOf(dots, in.values[op.kIds], dims.size()));
    } else {
      const auto dims = tensorflow::PartialTensorShape({is_empty ? 0 : size})
                            .Concatenate(shapes->row)
                            .dim_sizes();
      Slices slices = {xla::Broadcast(xla::Zero(builder, xla::S64), {0}), zeros(dims)};
      if (!is_empty) {
        const Members all = members();
        slices = DistinctSlices(all.rows(), all.Weigh(upstream(all), true), rows,
                                [&](XlaOp x) { return output(x, dims); });
      }
      context->SetOutput(0, slices.values);
      context->SetOutput(1, slices.indices);
    }
    return absl::OkStatus();
  }

  // Their number is dynamic, as that of tf.unique's result is.
  template <typename Shape>
  static Slices DistinctSlices(XlaOp indices, XlaOp values, XlaOp rows, Shape shape) {
    const XlaOp zero = xla::ScalarLike(indices, 0);
    // Those that do not count are sorted last.
    const Slices summed = SumRepeats(
        {xla::Select(xla::Lt(indices, zero), xla::ZerosLike(indices) + rows, indices), values});
    const XlaOp counts = xla::Ge(summed.indices, zero) & xla::Lt(summed.indices, rows);
    const XlaOp count = Sum(xla::ConvertElementType(counts, xla::S32), 0);
    return {xla::SetDimensionSize(summed.indices, count, 0),
            xla::SetDimensionSize(shape(summed.values), count, 0)};
  }
};

[[maybe_unused]] const bool embedding_registered = [] {
  for (const EmbeddingOp& op : kEmbeddingOps) Register<EmbeddingKernel>(op.name);
  return true;
}();

}  // namespace
}  // namespace tf_ops::lowering
