// The arrays of a map from ids to rows. Zeros are an empty map.
//
// Users store these arrays, so their layout and Hash keep their meaning in later releases.
// python/nn/id_map/layout.py reads them too.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

namespace tf_ops::id_map {

constexpr int64_t kLargestCapacity = 2'000'000'000;  // A row fits into 31 bits.
constexpr int64_t kLastStep = (int64_t{1} << 40) - 2;
constexpr int64_t kPaddingRow = -1;

// Thrown for arrays that contradict each other.
struct Spoiled {
  std::string what;
};

inline void Prefetch(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");  // Or GCC would drop a function that only prefetches, as one without effect.
}

// The loops note their exceptions as bits, and then call this. A branch for each would be
// mispredicted, and on some processors a store to the end of a list holds up the loads after it.
template <typename Visit>
void ForEachBit(uint64_t bits, Visit visit) {
  for (; bits != 0; bits &= bits - 1) visit(__builtin_ctzll(bits));
}

// The finalizer of SplitMix64. Every bit of an id affects every bit of the result.
inline uint64_t Hash(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
  x = (x ^ x >> 27) * 0x94d049bb133111ebu;
  return x ^ x >> 31;
}

// A row goes through these in order, and from the last back to kFreed.
enum class State : uint64_t {
  kUnused,
  kFreed,
  kNew,      // It has an id, but not yet that id's first vector. Lookups give row 0 in its place.
  kWritten,  // It has the vector, but the optimizer's state of an earlier id.
  kHeld,
};

// What the map knows of one row.
struct Record {
  static constexpr int kEraBits = 9, kCountBits = 12;
  static constexpr int kEraShift = 40, kCountShift = kEraShift + kEraBits;
  static constexpr int kStateShift = kCountShift + kCountBits;
  static constexpr uint64_t kLargestCount = (1 << kCountBits) - 1, kEraMask = (1 << kEraBits) - 1;
  static constexpr uint64_t kStepMask = (uint64_t{1} << kEraShift) - 1;

  int64_t id;    // Of a freed row, the next freed row, or 0.
  uint64_t use;  // From the highest bits: its state, a count, that count's era, and a step.

  static uint64_t Use(State state, uint64_t count, int64_t era, int64_t step) {
    return uint64_t(state) << kStateShift | std::min(count, kLargestCount) << kCountShift |
           (era & kEraMask) << kEraShift | step;
  }

  State state() const { return State(use >> kStateShift); }
  bool has_id() const { return state() >= State::kNew; }
  bool is_readable() const { return state() >= State::kWritten; }
  bool is_newcomer() const { return state() == State::kNew || state() == State::kWritten; }

  // The last that used or changed the row.
  int64_t step() const { return use & kStepMask; }

  // How often the id was seen. Each era halves that.
  uint64_t CountIn(int64_t era) const {
    const uint64_t age = (era - (use >> kEraShift)) & kEraMask;
    return (use >> kCountShift & kLargestCount) >> std::min<uint64_t>(age, kCountBits);
  }

  void SetState(State state) { use = use << 3 >> 3 | uint64_t(state) << kStateShift; }
  void UseIn(int64_t later) { use = (use & ~kStepMask) | std::max(step(), later); }
};

// One cache line of the index. An empty place has row 0.
struct Bucket {
  static constexpr int kPlaces = 8;
  uint32_t tags[kPlaces];
  uint32_t rows[kPlaces];
};

// One cache line of counts of ids that are not admitted yet. See sightings.h.
struct Sightings {
  static constexpr int kPlaces = 16;
  uint32_t entries[kPlaces];
};

struct Deletion {
  int64_t id, step;
};

// How far the current training step has come.
enum Phase : int64_t { kBetweenSteps, kLookedUp, kDifferentiated };

struct Counters {
  int64_t step;     // The training steps so far.
  int64_t phase;    // A Phase.
  int64_t updated;  // The last step that ended with an update.
  int64_t swept;    // The last step that may have changed rows outside its batch.
  int64_t lag;      // The most steps by which an update has come after its gradient.
  int64_t held;     // The rows that have an id.
  int64_t admitted, evicted, refused;
  int64_t forgotten;  // The step of the newest deletion that the log has dropped.
  int64_t newcomers;
  int64_t freed;                        // The row that was freed last, or 0.
  int64_t unused_hand;                  // Where the search for an unused row goes on,
  int64_t victim_hand;                  // that for rows to evict,
  int64_t age_hand;                     // and that for rows older than max_age.
  int64_t era, era_step, era_admitted;  // And `step` and `admitted` at its beginning.
  int64_t stamp;      // What the optimizer's own counter was after the last update.
  int64_t uses_lost;  // In this era, the evicted ids' uses beyond their first few.
  int64_t spare[4];
};

template <typename T>
struct Span {
  T* data = nullptr;
  int64_t size = 0;

  T& operator[](int64_t i) const { return data[i]; }
};

struct Arrays {
  Counters* counters;
  Span<Record> records;  // Row 0 serves all unknown ids, and its record stays zero.
  Span<Bucket> index;
  Span<Sightings> sightings;
  Span<uint32_t> newcomers;  // The rows that are kWritten, and then those that are kNew.
  Span<Deletion> deletions;  // A ring.

  int64_t capacity() const { return records.size - 1; }
  bool IsRow(int64_t row) const { return row >= 1 && row < records.size; }

  // For a row that was read from the arrays.
  Record& Checked(int64_t row) const {
    if (!IsRow(row)) throw Spoiled{"it names the row " + std::to_string(row)};
    return records[row];
  }
};

}  // namespace tf_ops::id_map
