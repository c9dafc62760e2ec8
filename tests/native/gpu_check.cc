// Every CUDA loop against the CPU loop. With ON_GPU it runs on a GPU; without, on a simulated grid.
#include <array>
#include <string>

#include "tests/native/memory.h"
#include "tf_ops/kernels/cross_entropy/job.h"
#include "tf_ops/kernels/embedding/job.h"
#include "tf_ops/kernels/factored_moment/job.h"
#include "tf_ops/kernels/norms/job.h"
#include "tf_ops/kernels/update/cpu/apply.h"

#ifndef ON_GPU
#include "tf_ops/kernels/gpu/grid.h"

void tf_ops::gpu::Simulate(Work, void (*run)(const void*, int64_t), const void* kernel, size_t,
                           int64_t blocks) {
  run(kernel, blocks);
}
#endif

namespace tf_ops {
namespace {

constexpr Type kFloats[] = {Type::kFloat32, Type::kFloat64, Type::kFloat16, Type::kBFloat16};
const cpu::Pool pool;
int passed = 0, failed = 0;

Type Wide(Type type) { return type == Type::kFloat64 ? type : Type::kFloat32; }

// Relative to the largest value. Two 16-bit results may be rounded apart by one unit in the last
// place.
void Compare(const std::string& name, Array actual, Array expected, int64_t size, Type precision) {
  const double tolerance = IsInteger(precision)          ? 0
                           : precision == Type::kFloat64 ? 1e-12
                           : precision == Type::kFloat32 ? 1e-5
                           : precision == Type::kFloat16 ? 0x1p-10
                                                         : 0x1p-7;
  const auto at = [](Array array, int64_t i) -> double {
    if (!IsInteger(array.type)) return cpu::ReadScalar({array + i}, 0);
    int64_t low_bytes = 0;
    memcpy(&low_bytes, (array + i).data, SizeOf(array.type));
    return low_bytes;
  };
  double scale = 1;
  for (int64_t i = 0; i < size; ++i) {
    if (std::isfinite(at(expected, i))) scale = std::max(scale, std::abs(at(expected, i)));
  }
  for (int64_t i = 0; i < size; ++i) {
    const double a = at(actual, i), b = at(expected, i);
    if (a == b || std::abs(a - b) <= tolerance * scale || (std::isnan(a) && std::isnan(b)))
      continue;
    printf("%s: element %ld is %.9g, but %.9g on the CPU\n", name.c_str(), i, a, b);
    ++failed;
    return;
  }
  ++passed;
}

void RunOnDevice(Job job, Arena& arena) {
  for (Scalar& scalar : job.scalars) arena.Upload(scalar.value.data);
  arena.Upload(job.targets);
  job.Run(arena.device());
  arena.Download();
}

struct Shape {
  int64_t rows, width, slices;  // With -1 slices the gradient is dense, and with -2 zero.
};

// Returns the gradient for the CPU. That for the GPU has two more slices, which are out of range.
Gradient MakeGradient(Arena& arena, Shape shape, Type type, Gradient* for_gpu) {
  Gradient grad;
  grad.rows = shape.rows;
  grad.width = shape.width;
  if (shape.slices == -1) {
    grad.kind = Gradient::kDense;
    grad.values = arena.Random(grad.size(), type, -1, 1);
  } else if (shape.slices >= 0) {
    std::vector<double> indices(shape.slices);
    for (double& index : indices)
      index = arena.random() % 2 ? shape.rows / 2 : arena.random() % shape.rows;
    if (shape.slices > 1) indices.insert(indices.end(), {-1, double(shape.rows)});
    grad.kind = Gradient::kSparse;
    grad.indices = arena.Make(indices, shape.slices % 2 ? Type::kInt32 : Type::kInt64);
    grad.count = indices.size();
    grad.values = arena.Random(grad.count * grad.width, type, IsInteger(type) ? -9 : -1,
                               IsInteger(type) ? 9 : 1);
  }
  *for_gpu = grad;
  grad.count = std::max<int64_t>(shape.slices, 0);
  return grad;
}

int64_t CountOf(Format format, Shape shape) {
  if (format.extent == Extent::kVariable) return 1;
  return shape.rows * State{nullptr, format}.PerRow(shape.width);
}

enum class Turns { kNone, kDecay, kPenalty };

void CheckUpdate(const RuleInfo& rule, Type type, const std::vector<Shape>& shapes,
                 AbsentRows absent_rows, Repeats repeats, bool broadcast = false,
                 bool compact = false, Turns turns = Turns::kNone) {
  Arena arena;
  const bool options = repeats == Repeats::kSum;
  Job host;
  host.rule = &rule;
  host.features = {options,    options, options, options, options && turns == Turns::kNone,
                   absent_rows};
  host.features.clip_penalty = host.features.turn_l2 = turns == Turns::kPenalty;
  host.repeats = repeats;
  host.float64 = type == Type::kFloat64;
  for (size_t i = 0; i < rule.scalars.size(); ++i) {
    const std::string& name = rule.scalars[i].name;
    const double low = name == "step" || name == "turn" ? 9
                       : name == "lr_power"             ? -0.7
                       : name == "overwrite_average"    ? -0.3
                                                        : 0.3;
    host.scalars[i] = {arena.Random(shapes.size(), kFloats[i % 4], low, low + 0.5), i % 2 == 0};
    if (name == "sma_threshold") host.scalars[i] = {{}, false, 4.5};
  }
  Job device = host;
  for (const Shape& shape : shapes) {
    Target &ours = device.targets.emplace_back(), &theirs = host.targets.emplace_back();
    theirs.grad = MakeGradient(arena, shape, type, &ours.grad);
    theirs.grad.broadcast = ours.grad.broadcast = broadcast;
    theirs.turns = ours.turns = turns == Turns::kNone ? 0 : 1 + shape.width % 5;
    for (int s = 0; s < host.num_state(); ++s) {
      const bool narrow =
          compact && s > 0 && s <= int(rule.slots.size()) && !rule.slots[s - 1].wide;
      const Format format = {s == 0 ? type : narrow ? Type::kBFloat16 : Wide(type), rule.extent(s)};
      const int64_t size = CountOf(format, shape);
      const Array values = s == 0 ? arena.Random(size, type, -2, 2)
                                  : arena.Random(size, format.type, s - 0.9, s - 0.1);
      theirs.state[s] = {values.data, format};
      ours.state[s] = {arena.Clone(values, size).data, format};
    }
  }
  host.Run(pool);
  RunOnDevice(device, arena);
  for (size_t i = 0; i < shapes.size(); ++i) {
    for (int s = 0; s < host.num_state(); ++s) {
      const State expected = host.targets[i].state[s];
      Compare(rule.name + " variable " + std::to_string(i) + " array " + std::to_string(s),
              device.targets[i].state[s].array(), expected.array(),
              CountOf(expected.format, shapes[i]), expected.format.type);
    }
  }
}

// Transforms quads, blocks and the pieces of a popular row, and more of them than one launch takes.
std::vector<Shape> ManyShapes() {
  std::vector<Shape> shapes = {{0, 0, -1},   {1, 1, -1},     {1, 4097, -1}, {9, 7, -2},
                               {50, 3, 0},   {50, 0, 4},     {50, 5, 1},    {1, 9, 200},
                               {64, 8, 127}, {300, 18, 900}, {3, 4500, 5}};
  for (int i = 0; i < 50; ++i) shapes.push_back({i % 7, i, -1});
  return shapes;
}

void CheckUpdates() {
  for (const RuleInfo& rule : AllRules()) {
    for (const Type type : kFloats) {
      CheckUpdate(rule, type, {{3, 7, -1}, {20, 6, 9}}, AbsentRows::kUpdate, Repeats::kSum);
      // A 16-bit row is rounded after each slice on the CPU, and only after the last on a GPU.
      if (rule.passes.empty() && rule.accumulate == nullptr && type == Wide(type))
        CheckUpdate(rule, type, {{20, 6, 4}}, AbsentRows::kUpdate, Repeats::kInOrder);
    }
  }
  for (const auto rows :
       {AbsentRows::kUpdate, AbsentRows::kNoDecay, AbsentRows::kSlotsOnly, AbsentRows::kSkip}) {
    for (const char* rule : {"adam", "rowwise_adagrad", "novograd", "stable_adamw"}) {
      CheckUpdate(*FindRule(rule), Type::kFloat32, ManyShapes(), rows, Repeats::kSum);
    }
  }
  for (const Turns turns : {Turns::kDecay, Turns::kPenalty}) {
    for (const char* rule : {"adam", "rowwise_adagrad", "novograd", "adabelief"}) {
      CheckUpdate(*FindRule(rule), Type::kFloat32, ManyShapes(), AbsentRows::kSkip, Repeats::kSum,
                  false, false, turns);
    }
  }
  CheckUpdate(*FindRule("lamb"), Type::kFloat64, ManyShapes(), AbsentRows::kUpdate, Repeats::kSum);
  CheckUpdate(*FindRule("lamb"), Type::kFloat32, {{1100, 1000, -1}}, AbsentRows::kUpdate,
              Repeats::kSum);
  for (const char* rule : {"amsgrad", "lamb", "novograd", "prodigy"}) {  // With bfloat16 slots.
    CheckUpdate(*FindRule(rule), Type::kFloat32, {{70, 9, -1}, {20, 6, 9}}, AbsentRows::kUpdate,
                Repeats::kSum, false, true);
  }
  // CUB sorts so many keys by another algorithm than a few thousand. Half are of one row.
  CheckUpdate(*FindRule("adagrad"), Type::kFloat32, {{90'000, 2, 60'000}}, AbsentRows::kSkip,
              Repeats::kSum);
  for (const Type type : {Type::kFloat32, Type::kInt64}) {
    CheckUpdate(*FindRule("add"), type, {{1, 5, 20'000}}, AbsentRows::kUpdate, Repeats::kInOrder);
  }
  for (const Type type : {Type::kFloat32, Type::kInt8, Type::kInt16, Type::kInt32, Type::kInt64}) {
    for (const bool broadcast : {false, true}) {
      CheckUpdate(*FindRule("add"), type, {{40, 7, 500}}, AbsentRows::kUpdate, Repeats::kInOrder,
                  broadcast);
    }
  }
}

// The sums are exact in float32, so the same noise must give the same bits.
void CheckRounding(Shape shape) {
  Arena arena;
  Job host;
  host.rule = FindRule("add");
  for (Scalar& scalar : host.scalars) scalar.fallback = arena.random();
  Job device = host;
  Target &ours = device.targets.emplace_back(), &theirs = host.targets.emplace_back();
  theirs.grad = MakeGradient(arena, shape, Type::kFloat32, &ours.grad);
  const Format format = {Type::kBFloat16, Extent::kElement, Rounding::kStochastic};
  theirs.state[0] = {arena.Random(ours.grad.size(), Type::kBFloat16, 16, 64).data, format};
  ours.state[0] = {arena.Clone(theirs.state[0].array(), ours.grad.size()).data, format};
  host.Run(pool);
  RunOnDevice(device, arena);
  Compare("rounding", ours.state[0].array(), theirs.state[0].array(), ours.grad.size(),
          Type::kInt64);
}

void CheckNorms(Type type) {
  Arena arena;
  std::vector<Target> host, device;
  for (const Shape& shape : ManyShapes()) {
    if (shape.slices != -2)
      host.emplace_back().grad = MakeGradient(arena, shape, type, &device.emplace_back().grad);
  }
  const Array scale = arena.Make({0.5}, Type::kFloat64);
  const Array ours = arena.Random(host.size(), Type::kFloat64, 1, 2),
              theirs = arena.Clone(ours, host.size());
  NormsJob{host, scale.As<double>(), theirs.As<double>()}.Run(pool);
  NormsJob job = {device, scale.As<double>(), ours.As<double>()};
  arena.Upload(job.targets);
  arena.Upload(job.scale, job.squares);
  job.Run(arena.device());
  arena.Download();
  for (size_t i = 0; i < host.size(); ++i) Compare("norms", ours + i, theirs + i, 1, Wide(type));
}

void CheckFactor(Type type, int64_t batch, int64_t rows, int64_t columns, int64_t slices) {
  Arena arena;
  const int64_t sizes[] = {batch * rows, batch * columns, batch * rows * columns};
  const auto state = [&](int i) { return arena.Random(sizes[i], Wide(type), 0.1, 1); };
  FactorJob host = {
      state(0), state(1),
      state(2), batch,
      rows,     columns,
      {},       arena.Make({0.5, 0.4, 0.7, 1e-3}, Type::kFloat64).As<FactorScalars<double>>()};
  FactorJob device = host;
  host.grad = MakeGradient(
      arena, batch == 1 ? Shape{rows, columns, slices} : Shape{batch, rows * columns, slices}, type,
      &device.grad);
  Array FactorJob::* const arrays[] = {&FactorJob::row, &FactorJob::column, &FactorJob::moment};
  for (int i = 0; i < 3; ++i) device.*arrays[i] = arena.Clone(host.*arrays[i], sizes[i]);
  host.Run(pool);
  FactorJob job = device;
  arena.Upload(job.grad);
  arena.Upload(job.row.data, job.column.data, job.moment.data, job.scalars);
  job.Run(arena.device());
  arena.Download();
  for (int i = 0; i < 3; ++i)
    Compare("factor", device.*arrays[i], host.*arrays[i], sizes[i], Wide(type));
}

// One call with no options; the loss and then the gradient; or one call with a cap and a z-loss.
enum class Form { kStock, kApart, kTogether };

void CheckCrossEntropy(Type type, int64_t rows, int64_t classes, bool sparse, Form form) {
  const bool stock = form == Form::kStock;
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
  if (sparse) job.sparse_labels = arena.Random(rows, Type::kInt32, 0, classes - 1);
  if (!sparse)
    job.dense_labels = stock ? Matrix{arena.Random(rows, type, 0, 0.02), 1, 0}
                             : Matrix{arena.Random(size, type, 0, 0.02), classes};
  if (!stock) {
    job.ignores = sparse;
    job.ignore_index = sparse ? job.sparse_labels.Integer(3) : 0;
    job.class_weights = arena.Random(classes, Wide(type), 0.5, 2);
    job.smoothing = arena.Make({0.25}, Wide(type));
  }
  if (form == Form::kTogether) {
    job.soft_cap = arena.Make({5}, Wide(type));
    job.z_loss = arena.Make({0.125}, Wide(type));
  }
  const Array upstream = arena.Random(rows, Wide(type), -1, 1);
  const auto run = [&](auto loop) {
    CrossEntropyJob own = job;
    own.logits.values = arena.Clone(job.logits.values, size);  // The gradient replaces them.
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
    own.grad = own.logits.values;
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
  Compare("loss", ours[0], theirs[0], rows, ours[0].type);
  Compare("loss gradient", ours[1], theirs[1], size, type);
  Compare("predicted class", ours[2], theirs[2], rows, Type::kInt64);
}

void CheckBags(Type type, int64_t width, int64_t size, bool ragged) {
  Arena arena;
  Bags bags;
  bags.rows = 3000;
  bags.width = width;
  bags.size = size;
  bags.count = ragged ? 4 : size / 20;
  bags.combiner = ragged ? Combiner::kSqrtN : Combiner::kMean;
  bags.has_padding = bags.from_end = ragged;
  std::vector<double> ids(size);
  for (double& id : ids) id = arena.random() % 2 ? 7 : int(arena.random() % bags.rows) - 5 * ragged;
  bags.ids = arena.Make(ids, ragged ? Type::kInt64 : Type::kInt32);
  if (ragged) bags.splits = arena.Make({0, 3, 3, size / 2.0, double(size)}, Type::kInt32);
  if (ragged) bags.weights = arena.Random(size, Wide(type), 0.5, 2);
  const Array table = arena.Random(bags.rows * width, type, -1, 1);
  const Array upstream = arena.Random(bags.count * width, type, -1, 1);

  const int64_t sizes[] = {bags.count * width, bags.rows, bags.rows * width, size};
  const Type types[] = {type, Type::kInt64, type, Wide(type)};
  Array results[2][4];
  for (const bool on_gpu : {false, true}) {
    Array* out = results[on_gpu];
    for (int i = 0; i < 4; ++i) out[i] = arena.Random(sizes[i], types[i], 0, 0);
    PoolJob lookup = {bags, table, out[0]};
    TableGradientJob::Slices slices = {out[1], out[2]};
    WeightGradientJob by_weights = {bags, table, upstream, out[3]};
    if (on_gpu) {
      arena.Upload(lookup.bags.ids.data, lookup.bags.splits.data, lookup.bags.weights.data,
                   lookup.table.data, lookup.pooled.data, slices.rows.data, slices.values.data,
                   by_weights.table.data, by_weights.upstream.data, by_weights.gradient.data);
      by_weights.bags = lookup.bags;
    }
    const auto run = [&](const auto& job) { on_gpu ? job.Run(arena.device()) : job.Run(pool); };
    run(lookup);
    run(TableGradientJob{lookup.bags, by_weights.upstream, [&](int64_t) { return slices; }});
    run(by_weights);
    arena.Download();
  }
  for (int i = 0; i < 4; ++i)
    Compare("bags " + std::to_string(i), results[1][i], results[0][i], sizes[i], types[i]);
}

void CheckCopy() {
  Arena arena;
  const Array from = arena.Random(1001, Type::kInt8, -9, 9),
              to = arena.Random(1001, Type::kInt8, 1, 2);
  void *source = from.data, *destination = to.data;
  arena.Upload(source, destination);
  gpu::Copy(destination, source, 1001, arena.device());
  arena.Download();
  Compare("copy", to, from, 1001, Type::kInt8);
}

}  // namespace
}  // namespace tf_ops

int main() {
  using namespace tf_ops;
  CheckCopy();
  CheckUpdates();
  for (const int64_t slices : {-1, 200}) CheckRounding({300, 19, slices});
  for (const Type type : kFloats) {
    CheckNorms(type);
    for (const bool ragged : {false, true}) {
      CheckBags(type, 19, 400, ragged);
      CheckBags(type, 4, 6000, ragged);
    }
    for (const int64_t slices : {-1, 9}) {
      CheckFactor(type, 1, 600, 5, slices);
      CheckFactor(type, 3, 4, 300, slices);
    }
    for (const int64_t classes : {2, 64, 65, 1027, 16'390}) {
      for (int form = 0; form < 6; ++form)
        CheckCrossEntropy(type, classes == 2 ? 300 : 5, classes, form % 2, Form(form / 2));
    }
  }
  printf("CUDA loops: %d comparisons agree with the CPU, and %d do not.\n", passed, failed);
  return failed != 0;
}
