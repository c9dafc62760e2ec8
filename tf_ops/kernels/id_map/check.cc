// Whether the arrays are a map.
#include <array>
#include <cstring>

#include "tf_ops/kernels/id_map/index.h"
#include "tf_ops/kernels/id_map/map.h"

namespace tf_ops::id_map {
namespace {

void Require(bool holds, const char* otherwise) {
  if (!holds) throw Spoiled{otherwise};
}

// Calls visit(row, id, hash) for each row that has an id.
template <typename Visit>
void ForEachId(const Arrays& map, Visit visit) {
  constexpr int64_t kAhead = 16;
  for (int64_t row = 1; row < map.records.size; ++row) {
    const Record &record = map.records[row],
                 &later = map.records[std::min(row + kAhead, map.capacity())];
    Prefetch(&Index(map).First(Hash(later.id)));
    if (record.has_id()) visit(row, record.id, Hash(record.id));
  }
}

void CheckIndex(const Arrays& map) {
  int64_t entries = 0;
  for (int64_t i = 0; i < map.index.size; ++i)
    for (const uint32_t row : map.index[i].rows) entries += row != 0;
  Require(entries == map.counters->held, "its index and its counters disagree");
  ForEachId(map, [&](int64_t row, int64_t id, uint64_t hash) {
    Require(Index(map).Find(id, hash).row() == row, "its index does not lead an id to its row");
  });
}

void CheckLists(const Arrays& map, int64_t freed, int64_t newcomers) {
  int64_t row = map.counters->freed;
  for (; freed > 0 && map.Checked(row).state() == State::kFreed; --freed) row = map.records[row].id;
  Require(freed == 0 && row == 0, "its list of free rows is broken");
  const Rows rows = Newcomers(map, false);
  const auto is_newcomer = [&](uint32_t each) { return map.records[each].is_newcomer(); };
  Require(map.counters->newcomers == newcomers &&
              std::all_of(rows.begin(), rows.end(), is_newcomer) &&
              std::adjacent_find(rows.begin(), rows.end()) == rows.end(),
          "its list of new rows is broken");
}

}  // namespace

void CheckCounters(const Arrays& map) {
  const Counters& counters = *map.counters;
  std::array<uint64_t, sizeof(Counters) / 8> all;
  std::memcpy(all.data(), &counters, sizeof(Counters));
  Require(*std::max_element(all.begin(), all.end()) >> 62 == 0 && counters.step < kLastStep &&
              counters.phase <= kDifferentiated && counters.updated <= counters.step &&
              counters.swept <= counters.step && counters.held <= map.capacity() &&
              counters.held == counters.admitted - counters.evicted &&
              counters.newcomers <= counters.held,
          "its counters are out of range");
}

void Check(const Arrays& map) {
  CheckCounters(map);
  const Counters& counters = *map.counters;
  Require(map.records[0].id == 0 && map.records[0].use == 0, "row 0 has an id");
  std::array<int64_t, 8> states = {};
  int64_t last_step = 0;
  for (int64_t row = 1; row < map.records.size; ++row) {
    ++states[int(map.records[row].state())];
    last_step = std::max(last_step, map.records[row].step());
  }
  const auto count = [&](State state) { return states[int(state)]; };
  const int64_t newcomers = count(State::kNew) + count(State::kWritten);
  Require(newcomers + count(State::kHeld) == counters.held && last_step <= counters.step + 1 &&
              counters.held + count(State::kUnused) + count(State::kFreed) == map.capacity(),
          "its rows and its counters disagree");
  CheckIndex(map);
  CheckLists(map, count(State::kFreed), newcomers);
  for (int64_t i = 0; i < map.deletions.size; ++i) {
    const int64_t step = map.deletions[i].step;
    Require(i < counters.evicted ? step >= 1 && step <= counters.step + 1 : step == 0,
            "its log of deletions and its counters disagree");
  }
}

void BuildIndex(const Arrays& map) {
  const Index index(map);
  ForEachId(map, [&](int64_t row, int64_t id, uint64_t hash) {
    Require(!index.Find(id, hash).bucket, "two rows have the same id");
    const Index::Place place = index.MakeRoom(hash);
    Require(place.bucket, "more than 16 of its ids were chosen to have like hashes");
    Index::Put(place, hash, row);
  });
}

}  // namespace tf_ops::id_map
