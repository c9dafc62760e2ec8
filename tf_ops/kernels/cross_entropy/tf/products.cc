// The op ProductCrossEntropy and its OpKernel. It runs on the CPU only.
#include <cstring>

#include "absl/algorithm/container.h"
#include "tf_ops/kernels/cpu/huge_pages.h"
#include "tf_ops/kernels/cross_entropy/products/job.h"
#include "tf_ops/kernels/framework/device.h"
#include "tf_ops/kernels/framework/errors.h"
#include "tf_ops/kernels/framework/shapes.h"

namespace tf_ops::products {
namespace {

using tensorflow::PartialTensorShape;
using tensorflow::Tensor;
using Names = std::vector<std::string>;

// clang-format off
enum Input { kQueries, kCandidates, kBias, kPositives, kPositiveBias, kSlack, kQueryKeys,
             kCandidateKeys, kUpstream, kInputs };
constexpr const char* kInputNames[] = {"queries", "candidates", "bias", "positives", "positive_bias",
                                       "slack", "query_keys", "candidate_keys", "upstream"};
// clang-format on
enum Output { kLoss, kRanks, kByPositive, kByQueries, kByCandidates, kByBias, kOutputs };
constexpr const char* kWantedNames[] = {"loss",    "ranks",      "positive",
                                        "queries", "candidates", "bias"};

struct Wanted {
  std::array<bool, kOutputs> outputs = {};

  static absl::StatusOr<Wanted> Of(const Names& names) {
    Wanted wanted;
    for (const std::string& name : names) {
      const auto found = absl::c_find(kWantedNames, name);
      if (found == std::end(kWantedNames)) return Invalid("wanted has the unknown \"", name, "\".");
      const int output = found - kWantedNames;
      wanted.outputs[output] = true;
      if (output >= kByPositive) wanted.outputs[kLoss] = wanted.outputs[kByPositive] = true;
    }
    return wanted;
  }
};

// Returns the shapes of the outputs.
absl::StatusOr<std::vector<PartialTensorShape>> CheckShapes(const ShapeOfInput& shape_of,
                                                            const Wanted& wanted) {
  const PartialTensorShape off({0}), matrix({-1, -1});
  PartialTensorShape queries, candidates;
  if (!shape_of(kQueries).MergeWith(matrix, &queries).ok() ||
      !shape_of(kCandidates)
           .MergeWith(PartialTensorShape({-1, queries.dim_size(1)}), &candidates)
           .ok()) {
    return Invalid("queries and candidates have the shapes ", shape_of(kQueries).DebugString(),
                   " and ", shape_of(kCandidates).DebugString(),
                   ", but must be matrices of one width.");
  }
  const int64_t count = queries.dim_size(0);
  const PartialTensorShape rows({count}), columns({candidates.dim_size(0)}), keys({count, -1});
  const PartialTensorShape needed[] = {queries, candidates, columns, queries, rows,
                                       rows,    keys,       columns, rows};
  for (int i = kBias; i < kInputs; ++i) {
    const bool may_be_off = i != kUpstream || !wanted.outputs[kByPositive];
    if (shape_of(i).IsCompatibleWith(needed[i]) ||
        (may_be_off && shape_of(i).IsCompatibleWith(off)))
      continue;
    return Invalid(kInputNames[i], " has shape ", shape_of(i).DebugString(),
                   ", but must have shape ", needed[i].DebugString(), ".");
  }
  std::vector outputs = {rows, PartialTensorShape({count, 2}), rows, queries, candidates, columns};
  for (int i = 0; i < kOutputs; ++i)
    if (!wanted.outputs[i]) outputs[i] = off;
  return outputs;
}

TF_OPS_REGISTER_OP("TfOps>ProductCrossEntropy")
    .Input("queries: T")
    .Input("candidates: T")
    .Input("bias: T")
    .Input("positives: T")
    .Input("positive_bias: T")
    .Input("slack: T")
    .Input("query_keys: int64")
    .Input("candidate_keys: int64")
    .Input("upstream: T")
    .Attr("wanted: list(string)")
    .Attr("T: {float, double}")
    .Output("loss: T")
    .Output("ranks: int64")
    .Output("by_positive: T")
    .Output("by_queries: T")
    .Output("by_candidates: T")
    .Output("by_bias: T")
    .SetShapeFn([](tensorflow::shape_inference::InferenceContext* c) {
      Names names;
      TF_RETURN_IF_ERROR(c->GetAttr("wanted", &names));
      const auto wanted = Wanted::Of(names);
      TF_RETURN_IF_ERROR(wanted.status());
      const auto shapes =
          CheckShapes([c](int i) { return ToPartialShape(c, c->input(i)); }, *wanted);
      TF_RETURN_IF_ERROR(shapes.status());
      for (int i = 0; i < kOutputs; ++i) {
        tensorflow::shape_inference::ShapeHandle shape;
        TF_RETURN_IF_ERROR(c->MakeShapeFromPartialTensorShape((*shapes)[i], &shape));
        c->set_output(i, shape);
      }
      return absl::OkStatus();
    })
    .Doc(R"(
The softmax cross-entropy of each query's positive against its negatives, without forming the logits.

own[i] = dot(queries[i], positives[i]) + positive_bias[i]
logits[i, j] = dot(queries[i], candidates[j]) + bias[j]  # Unless candidate_keys[j] in query_keys[i].
loss[i] = log(exp(own[i]) + sum(exp(logits[i]))) - own[i]

An empty vector stands for an input that is not in use, and for an output that is not wanted.

slack: For each query, how far a logit may be from `own` and still tie with it.
query_keys: A matrix. A query leaves out each candidate whose key is in its row.
candidate_keys: By default each candidate's position.
upstream: The gradient by the loss.
wanted: Some of "loss" and "ranks", and of the gradients by "positive" (that is, by `own`),
  "queries", "candidates" and "bias". Any gradient brings the first and `loss` with it.
ranks: Two counts for each query: the logits that are not below `own`, and those that are above it.
  A NaN is the lowest number. Without `candidate_keys`, a logit that ties is above if its
  position is less than the query's first key.
)");

class ProductKernel : public Kernel {
 public:
  explicit ProductKernel(tensorflow::OpKernelConstruction* context) : Kernel(context) {
    Names names;
    OP_REQUIRES_OK(context, context->GetAttr("wanted", &names));
    const auto wanted = Wanted::Of(names);
    OP_REQUIRES_OK(context, InOp(type_string(), wanted.status()));
    wanted_ = *wanted;
  }

 private:
  absl::Status Run(tensorflow::OpKernelContext* context, Device& device) override {
    const auto shapes = CheckShapes([&](int i) { return context->input(i).shape(); }, wanted_);
    TF_RETURN_IF_ERROR(shapes.status());
    const auto array = [](const Tensor& tensor) {
      return Array{tensor.NumElements() ? tensor.data() : nullptr, ToType(tensor.dtype())};
    };
    const auto input = [&](Input i) { return array(context->input(i)); };
    const Tensor &queries = context->input(kQueries), &keys = context->input(kQueryKeys);
    ProductJob job = {queries.dim_size(0),
                      context->input(kCandidates).dim_size(0),
                      queries.dim_size(1),
                      input(kQueries),
                      input(kCandidates),
                      input(kBias),
                      input(kPositives),
                      input(kPositiveBias),
                      input(kSlack),
                      wanted_.outputs[kByPositive] ? input(kUpstream) : Array{},
                      input(kQueryKeys).As<int64_t>(),
                      keys.dims() == 2 ? keys.dim_size(1) : 0,
                      input(kCandidateKeys).As<int64_t>()};
    if (std::max(job.columns, keys.NumElements()) > INT32_MAX) {
      return Invalid("There are ", job.columns, " candidates and ", keys.NumElements(),
                     " keys, but each must be under 2^31.");
    }
    Array outputs[kOutputs];
    for (int i = 0; i < kOutputs; ++i) {
      tensorflow::TensorShape shape;
      (*shapes)[i].AsTensorShape(&shape);
      Tensor* output;
      TF_RETURN_IF_ERROR(context->allocate_output(i, shape, &output));
      outputs[i] = array(*output);
      cpu::PreferHugePages(output->data(), output->TotalBytes());
      if (job.rows == 0 && outputs[i].data) std::memset(output->data(), 0, output->TotalBytes());
    }
    job.loss = outputs[kLoss];
    job.ranks = outputs[kRanks].As<int64_t>();
    job.by_positive = outputs[kByPositive];
    job.by_queries = outputs[kByQueries];
    job.by_candidates = outputs[kByCandidates];
    job.by_bias = outputs[kByBias];
    if (job.rows > 0) job.Run(device.Threads());
    return absl::OkStatus();
  }

  Wanted wanted_;
};

[[maybe_unused]] const bool registered =
    Register<ProductKernel>("TfOps>ProductCrossEntropy", {false});

}  // namespace
}  // namespace tf_ops::products
