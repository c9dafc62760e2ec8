#include "tests/native/gpu_check/compare.h"
#include "tf_ops/kernels/embedding/job.h"

namespace tf_ops {
namespace {

constexpr int64_t kRows = 3000;

// Half of the ids are one.
Bags MakeBags(Arena& arena, Type type, int64_t width, int64_t size, Combiner combiner) {
  Bags bags;
  bags.rows = std::max(kRows, size / 4);
  bags.width = width;
  bags.size = size;
  bags.combiner = combiner;
  std::vector<double> ids(size);
  for (double& id : ids) id = arena.random() % 2 ? 7 : arena.random() % bags.rows;
  bags.ids = arena.Make(ids, width % 2 ? Type::kInt64 : Type::kInt32);
  if (combiner != Combiner::kMean) bags.weights = arena.Random(size, Wide(type), 0.5, 2);
  return bags;
}

// Bags of all lengths around those where another loop takes over, then short ones, and at last one
// with half of the ids. Some ids are padding, and some count from the end.
void MakeRagged(Arena& arena, Bags& bags) {
  std::vector<double> splits = {0};
  const int lengths[] = {3, 0, 64, 65, 63, 60, 128, 129, 512, 1023};
  for (size_t i = 0; splits.back() < bags.size / 2; ++i) {
    const int length = i < std::size(lengths) ? lengths[i] : arena.random() % 40;
    splits.push_back(std::min<double>(splits.back() + length, bags.size));
  }
  splits.push_back(bags.size);
  bags.splits = arena.Make(splits, bags.width % 2 ? Type::kInt32 : Type::kInt64);
  bags.count = splits.size() - 1;
  bags.has_padding = bags.from_end = true;
  const int64_t negative = -5, padding = 0;
  for (int64_t i = 0; i < bags.size; i += 9)
    memcpy((bags.ids + i).data, i % 2 ? &negative : &padding, SizeOf(bags.ids.type));
}

// The pooled rows, the slices' rows and values, and the gradient by the weights.
struct Results {
  Array arrays[4];
  int64_t sizes[4];
};

Results Run(Arena& arena, const Bags& bags, Array table, Array upstream, bool on_gpu) {
  const Type type = table.type, types[] = {type, Type::kInt64, type, Wide(type)};
  Results out = {{}, {bags.count * bags.width, bags.rows, bags.rows * bags.width, bags.size}};
  for (int i = 0; i < 4; ++i)
    out.arrays[i] = {arena.Allocate(out.sizes[i] * SizeOf(types[i])), types[i]};
  PoolJob lookup = {bags, table, out.arrays[0]};
  TableGradientJob::Slices slices = {out.arrays[1], out.arrays[2]};
  WeightGradientJob by_weights = {bags, table, upstream, out.arrays[3]};
  if (on_gpu) {
    arena.Upload(lookup.bags.ids.data, lookup.bags.splits.data, lookup.bags.weights.data,
                 lookup.table.data, lookup.pooled.data, slices.rows.data, slices.values.data,
                 by_weights.table.data, by_weights.upstream.data, by_weights.gradient.data);
    by_weights.bags = lookup.bags;
  }
  const auto run = [&](const auto& job) { on_gpu ? job.Run(arena.device()) : job.Run(pool); };
  const auto allocate = [&](int64_t count) {
    out.sizes[1] = count;
    out.sizes[2] = count * bags.width;
    return slices;
  };
  if (bags.width > 0) run(lookup);
  run(TableGradientJob{lookup.bags, by_weights.upstream, allocate});
  run(by_weights);
  arena.Download();
  return out;
}

// A length of zero asks for ragged bags.
void CheckBags(Type type, int64_t width, int64_t size, int64_t length, Combiner combiner) {
  Arena arena;
  Bags bags = MakeBags(arena, type, width, size, combiner);
  length == 0 ? MakeRagged(arena, bags) : void(bags.count = size / length);
  const Array table = arena.Random(bags.rows * width, type, -1, 1);
  const Array upstream = arena.Random(bags.count * width, type, -1, 1);
  const Results theirs = Run(arena, bags, table, upstream, false);
  const Results ours = Run(arena, bags, table, upstream, true);
  Expect("the number of slices", ours.sizes[1] == theirs.sizes[1]);
  for (int i = 0; i < 4; ++i) {
    Compare("bags " + std::to_string(i), ours.arrays[i], theirs.arrays[i], theirs.sizes[i],
            theirs.arrays[i].type);
  }
}

// The GPU cannot refuse them. It must stay in bounds, and leave none of the NaN that new memory
// holds.
void CheckBadSplits(int seed) {
  Arena arena;
  arena.random.seed(seed);
  Bags bags = MakeBags(arena, Type::kFloat32, 4, 3000, Combiner::kSqrtN);
  bags.count = 6;
  bags.splits = arena.Random(bags.count + 1, Type::kInt64, -500, 3500);
  const Array table = arena.Random(bags.rows * bags.width, Type::kFloat32, -1, 1);
  const Results found = Run(arena, bags, table, table, true);
  for (const int i : {0, 2, 3}) {
    const float* values = found.arrays[i].As<float>();
    Expect("bad splits",
           std::none_of(values, values + found.sizes[i], [](float x) { return x != x; }));
  }
}

}  // namespace

void CheckLookups(bool real_sizes) {
  for (const Type type : kFloats) {
    CheckBags(type, 19, 400, 20, Combiner::kMean);
    CheckBags(type, 72, 400, 0, Combiner::kSum);
    CheckBags(type, 4, 6000, 3000, Combiner::kMean);
    CheckBags(type, 3, 6000, 0, Combiner::kSqrtN);
  }
  CheckBags(Type::kFloat32, 0, 400, 100, Combiner::kSum);
  for (int seed = 0; seed < 8; ++seed) CheckBadSplits(seed);
  if (!real_sizes) return;
  for (const Type type : {Type::kFloat32, Type::kBFloat16, Type::kFloat16}) {
    CheckBags(type, 64, 40'960, 20, Combiner::kSum);
    CheckBags(type, 128, 1'100'000, 0, Combiner::kMean);
  }
}

}  // namespace tf_ops
