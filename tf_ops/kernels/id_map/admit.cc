// One thread counts and admits, in the order of the ids. So the rows do not depend on the threads.
#include <memory>

#include "tf_ops/kernels/id_map/eviction.h"
#include "tf_ops/kernels/id_map/sightings.h"

namespace tf_ops::id_map {
namespace {

constexpr int64_t kAhead = 16;

inline uint64_t SeenAgain(Record record, int64_t era, int64_t step) {
  return Record::Use(record.state(), record.CountIn(era) + 1, era, step);
}

// Counts the ids that are in their rows, and writes the others to `missing`. Returns their number.
int64_t CountFound(const Arrays map, const Policy& policy, Span<const int64_t> ids,
                   const int64_t* rows, int64_t* missing) {
  const int64_t era = map.counters->era, step = map.counters->step + 1;
  const bool has_padding = policy.padding_id.has_value();
  const int64_t padding = policy.padding_id.value_or(0);
  const auto record_of = [&](int64_t i) {
    return &map.records[std::min<uint64_t>(rows[i], map.capacity())];
  };
  int64_t size = 0;
  for (int64_t start = 0; start < ids.size; start += 64) {
    uint64_t misses = 0;
    for (int64_t i = start, end = std::min(start + 64, ids.size); i < end; ++i) {
      Prefetch(record_of(std::min(i + 2 * kAhead, ids.size - 1)));
      const Record record = *record_of(i);
      const bool counts = !(has_padding & (ids[i] == padding));
      const bool is_found = (record.id == ids[i]) & record.has_id();
      const uint64_t change = SeenAgain(record, era, step) ^ record.use;
      record_of(i)->use = record.use ^ (change & -uint64_t(is_found & counts));
      misses |= uint64_t(!is_found & counts) << (i - start);
    }
    ForEachBit(misses, [&](int i) { missing[size++] = ids[start + i]; });
  }
  return size;
}

// Even a map whose counts are right evicts ids that came so many more times after their admission.
constexpr int64_t kUsesByChance = 2;

class Admission {
 public:
  Admission(const Arrays& map, const Policy& policy) : map_(map), policy_(policy) {}

  void Expect(int64_t id) const {
    index_.Expect(Hash(id));
    if (policy_.min_count > 1) Prefetch(&LineOf(map_, SightingHash(id)));
  }

  // `left` is the number of ids still to come, with this one.
  void See(int64_t id, int64_t left) {
    const uint64_t hash = Hash(id);
    const int64_t era = counters_.era, step = counters_.step + 1;
    if (const uint32_t row = index_.Find(id, hash).row()) {
      map_.records[row].use = SeenAgain(map_.records[row], era, step);
      return;
    }
    Sightings* const line = policy_.min_count > 1 ? &LineOf(map_, SightingHash(id)) : nullptr;
    const uint32_t count = line ? Sight(*line, SightingHash(id)) : 1;
    if (count < policy_.min_count) return;
    const Index::Place place = index_.MakeRoom(hash);
    const uint32_t row = place.bucket ? TakeRow(left) : 0;
    if (row == 0) return void(++counters_.refused);
    if (counters_.newcomers >= map_.capacity()) throw Spoiled{"it lists too many new rows"};
    if (line) ForgetLast(*line);
    map_.records[row] = {id, Record::Use(State::kNew, count, era, step)};
    Index::Put(place, hash, row);
    map_.newcomers[counters_.newcomers++] = row;
    ++counters_.held;
  }

 private:
  // 0 if there is none.
  uint32_t TakeRow(int64_t wanted) {
    if (const int64_t row = counters_.freed) {
      if (map_.Checked(row).state() != State::kFreed) throw Spoiled{"a free row is in use"};
      counters_.freed = map_.records[row].id;
      return row;
    }
    if (counters_.held < map_.capacity()) return TakeUnusedRow();
    const uint32_t row = policy_.evict == Evict::kNever ? 0 : victims_.Next(wanted);
    if (row == 0) return 0;
    const int64_t count = map_.records[row].CountIn(counters_.era);
    counters_.uses_lost += std::max<int64_t>(count - policy_.min_count - kUsesByChance, 0);
    Delete(map_, row, counters_.step + 1);
    return row;
  }

  // It takes one row of each shard in turn.
  uint32_t TakeUnusedRow() {
    const int64_t shards = std::min(policy_.shards, map_.records.size);
    const int64_t shard_size = map_.records.size / shards, longer = map_.records.size % shards;
    int64_t& hand = counters_.unused_hand;
    for (int64_t tries = 0; tries < map_.records.size; ++tries) {
      hand = hand < map_.capacity() ? hand + 1 : 0;
      const uint32_t shard = uint32_t(hand) % uint32_t(shards);
      const int64_t start = shard * shard_size + std::min<int64_t>(shard, longer);
      const int64_t row = start + uint32_t(hand) / uint32_t(shards);
      if (row != 0 && map_.records[row].state() == State::kUnused) return row;
    }
    throw Spoiled{"it counts a free row that it does not have"};
  }

  const Arrays map_;
  const Policy policy_;
  Counters& counters_ = *map_.counters;
  const Index index_{map_};
  Victims victims_{map_, policy_};
};

}  // namespace

void Admit(const Arrays& map, const Policy& policy, Span<const int64_t> ids, const int64_t* rows,
           const cpu::Pool& pool) {
  const std::unique_ptr<int64_t[]> missing(new int64_t[ids.size]);
  const std::unique_ptr<int64_t[]> found(rows ? nullptr : new int64_t[ids.size]);
  if (!rows) Find(map, ids, policy.padding_id, found.get(), pool);
  BeginStep(map, policy);
  const int64_t size = CountFound(map, policy, ids, rows ? rows : found.get(), missing.get());
  Admission admission(map, policy);
  const int64_t listed = map.counters->newcomers;
  for (int64_t i = 0; i < size; ++i) {
    admission.Expect(missing[std::min(i + kAhead, size - 1)]);
    admission.See(missing[i], size - i);
  }
  map.counters->admitted += map.counters->newcomers - listed;
}

}  // namespace tf_ops::id_map
