// The optimizers' loops, and the passes before them.
#include "tests/native/gpu_check/compare.h"
#include "tf_ops/kernels/factored_moment/job.h"
#include "tf_ops/kernels/norms/job.h"

namespace tf_ops {
namespace {

void RunOnDevice(Job job, Arena& arena) {
  for (Scalar& scalar : job.scalars) arena.Upload(scalar.value.data);
  arena.Upload(job.targets);
  job.Run(arena.device());
  arena.Download();
}

struct Shape {
  int64_t rows, width, slices;  // With -1 slices the gradient is dense, and with -2 zero.
  bool rising = false;          // As a lookup's gradient is.
};

// Returns the gradient for the CPU. That for the GPU has more slices, which are out of range.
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
    for (int64_t i = 0; i < shape.slices && shape.rising; ++i) indices[i] = 2 * i;
    if (shape.slices > 1) indices.push_back(shape.rows);
    if (shape.slices > 1 && !shape.rising) indices.push_back(-1);
    grad.rising = shape.rising;
    grad.kind = Gradient::kSparse;
    grad.indices =
        arena.Make(indices, shape.slices % 2 && !shape.rising ? Type::kInt32 : Type::kInt64);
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

// At the edges of quads, blocks and a popular row's pieces, and more of them than one launch takes.
std::vector<Shape> ManyShapes() {
  std::vector<Shape> shapes = {{0, 0, -1},   {1, 1, -1},     {1, 4097, -1}, {9, 7, -2},
                               {50, 3, 0},   {50, 0, 4},     {50, 5, 1},    {1, 9, 200},
                               {64, 8, 127}, {300, 18, 900}, {3, 4500, 5},  {40, 6, 17, true},
                               {9, 4, 2100}, {9, 1, 2100}};
  for (int i = 0; i < 50; ++i) shapes.push_back({i % 7, i, -1});
  return shapes;
}

void CheckRules() {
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
  CheckUpdate(*FindRule("adagrad"), Type::kFloat32, {{20, 6, 4, true}}, AbsentRows::kUpdate,
              Repeats::kInOrder);
  // CUB sorts so many keys by another algorithm than a few thousand. Half are of one row.
  CheckUpdate(*FindRule("adagrad"), Type::kFloat32, {{90'000, 2, 60'000}}, AbsentRows::kSkip,
              Repeats::kSum);
  for (const Type type : {Type::kFloat32, Type::kInt64}) {
    CheckUpdate(*FindRule("add"), type, {{1, 5, 20'000}}, AbsentRows::kUpdate, Repeats::kInOrder);
  }
  for (const Type type : {Type::kFloat32, Type::kInt8, Type::kInt16, Type::kInt32, Type::kInt64}) {
    for (const bool broadcast : {false, true}) {
      for (const Shape shape : {Shape{40, 7, 500}, Shape{40, 2, 2500}, Shape{40, 4, 9, true}})
        CheckUpdate(*FindRule("add"), type, {shape}, AbsentRows::kUpdate, Repeats::kInOrder,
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

// The read-only pass of a rule whose step depends on sums over all variables.
void CheckMeasure(const RuleInfo& rule, Type type) {
  Arena arena;
  Job host;
  host.rule = &rule;
  host.float64 = type == Type::kFloat64;
  for (Scalar& scalar : host.scalars) scalar.fallback = 0.5;
  Job device = host;
  for (const Shape shape : {Shape{70, 90, -1}, Shape{20, 6, 9}}) {
    Target &ours = device.targets.emplace_back(), &theirs = host.targets.emplace_back();
    theirs.grad = MakeGradient(arena, shape, type, &ours.grad);
    for (int s = 0; s < host.num_state(); ++s) {
      const Format format = {type, rule.extent(s)};
      const Array values = arena.Random(CountOf(format, shape), type, s + 0.1, s + 0.9);
      ours.state[s] = theirs.state[s] = {values.data, format};
    }
  }
  const Array ours = arena.Random(4, Type::kFloat64, 1, 2), theirs = arena.Clone(ours, 4);
  host.sums = theirs.As<double>();
  host.Run(pool);
  device.sums = ours.As<double>();
  arena.Upload(device.sums);
  RunOnDevice(device, arena);
  Compare(rule.name + " sums", ours, theirs, 4, type);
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

void CheckRealSizes() {
  const Shape dense = {30'522, 768, -1}, sparse = {1'000'000, 64, 65'536};
  CheckUpdate(*FindRule("adam"), Type::kFloat32, {dense}, AbsentRows::kUpdate, Repeats::kSum, false,
              true);
  CheckUpdate(*FindRule("lamb"), Type::kBFloat16, {dense}, AbsentRows::kUpdate, Repeats::kSum);
  CheckUpdate(*FindRule("adagrad"), Type::kFloat16, {sparse}, AbsentRows::kSkip, Repeats::kSum);
  CheckFactor(Type::kBFloat16, 1, 4096, 4096, -1);
}

}  // namespace

void CheckUpdates(bool real_sizes) {
  CheckRules();
  for (const int64_t slices : {-1, 200}) CheckRounding({300, 19, slices});
  for (const RuleInfo& rule : AllRules()) {
    if (rule.passes.empty()) continue;
    for (const Type type : {Type::kFloat32, Type::kFloat64}) CheckMeasure(rule, type);
  }
  for (const Type type : kFloats) {
    CheckNorms(type);
    for (const int64_t slices : {-1, 9}) {
      CheckFactor(type, 1, 600, 5, slices);
      CheckFactor(type, 3, 4, 300, slices);
    }
  }
  if (real_sizes) CheckRealSizes();
}

}  // namespace tf_ops
