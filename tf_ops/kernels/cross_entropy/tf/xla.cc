// The XLA kernel of every cross-entropy op. A label out of range gives a loss of NaN, and no
// gradient.
#include <numeric>

#include "tf_ops/kernels/cross_entropy/job.h"
#include "tf_ops/kernels/cross_entropy/tf/ops.h"
#include "tf_ops/kernels/framework/xla/arrays.h"
#include "tf_ops/kernels/framework/xla/kernel.h"
#include "tf_ops/kernels/framework/xla/sums.h"
#include "tf_ops/kernels/framework/xla/value.h"

namespace tf_ops::lowering {
namespace {

using xla::XlaOp;

// Lowers one op.
class CrossEntropy {
 public:
  CrossEntropy(const CrossEntropyOp& op, const Inputs& in, std::vector<int64_t> dims,
               xla::PrimitiveType type, const std::vector<int64_t>& ignore_index)
      : op_(op),
        in_(in),
        dims_(std::move(dims)),
        last_(dims_.size() - 1),
        type_(type),
        logits_(Capped(Full(in.values[op.kLogits]))) {
    XlaOp labels = in.values[op.kLabels];
    if (!xla::ShapeUtil::ElementIsIntegral(ShapeOf(labels))) {
      targets_ = Targets(Full(labels));
      return;
    }
    const auto like_labels = [&](int64_t value) { return xla::ScalarLike(labels, value); };
    const XlaOp classes = xla::Iota(
        labels.builder(), xla::ShapeUtil::MakeShape(ShapeOf(labels).element_type(), dims_), last_);
    targets_ = Targets(Widen(xla::Eq(classes, Spread(labels))));
    valid_ = xla::And(xla::Ge(labels, like_labels(0)), xla::Lt(labels, like_labels(dims_[last_])));
    if (ignore_index.empty()) return;
    ignored_ = xla::Eq(xla::ConvertElementType(labels, xla::S64),
                       xla::ConstantR0<int64_t>(builder(), ignore_index[0]));
  }

  std::vector<XlaOp> Outputs() const {
    const XlaOp max = xla::Reduce(logits_, xla::MinFiniteValue(builder(), type_),
                                  xla::CreateScalarMaxComputation(type_, builder()), {last_});
    const XlaOp shifted = logits_ - Spread(max), exp = xla::Exp(shifted), sum = Sum(exp, last_);
    const XlaOp mass = Sum(targets_, last_), log = xla::Log(sum);
    const XlaOp margin = Sum(Margin(Value(targets_), Value(-shifted)).Like(sum), last_);
    // Stats that are given may not suffice, so they go unused. XLA shares these sums with the
    // loss's.
    XlaOp loss = mass * log + margin, share = op_.stock() ? xla::ScalarLike(mass, 1) : mass;
    if (Has(op_.kZLoss)) {
      loss = WithZLoss(Value(loss), Option(op_.kZLoss), Value(max + log)).Like(loss);
      share = SoftmaxShare(Value(mass), Option(op_.kZLoss), Value(max + log)).Like(mass);
    }
    std::vector<XlaOp> outputs;
    for (const CrossEntropyOp::Output kind : op_.outputs()) {
      if (kind == op_.kLoss) outputs.push_back(Guard(loss, false));
      if (kind == op_.kStats) outputs.push_back(Stats(max, log, mass));
      if (kind == op_.kPredicted) outputs.push_back(Predicted(max));
      if (kind == op_.kGrad) outputs.push_back(Grad(Spread(share / sum) * exp - targets_));
    }
    return outputs;
  }

 private:
  bool Has(int option) const { return op_.takes(option) && in_.shapes[option].num_elements() > 0; }
  Value Option(int option) const { return Value(Element(in_.values[option], 0)); }

  XlaOp Capped(XlaOp logits) const {
    return Has(op_.kSoftCap) ? SoftCap(Value(logits), Option(op_.kSoftCap)).Like(logits) : logits;
  }

  XlaOp Stats(XlaOp max, XlaOp log, XlaOp mass) const {
    std::vector<int64_t> column_dims = dims_;
    column_dims[last_] = 1;
    const auto float64 = [](XlaOp x) { return xla::ConvertElementType(x, xla::F64); };
    const auto column = [&](XlaOp x) { return Expand(Guard(x, false), last_, column_dims); };
    return xla::ConcatInDim(builder(), {column(float64(max) + float64(log)), column(float64(mass))},
                            last_);
  }

  XlaOp Predicted(XlaOp max) const {
    const XlaOp none = xla::MaxValue(builder(), xla::S64);
    const XlaOp classes = xla::Iota(builder(), xla::ShapeUtil::MakeShape(xla::S64, dims_), last_);
    XlaOp best = xla::Reduce(xla::Select(xla::Eq(logits_, Spread(max)), classes, none), none,
                             xla::CreateScalarMinComputation(xla::S64, builder()), {last_});
    best = xla::Select(xla::Eq(best, none), xla::ScalarLike(best, 0), best);
    return ignored_.valid() ? xla::Select(ignored_, xla::ScalarLike(best, -1), best) : best;
  }

  XlaOp Grad(XlaOp unit) const {
    if (op_.takes_upstream()) unit = Spread(in_.values[op_.upstream()]) * unit;
    if (Has(op_.kSoftCap)) unit = unit * CapSlope(Value(logits_), Option(op_.kSoftCap)).Like(unit);
    return Guard(unit, true);
  }

  XlaOp Targets(XlaOp labels) const {
    if (Has(op_.kSmoothing)) {
      labels = Smoothing<Value>::Of(Option(op_.kSmoothing), Value(dims_[last_]))
                   .Target(Value(labels), Value(1))
                   .Like(labels);
    }
    return Has(op_.kWeights) ? labels * Full(in_.values[op_.kWeights]) : labels;
  }

  // Zero for ignored examples. One whose label is out of range gets NaN, but a gradient of zero, so
  // that it shows in the loss and spoils no weight.
  XlaOp Guard(XlaOp x, bool is_gradient) const {
    const auto fit = [&](XlaOp mask) { return is_gradient ? Spread(mask) : mask; };
    if (valid_.valid()) x = xla::Select(fit(valid_), x, xla::ScalarLike(x, is_gradient ? 0 : NAN));
    return ignored_.valid() ? xla::Select(fit(ignored_), xla::ScalarLike(x, 0), x) : x;
  }

  // Broadcasts to the logits' shape, as NumPy would.
  XlaOp Full(XlaOp x) const {
    std::vector<int64_t> axes(ShapeOf(x).dimensions().size());
    std::iota(axes.begin(), axes.end(), dims_.size() - axes.size());
    return xla::BroadcastInDim(Widen(x), dims_, axes);
  }

  XlaOp Spread(XlaOp per_example) const { return Expand(per_example, last_, dims_); }
  XlaOp Widen(XlaOp x) const { return xla::ConvertElementType(x, type_); }
  xla::XlaBuilder* builder() const { return logits_.builder(); }

  const CrossEntropyOp& op_;
  const Inputs& in_;
  const std::vector<int64_t> dims_;
  const int last_;
  const xla::PrimitiveType type_;
  const XlaOp logits_;
  XlaOp targets_, valid_, ignored_;
};

class CrossEntropyKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  absl::Status Lower(tensorflow::XlaOpKernelContext* context) override {
    const CrossEntropyOp& op = FindCrossEntropyOp(type_string());
    std::vector<int64_t> ignore_index;
    if (!op.stock()) TF_RETURN_IF_ERROR(GetNodeAttr(def(), "ignore_index", &ignore_index));
    TF_RETURN_IF_ERROR(CheckCrossEntropyAttrs(input_types(), ignore_index));
    Inputs in;
    TF_RETURN_IF_ERROR(in.Read(context));
    const auto shapes = CheckCrossEntropyShapes(op, DataTypeIsInteger(input_type(op.kLabels)),
                                                [&](int i) { return in.shapes[i]; });
    TF_RETURN_IF_ERROR(shapes.status());
    const auto dims = shapes->logits.dim_sizes();
    const std::vector<XlaOp> outputs =
        CrossEntropy(op, in, {dims.begin(), dims.end()}, ComputeType(input_type(op.kLogits)),
                     ignore_index)
            .Outputs();
    for (int i = 0; i < num_outputs(); ++i) {
      context->SetOutput(i, xla::ConvertElementType(outputs[i], context->output_xla_type(i)));
    }
    return absl::OkStatus();
  }
};

[[maybe_unused]] const bool cross_entropy_registered = [] {
  for (const CrossEntropyOp& op : kCrossEntropyOps) Register<CrossEntropyKernel>(op.name);
  return true;
}();

}  // namespace
}  // namespace tf_ops::lowering
