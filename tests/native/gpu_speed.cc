// Times the CUDA loops. For each it prints a name, the seconds and the bytes that it must move,
// which gpu_report.py reads. With an argument, all sizes are tiny.
#include <algorithm>
#include <chrono>
#include <string>

#include "tests/native/memory.h"
#include "tests/native/simulate.h"
#include "tf_ops/kernels/cross_entropy/job.h"
#include "tf_ops/kernels/embedding/job.h"
#include "tf_ops/kernels/factored_moment/job.h"
#include "tf_ops/kernels/norms/job.h"
#include "tf_ops/kernels/update/job.h"

namespace tf_ops {
namespace {

constexpr Type kFloat32 = Type::kFloat32, kBFloat16 = Type::kBFloat16;
bool is_tiny = false;

int64_t Size(int64_t full) { return is_tiny ? std::min<int64_t>(full, 8) : full; }

std::string TypeName(Type type) {
  return type == kFloat32    ? "float32"
         : type == kBFloat16 ? "bfloat16"
         : IsInteger(type)   ? "int64"
                             : "float16";
}

// One timing, and its device memory.
class Row {
 public:
  explicit Row(std::string name) : name_(std::move(name)) {}
  ~Row() { std::for_each(blocks_.begin(), blocks_.end(), card::Free); }

  Array Empty(int64_t size, Type type) {
    return {blocks_.emplace_back(card::Allocate(size * SizeOf(type), 0)), type};
  }

  // With positive random numbers, since a card can be faster on constants. They repeat.
  Array Filled(int64_t size, Type type = kFloat32) {
    std::vector<double> values(std::min<int64_t>(size, 40'009));
    for (double& x : values) x = std::uniform_real_distribution<>(0.01, 1)(host_.random);
    const Array array = Empty(size, type);
    card::Transfer(array.data, host_.Make(values, type).data, values.size() * SizeOf(type));
    for (int64_t done = values.size(); done < size; done *= 2)
      card::Transfer((array + done).data, array.data, std::min(done, size - done) * SizeOf(type));
    return array;
  }

  Array Integers(const std::vector<int64_t>& values) {
    const Array array = Empty(values.size(), Type::kInt64);
    card::Transfer(array.data, values.data(), 8 * values.size());
    return array;
  }

  Array ZipfIds(int64_t count, int64_t rows) {
    std::mt19937 random(0);
    std::vector<int64_t> ids(count);
    for (int64_t& id : ids)
      id = int64_t(std::pow(rows, std::uniform_real_distribution<>()(random)) - 1) * 7919 % rows;
    return Integers(ids);
  }

  // The median of seven rounds of ten calls, by the host's clock. Zero bytes stand for unknown.
  template <typename Work>
  void Time(double bytes, Work work) {
    // Scratch space comes from one block, since cudaMalloc would wait for the device.
    const int64_t room = is_tiny ? 1 << 20 : 1 << 30;
    char* const scratch = Empty(room, Type::kInt8).As<char>();
    int64_t used = 0;
    const gpu::Device device = {card::Stream(), [&](int64_t wanted) {
                                  char* const block = scratch + used;
                                  used += (wanted + 255) / 256 * 256;
                                  if (used > room) throw std::bad_alloc();
                                  return block;
                                }};
    const int calls = is_tiny ? 1 : 10;
    std::vector<double> rounds(is_tiny ? 1 : 7);
    for (double& seconds : rounds) {
      card::Wait();
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < calls; ++i) used = 0, work(device);
      card::Wait();
      seconds =
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
    }
    std::sort(rounds.begin(), rounds.end());
    printf("%s\t%g\t%.0f\n", name_.c_str(), rounds[rounds.size() / 2], bytes);
  }

  template <typename Job>
  void TimeJob(double bytes, const Job& job) {
    Time(bytes, [&](const gpu::Device& device) { job.Run(device); });
  }

 private:
  const std::string name_;
  Arena host_;
  std::vector<void*> blocks_;
};

// The gradients of 199 weights, with 109 M elements in all.
std::vector<Target> Bert(Row& row, Type type) {
  std::vector<int64_t> heights = {30522, 512, 2};
  for (const auto& [count, height] : {std::pair{49, 768}, {24, 3072}, {12, 4}, {111, 1}})
    heights.insert(heights.end(), Size(count), height);
  std::vector<Target> targets;
  for (const int64_t height : heights) {
    const int64_t size = Size(height) * Size(768);
    targets.emplace_back().grad = {Gradient::kDense, row.Filled(size, type), 1, size};
  }
  return targets;
}

double Elements(const std::vector<Target>& targets) {
  double total = 0;
  for (const Target& target : targets) total += target.grad.size();
  return total;
}

Job MakeJob(Row& row, const char* rule, std::vector<Target> targets, Type slots = kFloat32) {
  Job job;
  job.rule = FindRule(rule);
  for (Scalar& scalar : job.scalars) scalar.fallback = 0.5;
  for (Target& target : targets) {
    for (int s = 0; s < job.num_state(); ++s) {
      const Type type = s == 0 ? target.grad.values.type : slots;
      const bool is_narrow = SizeOf(type) == 2;
      const Format format = {type, job.rule->extent(s),
                             is_narrow ? Rounding::kStochastic : Rounding::kNearest};
      target.state[s] = {row.Filled(target.grad.size(), type).data, format};
    }
  }
  job.targets = targets;
  return job;
}

void TimeCopy() {
  Row row("copy");
  const int64_t size = Size(1 << 27);
  const Array from = row.Filled(size), to = row.Filled(size);
  row.Time(8.0 * size,
           [&](const gpu::Device& device) { gpu::Copy(to.data, from.data, 4 * size, device); });
}

// `bytes` are those of one element.
void TimeDense(const std::string& name, const char* rule, Type weights, Type slots, int bytes) {
  Row row(name + ", bert");
  Job job = MakeJob(row, rule, Bert(row, weights), slots);
  job.features.decay = true;
  row.TimeJob(bytes * Elements(job.targets), job);
}

void TimeNorms() {
  Row row("norms, bert");
  const std::vector<Target> targets = Bert(row, kFloat32);
  const auto doubles = [&](int64_t size) { return row.Filled(size, Type::kFloat64).As<double>(); };
  row.TimeJob(4 * Elements(targets), NormsJob{targets, doubles(1), doubles(targets.size())});
}

void TimeFactors() {
  Row row("Adafactor's factors, 4096 x 4096");
  const int64_t side = Size(4096);
  const Gradient grad = {Gradient::kDense, row.Filled(side * side), side, side};
  const auto scalars = row.Filled(4, Type::kFloat64).As<FactorScalars<double>>();
  const FactorJob job = {
      row.Filled(side), row.Filled(side), row.Filled(side * side), 1, side, side, grad, scalars};
  row.TimeJob(12.0 * side * side, job);
}

void TimeSparse(const std::string& name, const char* rule, AbsentRows absent_rows,
                Type type = kFloat32) {
  Row row(name + ", sparse");
  const int64_t rows = Size(1'000'000), width = Size(64), ids = Size(65'536);
  std::vector<Target> targets(1);
  targets[0].grad = {
      Gradient::kSparse, row.Filled(ids * width, type), rows, width, row.ZipfIds(ids, rows), ids};
  Job job = MakeJob(row, rule, targets);
  job.features.absent_rows = absent_rows;
  if (job.rule == FindRule("add")) job.repeats = Repeats::kInOrder;
  row.TimeJob(absent_rows == AbsentRows::kSkip ? 0 : 24.0 * rows * width, job);
}

void TimeLoss(int64_t rows, int64_t classes, Type type, bool smooths = false) {
  const std::string shape = std::to_string(rows) + " x " + std::to_string(classes);
  Row row((smooths ? "smoothed loss, " : "loss, ") + shape + ", " + TypeName(type));
  CrossEntropyJob job;
  job.rows = Size(rows);
  job.classes = Size(classes);
  const int64_t size = job.rows * job.classes;
  job.logits = {row.Filled(size, type), job.classes};
  job.sparse_labels = row.ZipfIds(job.rows, job.classes);
  if (smooths) job.smoothing = row.Filled(1);
  job.loss = row.Filled(job.rows);
  job.grad = row.Filled(size, type);
  row.TimeJob(3.0 * SizeOf(type) * size, job);
}

// Ragged bags of one length, in a table of width 64.
void TimeLookups(int64_t count, int64_t length, int64_t rows, Type type) {
  const std::string sizes = ", " + std::to_string(count) + " x " + std::to_string(length) + " of " +
                            std::to_string(rows) + ", " + TypeName(type);
  Row lookup("lookup" + sizes), by_table("table's gradient" + sizes),
      by_weights("weights' gradient" + sizes);
  Bags bags;
  bags.count = Size(count);
  bags.size = bags.count * Size(length);
  bags.rows = Size(rows);
  bags.width = Size(64);
  std::vector<int64_t> splits(bags.count + 1);
  for (int64_t i = 0; i <= bags.count; ++i) splits[i] = i * Size(length);
  bags.splits = lookup.Integers(splits);
  bags.ids = lookup.ZipfIds(bags.size, bags.rows);
  bags.weights = lookup.Filled(bags.size);
  const Array table = lookup.Filled(bags.rows * bags.width, type);
  const Array pooled = lookup.Filled(bags.count * bags.width, type);
  const TableGradientJob::Slices slices = {lookup.Filled(bags.rows, Type::kInt64), table};
  const double bytes = bags.size * bags.width * SizeOf(type);
  lookup.TimeJob(bytes, PoolJob{bags, table, pooled});
  by_weights.TimeJob(bytes, WeightGradientJob{bags, table, pooled, lookup.Filled(bags.size)});
  by_table.TimeJob(bytes, TableGradientJob{bags, pooled, [&](int64_t) { return slices; }});
}

}  // namespace
}  // namespace tf_ops

int main(int count, char**) {
  using namespace tf_ops;
  is_tiny = count > 1;
  TimeCopy();
  TimeDense("AdamW", "adam", kFloat32, kFloat32, 28);
  TimeDense("AdamW with bfloat16 state", "adam", kFloat32, kBFloat16, 20);
  TimeDense("AdamW all in bfloat16", "adam", kBFloat16, kBFloat16, 14);
  TimeDense("Lamb", "lamb", kFloat32, kFloat32, 44);
  TimeNorms();
  TimeFactors();
  TimeSparse("Adam", "adam", AbsentRows::kUpdate);
  TimeSparse("lazy Adam", "adam", AbsentRows::kSkip);
  TimeSparse("RowwiseAdagrad", "rowwise_adagrad", AbsentRows::kSkip);
  for (const Type type : {kFloat32, Type::kInt64})
    TimeSparse("scatter-add of " + TypeName(type), "add", AbsentRows::kSkip, type);
  TimeLoss(2048, 32'000, Type::kFloat16);
  for (const Type type : {kFloat32, kBFloat16}) {
    for (const int64_t classes : {32'000, 1000, 100}) TimeLoss(65'536'000 / classes, classes, type);
    TimeLoss(2048, 32'000, type, true);
    TimeLoss(4, 16'000'000, type);
    TimeLookups(16'384, 20, 1'000'000, type);
  }
  TimeLookups(16'384, 20, 3, kFloat32);         // Hot ids.
  TimeLookups(4, 81'920, 1'000'000, kFloat32);  // Long bags.
}
