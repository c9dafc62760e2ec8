#include "tf_ops/kernels/id_map/eviction.h"

#include <numeric>

namespace tf_ops::id_map {
namespace {

constexpr int64_t kChunk = 64, kSample = 4096, kShare = 5, kQueue = kSample / kShare, kAhead = 16;

using Ranked = std::vector<std::pair<uint64_t, uint32_t>>;  // Keys, and their rows.

// Steps of this size visit every chunk once, and any run of them is spread evenly.
int64_t GoldenStride(int64_t chunks) {
  int64_t stride = chunks * 0.618;
  while (std::gcd(stride, chunks) != 1) ++stride;
  return stride % chunks;
}

void Free(const Arrays& map, uint32_t row, int64_t step) {
  Delete(map, row, step);
  map.records[row] = {map.counters->freed, Record::Use(State::kFreed, 0, 0, 0)};
  map.counters->freed = row;
}

// Among the rows from `begin` to `end`, logged for the given step.
void FreeOld(const Arrays& map, const Policy& policy, int64_t begin, int64_t end, int64_t step) {
  const Ranking ranking(map, policy);
  const int64_t oldest = map.counters->step - policy.max_age;
  for (int64_t row = begin; row < end; ++row) {
    const Record record = map.records[row];
    if (!((record.state() == State::kHeld) & (record.step() < oldest))) continue;
    if (ranking.Key(row) != Ranking::kSpared) Free(map, row, step);
  }
}

}  // namespace

Victims::Victims(const Arrays& map, const Policy& policy)
    : map_(map),
      ranking_(map, policy),
      chunks_((map.capacity() + kChunk - 1) / kChunk),
      stride_(GoldenStride(chunks_)) {}

uint32_t Victims::Next(int64_t wanted) {
  while (next_ < queue_.size() || Refill(wanted)) {
    if (next_ + kAhead < queue_.size())
      Prefetch(&Index(map_).First(Hash(map_.records[queue_[next_ + kAhead]].id)));
    const uint32_t row = queue_[next_++];
    if (ranking_.Key(row) != Ranking::kSpared) return row;  // It may have been used since.
  }
  return 0;
}

std::pair<int64_t, int64_t> Victims::NextChunk() {
  int64_t& hand = map_.counters->victim_hand;
  hand = (hand + stride_) % chunks_;
  const int64_t begin = 1 + hand * kChunk, ahead = 1 + (hand + 4 * stride_) % chunks_ * kChunk;
  for (int64_t row = ahead; row < std::min(ahead + kChunk + 1, map_.records.size); row += 4)
    Prefetch(&map_.records[row]);
  return {begin, std::min(begin + kChunk, map_.records.size)};
}

bool Victims::Refill(int64_t wanted) {
  next_ = 0;
  queue_.clear();
  int64_t patience = 2 * kSample / kChunk;  // Then the threshold is too low for these rows.
  for (; chunks_left_ > 0 && int64_t(queue_.size()) < std::min(wanted, kQueue); --chunks_left_) {
    if (--patience == 0) chunks_left_ = 1;
    const auto [begin, end] = NextChunk();
    uint64_t low = 0;
    for (int64_t row = end - 1; row >= begin; --row) low += low + (ranking_.Key(row) <= threshold_);
    ForEachBit(low, [&, first = begin](int i) { queue_.push_back(first + i); });
  }
  if (queue_.empty() && !is_exhausted_) Sample(wanted);
  is_exhausted_ = queue_.empty();
  return !is_exhausted_;
}

void Victims::Sample(int64_t wanted) {
  std::vector<uint64_t> keys(kSample + kChunk);
  Rows rows(keys.size());
  int64_t size = 0;
  for (chunks_left_ = chunks_; chunks_left_ > 0 && size < kSample; --chunks_left_) {
    for (auto [row, end] = NextChunk(); row < end; ++row) {
      rows[size] = row;
      keys[size] = ranking_.Key(row);
      size += keys[size] != Ranking::kSpared;
    }
  }
  if (size == 0) return;
  const bool is_whole = chunks_left_ == 0;
  const auto last = keys.begin() + std::min(wanted, is_whole ? size : size / kShare) - 1;
  std::nth_element(keys.begin(), last, keys.begin() + size);
  threshold_ = *last;
  const auto is_low = [&](uint32_t row) { return ranking_.Key(row) <= threshold_; };
  std::copy_if(rows.begin(), rows.begin() + size, std::back_inserter(queue_), is_low);
  const auto is_lower = [&](uint32_t a, uint32_t b) { return ranking_.Key(a) < ranking_.Key(b); };
  if (is_whole) std::stable_sort(queue_.begin(), queue_.end(), is_lower);
}

void EvictByAge(const Arrays& map, const Policy& policy) {
  if (policy.max_age == 0) return;
  // A round over all rows takes a quarter of max_age, unless it is cheap to do at once.
  const int64_t steps = std::max<int64_t>(1, policy.max_age / 4);
  const int64_t size = std::max<int64_t>(1 << 16, (map.capacity() + steps - 1) / steps);
  int64_t& hand = map.counters->age_hand;
  const int64_t begin = std::min(hand, map.capacity()),
                end = std::min(begin + size, map.capacity());
  FreeOld(map, policy, 1 + begin, 1 + end, map.counters->step);
  hand = end == map.capacity() ? 0 : end;
}

void EvictNow(const Arrays& map, const Policy& policy, int64_t keep) {
  const int64_t step = map.counters->step + 1;  // Someone may have read this step's changes.
  if (policy.max_age > 0) FreeOld(map, policy, 1, map.records.size, step);
  if (map.counters->held <= keep) return;
  const Ranking ranking(map, policy);
  Ranked ranked;
  for (int64_t row = 1; row < map.records.size; ++row)
    if (ranking.Key(row) != Ranking::kSpared) ranked.emplace_back(ranking.Key(row), row);
  if (ranked.empty()) return;
  const int64_t count = std::min<int64_t>(map.counters->held - keep, ranked.size());
  Ranked order = ranked;  // Where nth_element leaves the others depends on the library.
  std::nth_element(order.begin(), order.begin() + count - 1, order.end());
  for (const auto& each : ranked)
    if (each <= order[count - 1]) Free(map, each.second, step);
}

}  // namespace tf_ops::id_map
