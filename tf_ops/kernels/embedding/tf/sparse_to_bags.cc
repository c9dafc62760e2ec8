// The op that reads a SparseTensor of ids as bags. It runs on the host, beside a GPU too.
#include <numeric>

#include "tf_ops/kernels/framework/device.h"
#include "tf_ops/kernels/framework/errors.h"

namespace tf_ops {
namespace {

using tensorflow::Tensor;

TF_OPS_REGISTER_OP("TfOps>SparseToBags")
    .Input("indices: int64")
    .Input("values: Tids")
    .Input("dense_shape: int64")
    .Attr("Tids: {int32, int64}")
    .Attr("by_first_axis: bool = false")
    .Output("ids: Tids")
    .Output("splits: int64")
    .Output("places: int64")
    .SetShapeFn([](tensorflow::shape_inference::InferenceContext* c) {
      tensorflow::shape_inference::ShapeHandle vector;
      TF_RETURN_IF_ERROR(c->WithRank(c->input(1), 1, &vector));
      c->set_output(0, vector);
      c->set_output(1, c->Vector(c->UnknownDim()));
      c->set_output(2, vector);
      return absl::OkStatus();
    })
    .Doc(R"(
Turns the parts of a SparseTensor into the ids and splits that EmbeddingBag takes.

The entries may come in any order. Those of one bag keep theirs. A bag is the last axis.

by_first_axis: Makes each index of the first axis a bag instead, up to the last that has an entry.
places: Where each of the values stands in `ids`.
)");

class SparseToBagsKernel : public Kernel {
 public:
  explicit SparseToBagsKernel(tensorflow::OpKernelConstruction* context) : Kernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("by_first_axis", &by_first_axis_));
  }

 private:
  absl::Status Run(tensorflow::OpKernelContext* context, Device&) override {
    const Tensor &indices = context->input(0), &values = context->input(1);
    const Tensor& shape = context->input(2);
    if (values.dims() != 1 || shape.dims() != 1 || shape.NumElements() == 0 ||
        indices.shape() != tensorflow::TensorShape({values.dim_size(0), shape.dim_size(0)})) {
      return Invalid("indices, values and dense_shape have the shapes ",
                     indices.shape().DebugString(), ", ", values.shape().DebugString(), " and ",
                     shape.shape().DebugString(), ", but must have [n, rank], [n] and [rank].");
    }
    const int64_t size = values.NumElements();
    Tensor *splits_tensor, *places_tensor;
    TF_RETURN_IF_ERROR(context->allocate_output(2, {size}, &places_tensor));
    int64_t* const places = ToArray(*places_tensor).As<int64_t>();  // First each entry's bag.
    const auto count = FindBags(indices, shape, places);
    TF_RETURN_IF_ERROR(count.status());
    TF_RETURN_IF_ERROR(context->allocate_output(1, {*count + 1}, &splits_tensor));
    int64_t* const splits = ToArray(*splits_tensor).As<int64_t>();

    if (std::is_sorted(places, places + size)) {
      for (int64_t bag = 0, i = 0; bag <= *count; ++bag) {
        while (i < size && places[i] < bag) ++i;
        splits[bag] = i;
      }
      std::iota(places, places + size, 0);
      context->set_output(0, values);
      return absl::OkStatus();
    }
    // A counting sort. Each split begins at its bag's end, and is moved back to its start.
    Tensor* ids;
    TF_RETURN_IF_ERROR(context->allocate_output(0, {size}, &ids));
    std::fill_n(splits, *count + 1, 0);
    for (int64_t i = 0; i < size; ++i) ++splits[places[i]];
    std::partial_sum(splits, splits + *count + 1, splits);
    for (int64_t i = size - 1; i >= 0; --i) places[i] = --splits[places[i]];
    const auto move = [&](auto* to) {
      const auto* from = static_cast<decltype(to)>(values.data());
      for (int64_t i = 0; i < size; ++i) to[places[i]] = from[i];
    };
    const Array to = ToArray(*ids);
    to.type == Type::kInt32 ? move(to.As<int32_t>()) : move(to.As<int64_t>());
    return absl::OkStatus();
  }

  // Writes the bag of each entry, and returns the number of bags.
  absl::StatusOr<int64_t> FindBags(const Tensor& indices, const Tensor& shape,
                                   int64_t* bags) const {
    constexpr int64_t kMostBags = int64_t{1} << 48;  // No memory holds their splits.
    const int64_t size = indices.dim_size(0), rank = indices.dim_size(1);
    const int64_t axes = by_first_axis_ ? 1 : rank - 1;
    const int64_t* const sizes = by_first_axis_ ? &kMostBags : ToArray(shape).As<int64_t>();
    int64_t count = 1, last = -1;
    for (int64_t d = 0; d < axes; ++d) {
      if (sizes[d] < 0 || __builtin_mul_overflow(count, sizes[d], &count) || count > kMostBags)
        return Invalid("dense_shape = [", shape.SummarizeValue(9), "] is negative or too large.");
    }
    const int64_t* index = ToArray(indices).As<int64_t>();
    for (int64_t i = 0; i < size; ++i, index += rank) {
      int64_t bag = 0;
      for (int64_t d = 0; d < axes; ++d) {
        if (index[d] < 0 || index[d] >= sizes[d]) {
          return Invalid("indices[", i, ", ", d, "] = ", index[d], " is outside dense_shape = [",
                         shape.SummarizeValue(9), "].");
        }
        bag = bag * sizes[d] + index[d];
      }
      bags[i] = bag;
      last = std::max(last, bag);
    }
    return by_first_axis_ ? last + 1 : count;
  }

  bool by_first_axis_;
};

[[maybe_unused]] const bool sparse_to_bags_registered = Register<SparseToBagsKernel>(
    "TfOps>SparseToBags", {true, {"indices", "values", "dense_shape", "ids", "splits", "places"}});

}  // namespace
}  // namespace tf_ops
