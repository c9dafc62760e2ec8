#include <array>

#include "tests/native/gpu_check/compare.h"
#include "tf_ops/kernels/cross_entropy/job.h"

namespace tf_ops {
namespace {

// One call with no options; the loss and then the gradient; or one call with a z-loss.
enum class Form { kStock, kApart, kTogether };

// Unless they are kSparse, the options include smoothing, and with a z-loss also a cap.
enum class Labels { kDense, kSparse, kSmoothed };
enum class Repeated { kNothing, kRow, kColumn };  // Of the logits.

// Most of a row's gradient is far smaller than the label's, so each element is held to its own
// size. It is a difference, and so may also be off by a share of a typical term.
void CompareRowOfGradient(Array actual, Array expected, int64_t classes) {
  double typical = 1.0 / classes;
  for (int64_t c = 0; c < classes; ++c) {
    if (std::isfinite(At(expected, c))) typical += std::abs(At(expected, c)) / classes;
  }
  const double tolerance = Tolerance(expected.type);
  const double smallest = expected.type == Type::kFloat16 ? 0x1p-24 : 0;
  CompareWithin("loss gradient", actual, expected, classes, tolerance,
                tolerance * typical + smallest);
}

void CheckCrossEntropy(Type type, int64_t rows, int64_t classes, Labels labels, Form form,
                       Repeated repeated = Repeated::kNothing) {
  const bool stock = form == Form::kStock, sparse = labels != Labels::kDense;
  Arena arena;
  const int64_t size = rows * classes;
  CrossEntropyJob job;
  job.rows = rows;
  job.classes = classes;
  job.float64 = type == Type::kFloat64;
  job.logits = {arena.Random(size, type, -4, 4), classes};
  const Array extremes = arena.Make({-INFINITY, NAN}, type);
  memcpy(job.logits.at(1, classes - 1).data, extremes.data, SizeOf(type));
  memcpy(job.logits.at(2, 0).data, (extremes + 1).data, SizeOf(type));
  // A row so far from zero that its stats do not suffice.
  const Array masked = arena.Make({type == Type::kFloat16 ? -6e4 : -1e30}, type);
  for (int64_t c = 0; c < classes; ++c) memcpy(job.logits.at(4, c).data, masked.data, SizeOf(type));
  if (repeated == Repeated::kRow) job.logits.row_step = 0;
  if (repeated == Repeated::kColumn) job.logits = {job.logits.values, 1, 0};
  if (sparse) job.sparse_labels = arena.Random(rows, Type::kInt32, 0, classes - 1);
  if (!sparse)
    job.dense_labels = stock ? Matrix{arena.Random(rows, type, 0, 0.02), 1, 0}
                             : Matrix{arena.Random(size, type, 0, 0.02), classes};
  if (!stock) {
    job.ignores = sparse;
    job.ignore_index = sparse ? job.sparse_labels.Integer(3) : 0;
    job.class_weights = arena.Random(classes, Wide(type), 0.5, 2);
    if (labels != Labels::kSparse) job.smoothing = arena.Make({0.25}, Wide(type));
  }
  if (form == Form::kTogether) {
    if (labels != Labels::kSparse) job.soft_cap = arena.Make({5}, Wide(type));
    job.z_loss = arena.Make({0.125}, Wide(type));
  }
  const Array upstream = arena.Random(rows, Wide(type), -1, 1);
  const auto run = [&](auto loop) {
    CrossEntropyJob own = job;
    own.logits.values = arena.Clone(job.logits.values, size);
    own.loss = arena.Random(rows, stock ? type : Wide(type), 1, 2);
    const Array loss = own.loss;
    if (!stock) {
      own.stats = static_cast<RowStats*>(arena.Allocate(rows * sizeof(RowStats)));
      own.upstream = upstream;
    }
    const Array predicted = arena.Make(std::vector<double>(rows), Type::kInt64);
    if (form == Form::kApart) {
      own.predicted = predicted.As<int64_t>();
      loop(own);
      own.loss = {};
      own.predicted = nullptr;
    }
    own.grad =
        repeated == Repeated::kNothing ? own.logits.values : arena.Clone(own.logits.values, size);
    loop(own);
    return std::array{loss, own.grad, predicted};
  };
  const auto theirs = run([](const CrossEntropyJob& own) { own.Run(pool); });
  const auto ours = run([&](CrossEntropyJob own) {
    arena.Upload(own.logits.values.data, own.dense_labels.values.data, own.sparse_labels.data,
                 own.class_weights.data, own.smoothing.data, own.upstream.data, own.loss.data,
                 own.stats, own.grad.data, own.soft_cap.data, own.z_loss.data, own.predicted);
    own.Run(arena.device());
    arena.Download();
  });
  for (int64_t row = 0; row < rows; ++row) {
    Compare("loss", ours[0] + row, theirs[0] + row, 1, ours[0].type);
    CompareRowOfGradient(ours[1] + row * classes, theirs[1] + row * classes, classes);
  }
  Compare("predicted class", ours[2], theirs[2], rows, Type::kInt64);
}

}  // namespace

void CheckLosses(bool real_sizes) {
  for (const Type type : kFloats) {
    // Teams of each kind, rows at any alignment, and several segments.
    for (const int64_t classes : {2, 64, 65, 1027, 4099, 33'001}) {
      for (const Labels labels : {Labels::kDense, Labels::kSparse, Labels::kSmoothed}) {
        for (const Form form : {Form::kStock, Form::kApart, Form::kTogether})
          CheckCrossEntropy(type, classes == 2 ? 300 : 5, classes, labels, form);
      }
    }
    for (const Repeated repeated : {Repeated::kRow, Repeated::kColumn})
      CheckCrossEntropy(type, 5, 99, Labels::kDense, Form::kStock, repeated);
  }
  if (!real_sizes) return;
  for (const Type type : {Type::kFloat32, Type::kBFloat16, Type::kFloat16})
    CheckCrossEntropy(type, 2048, 32'000, Labels::kSparse, Form::kApart);
  CheckCrossEntropy(Type::kBFloat16, 512, 50'257, Labels::kSmoothed, Form::kTogether);
  CheckCrossEntropy(Type::kFloat32, 20'000, 100, Labels::kDense, Form::kApart);
  CheckCrossEntropy(Type::kFloat32, 5, 9'000'001, Labels::kSparse, Form::kTogether);
}

}  // namespace tf_ops
