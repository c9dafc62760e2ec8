// Chooses the rows to evict, and takes their ids out of the map.
#pragma once

#include "tf_ops/kernels/id_map/index.h"
#include "tf_ops/kernels/id_map/map.h"

namespace tf_ops::id_map {

// Takes a row's id out of the index, and logs that. The row's record is the caller's.
inline void Delete(const Arrays& map, uint32_t row, int64_t step) {
  Counters& counters = *map.counters;
  Index(map).Erase(row);
  Deletion& entry = map.deletions[counters.evicted++ % map.deletions.size];
  counters.forgotten = std::max(counters.forgotten, entry.step);
  entry = {map.records[row].id, step};
  --counters.held;
}

// Orders the rows for eviction, the lowest key first.
class Ranking {
 public:
  static constexpr int kTieBits = 12;
  static constexpr uint64_t kSpared = UINT64_MAX;

  Ranking(const Arrays& map, const Policy& policy)
      : records_(map.records.data),
        era_(map.counters->era),
        newest_(map.counters->updated - policy.grace),
        count_mask_(policy.evict == Evict::kLeastRecent ? 0 : Record::kLargestCount) {}

  // A row whose gradient may still be on its way is spared: it would reach the row's next id.
  uint64_t Key(uint32_t row) const {
    const Record record = records_[row];
    const uint64_t use = (record.CountIn(era_) & count_mask_) << Record::kEraShift | record.step();
    const bool is_spared = (record.state() != State::kHeld) | (record.step() > newest_);
    return use << kTieBits | (row & ((1 << kTieBits) - 1)) | is_spared * kSpared;
  }

 private:
  const Record* const records_;
  const int64_t era_, newest_;
  const uint64_t count_mask_;
};

// The rows to evict, one at a time, at a cost that does not grow with the capacity.
//
// It ranks a sample of about 4,096 rows, so a map of that size is ranked exactly. If the sample's
// lowest fifth is not enough, further rows follow that rank as low.
class Victims {
 public:
  Victims(const Arrays& map, const Policy& policy);

  // 0 if every row is spared. `wanted` is how many more the caller may ask for.
  uint32_t Next(int64_t wanted);

 private:
  bool Refill(int64_t wanted);
  void Sample(int64_t wanted);

  // The first and the end of a few neighbouring rows, far from the last few.
  std::pair<int64_t, int64_t> NextChunk();

  const Arrays map_;
  const Ranking ranking_;
  const int64_t chunks_, stride_;
  int64_t chunks_left_ = 0;  // Until all have been compared with the threshold.
  uint64_t threshold_ = 0;
  Rows queue_;
  size_t next_ = 0;
  bool is_exhausted_ = false;
};

}  // namespace tf_ops::id_map
