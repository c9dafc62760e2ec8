// The map's clock, and the way of a new row to one that trains.
#include "tf_ops/kernels/cpu/radix_sort.h"
#include "tf_ops/kernels/id_map/map.h"

namespace tf_ops::id_map {
namespace {

// Counts halve once the map has admitted so many times its capacity. Two to four gave the best
// models in `python -m tf_ops quality`. A tiny map gets there in a few steps, which is too soon.
constexpr int64_t kTurnovers = 3, kShortestEra = 16;

// To evict an id that was used often is a sign that old counts hold the rows, while the ids that
// are in use evict each other. So each such use ages the counts as much as so many admissions.
constexpr double kAdmissionsPerLostUse = 256;

void Tick(const Arrays& map) {
  Counters& counters = *map.counters;
  ++counters.step;
  if (counters.step - counters.era_step < kShortestEra) return;
  const int64_t admitted = counters.admitted - counters.era_admitted;
  if (admitted + kAdmissionsPerLostUse * counters.uses_lost < kTurnovers * map.capacity()) return;
  ++counters.era;
  counters.era_step = counters.step;
  counters.era_admitted = counters.admitted;
  counters.uses_lost = 0;
}

// Takes the rows that have become kHeld off the list.
void TidyNewcomers(const Arrays& map) {
  uint32_t* const begin = map.newcomers.data;
  const auto is_done = [&](uint32_t row) { return !map.Checked(row).is_newcomer(); };
  map.counters->newcomers = std::remove_if(begin, begin + map.counters->newcomers, is_done) - begin;
}

}  // namespace

Rows Newcomers(const Arrays& map, bool unwritten_only) {
  const uint32_t *const end = map.newcomers.data + map.counters->newcomers, *begin = end;
  for (; begin != map.newcomers.data; --begin) {
    const Record& record = map.Checked(begin[-1]);
    if (unwritten_only && record.state() != State::kNew) break;
  }
  Rows rows(begin, end);
  if (std::is_sorted(begin, end)) return rows;
  Rows other(rows.size());
  const int bits = 64 - __builtin_clzll(map.capacity());
  return cpu::RadixSort(rows.data(), other.data(), rows.size(), 0, bits) == rows.data() ? rows
                                                                                        : other;
}

Rows RowsWithIds(const Arrays& map) {
  Rows rows;
  for (int64_t row = 1; row < map.records.size; ++row)
    if (map.records[row].has_id()) rows.push_back(row);
  return rows;
}

void MarkWritten(const Arrays& map, Span<const int64_t> rows) {
  for (int64_t i = 0; i < rows.size; ++i) {
    Record& record = map.records[rows[i]];
    if (record.state() != State::kNew) continue;
    record.SetState(State::kWritten);
    record.UseIn(map.counters->step + 1);
  }
}

void BeginStep(const Arrays& map, const Policy& policy) {
  Counters& counters = *map.counters;
  if (policy.any_optimizer && counters.phase == kDifferentiated) {
    // No optimizer has reported the last step. So it was one that may do anything to the rows.
    counters.swept = counters.step;
    if (counters.evicted == 0) {  // Then no row has had another id, whose state it could inherit.
      for (int64_t i = 0; i < counters.newcomers; ++i) {
        Record& record = map.Checked(map.newcomers[i]);
        if (record.state() == State::kWritten) record.SetState(State::kHeld);
      }
      TidyNewcomers(map);
    }
  }
  counters.phase = kLookedUp;
}

void CountStep(const Arrays& map) {
  if (map.counters->phase != kLookedUp) return;
  Tick(map);
  map.counters->phase = kDifferentiated;
}

void EndStep(const Arrays& map, const Policy& policy, const Update& update) {
  constexpr int64_t kAhead = 32;
  Counters& counters = *map.counters;
  Rows stained;  // An earlier id's gradient has reached them, so they must be reset again.
  if (counters.phase != kDifferentiated) Tick(map);
  const int64_t step = counters.step;
  for (int64_t i = 0; i < update.changed.size; ++i) {
    Prefetch(&map.records[update.changed[std::min(i + kAhead, update.changed.size - 1)]]);
    Record& record = map.records[update.changed[i]];
    if (record.state() == State::kNew) stained.push_back(update.changed[i]);
    if (record.has_id() && record.step() < step) record.UseIn(step);
  }
  int64_t done = 0;
  for (int64_t i = 0; i < update.reset.size; ++i) {
    Prefetch(&map.records[update.reset[std::min(i + kAhead, update.reset.size - 1)]]);
    Record& record = map.records[update.reset[i]];
    if (!record.is_newcomer()) continue;
    ++done;
    record.SetState(State::kHeld);
    record.UseIn(step);
  }
  for (const uint32_t row : stained) map.records[row].SetState(State::kNew);
  if (done == counters.newcomers && stained.empty()) counters.newcomers = 0;
  TidyNewcomers(map);
  counters.phase = kBetweenSteps;
  counters.updated = step;
  counters.stamp = update.stamp;
  counters.lag = std::max(counters.lag, update.lag);
  if (update.sweeps) counters.swept = step;
  EvictByAge(map, policy);
}

}  // namespace tf_ops::id_map
