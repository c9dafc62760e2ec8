// The CPU loops on several threads, against plain scalar code. It needs no TensorFlow, so it can
// run under ThreadSanitizer and on an emulated processor.
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>
#include <thread>
#include <utility>

#include "tf_ops/kernels/core/rounding.h"
#include "tf_ops/kernels/cpu/codec.h"
#include "tf_ops/kernels/cross_entropy/job.h"
#include "tf_ops/kernels/cross_entropy/products/job.h"
#include "tf_ops/kernels/embedding/job.h"
#include "tf_ops/kernels/id_map/map.h"
#include "tf_ops/kernels/id_map/new_rows.h"
#include "tf_ops/kernels/norms/job.h"
#include "tf_ops/kernels/update/cpu/apply.h"
#include "tf_ops/kernels/update/program.h"
#include "tf_ops/kernels/update/rules/all.h"
#include "tf_ops/kernels/update/step.h"

namespace tf_ops {
namespace {

static_assert(Hyper("epsilon", 1e-8).fallback == 1e-8 && !Hyper("lr").fallback);

using Floats = std::vector<float>;
constexpr int64_t kRows = 2400, kWidth = 43, kSize = kRows * kWidth;  // Enough for two threads.

std::mt19937 generator;
std::vector<std::thread> threads;
const cpu::Pool pool = {3, [](std::function<void()> work) { threads.emplace_back(work); }};
int passed = 0, failed = 0;

// Multiples of 1/64, whose sums do not depend on their order.
Floats Random(int64_t size, int low, int high) {
  Floats values(size);
  for (float& x : values)
    x = std::uniform_int_distribution<>(64 * low + 8, 64 * high - 8)(generator) / 64.0f;
  return values;
}

// The bound of the parity tests for float32, relative to the largest value.
void Compare(const std::string& name, const Floats& actual, const Floats& expected,
             float tolerance = 1e-5) {
  for (std::thread& thread : std::exchange(threads, {})) thread.join();
  float scale = 0;
  for (const float x : expected) scale = std::max(scale, std::abs(x));
  const bool same =
      std::equal(actual.begin(), actual.end(), expected.begin(),
                 [&](float a, float b) { return std::abs(a - b) <= tolerance * scale; });
  if (!same) printf("%s differs\n", name.c_str());
  ++(same ? passed : failed);
}

// Slices with repeats, and their dense sum.
struct Slices {
  std::vector<int64_t> indices = std::vector<int64_t>(kRows);
  Floats values = Random(kSize, -1, 1), sum = Floats(kSize);

  Slices() {
    for (int64_t& index : indices) index = generator() % kRows;
    for (int64_t i = 0; i < kSize; ++i) sum[indices[i / kWidth] * kWidth + i % kWidth] += values[i];
  }

  Gradient Sparse() {
    return {
        Gradient::kSparse, {values.data()}, kRows, kWidth, {indices.data(), Type::kInt64}, kRows};
  }
  Gradient Dense() { return {Gradient::kDense, {sum.data()}, kRows, kWidth}; }
};

Job MakeJob(const RuleInfo& rule, Gradient grad, Floats* state) {
  Job job;
  job.rule = &rule;
  job.targets.resize(1);
  job.targets[0].grad = grad;
  for (int s = 0; s < job.num_state(); ++s)
    job.targets[0].state[s] = {state[s].data(), {Type::kFloat32, rule.extent(s)}};
  // No round number, or a moment could cancel to zero, where rounding would decide its sign.
  for (size_t i = 0; i < rule.scalars.size(); ++i) {
    const std::string& name = rule.scalars[i].name;
    job.scalars[i].fallback = name == "step"            ? 9
                              : name == "sma_threshold" ? 5
                              : name == "absent_weight" ? 1
                              : name == "lr_power"      ? -0.3
                                                        : 0.7071;
  }
  return job;
}

template <typename Rule>
void CheckRule(Slices& slices, bool sparse) {
  using Scalar = Step<Rule, double>;
  Floats state[Scalar::kAverage + 1];
  for (int s = 0; s < Scalar::kAverage; ++s) state[s] = Random(kSize, s - (s > 0), s + (s == 0));
  const Job job =
      MakeJob(*FindRule(Rule::kName.text), sparse ? slices.Sparse() : slices.Dense(), state);
  double scalars[kMaxScalars];
  for (int i = 0; i < kMaxScalars; ++i) scalars[i] = job.scalars[i].fallback;
  Constants<double> constants = Prepare<Rule>(scalars);

  const auto for_each_element = [&](auto body) {
    const Scalar step({}, constants, CastTo<double>());
    for (int64_t i = 0; i < kSize; ++i) {
      typename Scalar::Values values = {};
      for (int s = 0; s < Scalar::kAverage; ++s) values[s] = state[s][i];
      body(step, i, values);
    }
  };
  [[maybe_unused]] Reduced<double> sums = {0, 0, kSize};
  std::vector<double> row_squares(kRows);
  for_each_element([&](const Scalar& step, int64_t i, auto& values) {
    if constexpr (kSettles<Rule>) {
      const Addends<double> addends = step.Measure(true, slices.sum[i], values);
      sums.first += addends.first;
      sums.second += addends.second;
    }
    row_squares[i / kWidth] += slices.sum[i] * slices.sum[i];
  });
  if constexpr (kSettles<Rule>) {
    double slot = state[kVariableSlot<Rule>][0];
    Settle<Rule>(constants, sums, slot);
  }
  Floats expected(kSize);
  for_each_element([&](const Scalar& step, int64_t i, auto& values) {
    if constexpr (kRowwise<Rule>) {
      values[1] =
          Rule::template Accumulate<double>(state[1][i / kWidth], row_squares[i / kWidth] / kWidth);
    }
    step.Update(true, slices.sum[i], values);
    expected[i] = values[0];
  });
  job.Run(pool);
  Compare(Rule::kName.text, state[0], expected);
}

template <typename... Rules>
void CheckRules(Slices& slices, rules::List<Rules...>) {
  for (const bool sparse : {false, true}) (CheckRule<Rules>(slices, sparse), ...);
}

void CheckSums(Slices& slices) {
  for (const Repeats repeats : {Repeats::kSum, Repeats::kInOrder}) {
    Floats var(kSize);
    Job job = MakeJob(*FindRule("add"), slices.Sparse(), &var);
    job.repeats = repeats;
    job.features.absent_rows = AbsentRows::kSkip;
    job.Run(pool);
    Compare("scatter", var, slices.sum, 0);
    double squares, expected = 0;
    for (const float x : slices.sum) expected += x * x;
    const double scale = 1;
    NormsJob{job.targets, &scale, &squares}.Run(pool);
    Compare("norm", {float(squares)}, {float(expected)});
  }
}

void CheckBags(Slices& slices) {
  constexpr int64_t kBag = 20, kIds = 10 * kRows;  // Enough ids for several threads.
  std::vector<int64_t> ids(kIds), rows(kRows);
  for (int64_t& id : ids) id = generator() % kRows;
  Floats pooled(kIds / kBag * kWidth), wanted = pooled, values(kRows * kWidth), by_table = values,
                                       wanted_by_table = values;
  for (int64_t i = 0; i < kIds * kWidth; ++i) {
    const int64_t column = i % kWidth, bag = i / kWidth / kBag * kWidth + column,
                  row = ids[i / kWidth] * kWidth + column;
    wanted[bag] += slices.values[row];
    wanted_by_table[row] += slices.values[bag];
  }
  const Bags bags = {{ids.data(), Type::kInt64}, {}, {}, kIds, kIds / kBag, kRows, kWidth};
  PoolJob{bags, {slices.values.data()}, {pooled.data()}}.Run(pool);
  Compare("bags", pooled, wanted, 0);
  const auto allocate = [&](int64_t count) -> TableGradientJob::Slices {
    rows.resize(count);
    return {{rows.data(), Type::kInt64}, {values.data()}};
  };
  TableGradientJob{bags, {slices.values.data()}, allocate}.Run(pool);
  for (size_t i = 0; i < rows.size(); ++i)
    std::copy_n(&values[i * kWidth], kWidth, &by_table[rows[i] * kWidth]);
  Compare("bags' gradient", by_table, wanted_by_table, 0);
}

void CheckProgram(Slices& slices) {
  std::string error;
  const auto rule =
      ParseProgram("", {"var", "grad", "tanh 1", "log 0", "max 2 3", "result 4"}, &error);
  Floats var = Random(kSize, 0, 3), expected(kSize);
  for (int64_t i = 0; i < kSize; ++i)
    expected[i] = std::max(std::tanh(slices.sum[i]), std::log(var[i]));
  MakeJob(*rule, slices.Dense(), &var).Run(pool);
  Compare("program", var, expected);
}

void CheckPoolRunsEachTaskOnce() {
  for (const int64_t count : {0, 1, 47, 48, 769, 100'003}) {
    Floats runs(count);
    pool.Run(count, pool.num_threads, [&](int64_t task) { ++runs.at(task); });
    Compare("pool", runs, Floats(count, 1), 0);
  }
}

void CheckRounding(Slices& slices) {
  std::vector<uint16_t> var(kSize, 0x4200);  // 32, where bfloat16 has steps of 1/4.
  Floats actual(kSize), expected(kSize);
  Job job = MakeJob(*FindRule("add"), slices.Dense(), &actual);
  job.targets[0].state[0] = {var.data(),
                             {Type::kBFloat16, Extent::kElement, Rounding::kStochastic}};
  job.Run(pool);
  cpu::Active<cpu::Codec<float>>().load(job.targets[0].state[0].array(), kSize, actual.data());
  for (uint32_t i = 0, bits; i < kSize; ++i) {
    expected[i] = 32 + slices.sum[i];
    memcpy(&bits, &expected[i], 4);
    bits = AddNoise(bits, NoiseKey(0u, 0u, 0), i) & 0xffff0000;
    memcpy(&expected[i], &bits, 4);
  }
  Compare("rounding", actual, expected, 0);
}

void CheckCrossEntropy(int64_t rows, int64_t classes) {
  Floats logits = Random(rows * classes, -4, 4), loss(rows), grad = logits, wanted_loss(rows),
         wanted_grad = logits;
  std::vector<int64_t> labels(rows, 1);
  for (int64_t row = 0; row < rows; ++row) {
    float* x = &wanted_grad[row * classes];
    double sum = 0;
    for (int64_t c = 0; c < classes; ++c) sum += std::exp(x[c]);
    wanted_loss[row] = std::log(sum) - x[1];
    for (int64_t c = 0; c < classes; ++c) x[c] = std::exp(x[c]) / sum - (c == 1);
  }
  CrossEntropyJob job;
  job.rows = rows;
  job.classes = classes;
  job.logits = {{logits.data()}, classes};
  job.sparse_labels = {labels.data(), Type::kInt64};
  job.loss = {loss.data()};
  job.grad = {grad.data()};
  job.Run(pool);
  Compare("loss", loss, wanted_loss);
  Compare("loss gradient", grad, wanted_grad);
}

// Each query's positive is the candidate at its own position.
void CheckProducts() {
  constexpr int64_t kQueries = 210, kCandidates = 500;
  Floats queries = Random(kQueries * kWidth, -1, 1),
         candidates = Random(kCandidates * kWidth, -1, 1);
  Floats upstream(kQueries, 1), loss(kQueries), by_positive(kQueries),
      by_queries = queries, by_candidates = candidates, wanted_loss(kQueries),
      wanted_by_queries(queries.size()), wanted_by_candidates(candidates.size());
  std::vector<int64_t> keys(kQueries);
  for (int64_t i = 0; i < kQueries; ++i) {
    const float* const query = &queries[i * kWidth];
    std::vector<double> exps(kCandidates);
    for (int64_t j = 0; j < kCandidates; ++j)
      exps[j] = std::exp(std::inner_product(query, query + kWidth, &candidates[j * kWidth], 0.0));
    const double sum = std::accumulate(exps.begin(), exps.end(), 0.0);
    wanted_loss[keys[i] = i] = std::log(sum / exps[i]);
    for (int64_t k = 0; k < kCandidates * kWidth; ++k) {
      const int64_t j = k / kWidth, d = k % kWidth;
      wanted_by_queries[i * kWidth + d] += (exps[j] / sum - (i == j)) * candidates[k];
      wanted_by_candidates[k] += i == j ? 0 : exps[j] / sum * query[d];
    }
  }
  ProductJob job = {kQueries, kCandidates, kWidth, {queries.data()}, {candidates.data()}};
  job.positives = {candidates.data()};
  job.upstream = {upstream.data()};
  job.query_keys = keys.data();
  job.keys_per_query = 1;
  job.loss = {loss.data()};
  job.by_positive = {by_positive.data()};
  job.by_queries = {by_queries.data()};
  job.by_candidates = {by_candidates.data()};
  job.Run(pool);
  Compare("loss of products", loss, wanted_loss);
  Compare("by queries", by_queries, wanted_by_queries);
  Compare("by candidates", by_candidates, wanted_by_candidates);
}

// Steps that fill a map and then evict. Each id must find the row that has its record.
void CheckIdMap() {
  using namespace id_map;
  constexpr int64_t kCapacity = 40'000, kIds = 30'000, kColumns = 16;
  Counters counters = {};
  std::vector<Record> records(kCapacity + 1);
  std::vector<Bucket> index(kCapacity / 4);
  std::vector<uint32_t> newcomers(kCapacity);
  Sightings sightings = {};
  Deletion deletion = {};
  const Arrays map = {
      &counters,       {records.data(), kCapacity + 1}, {index.data(), kCapacity / 4},
      {&sightings, 1}, {newcomers.data(), kCapacity},   {&deletion, 1}};
  Policy policy;
  policy.evict = Evict::kLeastFrequent;
  std::vector<int64_t> ids(kIds), rows(kIds);
  Floats table((kCapacity + 1) * kColumns), samples(kSamples * kColumns);
  const id_map::Matrix matrix = {reinterpret_cast<char*>(table.data()), kColumns, sizeof(float)};
  for (float step = 1; step <= 3; ++step) {
    for (int64_t& id : ids) id = int64_t(generator()) << 20;
    Admit(map, policy, {ids.data(), kIds}, nullptr, pool);
    const Rows listed = Newcomers(map, false);
    const std::vector<int64_t> reset(listed.begin(), listed.end());
    const int64_t count = reset.size();
    std::fill(samples.begin(), samples.end(), step);
    const auto* const from = reinterpret_cast<const char*>(samples.data());
    step == 2 ? FillRows({reset.data(), count}, from, matrix, pool)
              : WriteFirstVectors({ids.data(), count}, from, reset.data(), matrix, pool);
    EndStep(map, policy, {{reset.data(), count}});
    Check(map);
    Find(map, {ids.data(), kIds}, {}, rows.data(), pool);
    Floats owns(kIds), written(count);
    for (int64_t i = 0; i < kIds; ++i) owns[i] = records[rows[i]].id == ids[i];
    for (int64_t i = 0; i < count; ++i) written[i] = table[reset[i] * kColumns + i % kColumns];
    Compare("rows of ids", owns, Floats(kIds, 1), 0);
    Compare("new rows", written, Floats(count, step), 0);
  }
}

}  // namespace
}  // namespace tf_ops

int main() {
  using namespace tf_ops;
  Slices slices;
  CheckPoolRunsEachTaskOnce();
  CheckRules(slices, rules::All());
  CheckSums(slices);
  CheckBags(slices);
  CheckProducts();
  CheckIdMap();
  CheckProgram(slices);
  CheckRounding(slices);
  for (const int64_t classes : {3, 1001, 300'000}) CheckCrossEntropy(300'000 / classes, classes);
  printf("CPU loops: %d comparisons agree with scalar code, and %d do not.\n", passed, failed);
  return failed != 0;
}
