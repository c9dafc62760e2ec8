// Counts the ids that are not admitted yet, in bounded memory.
//
// An entry holds a tag of the id above its count. A line keeps its entries in the order of their
// last sighting, and a new one pushes the oldest out. So a rare id may lose its count, but gains
// another's only if 22 bits of their hashes agree within a line.
#pragma once

#include "tf_ops/kernels/id_map/layout.h"

namespace tf_ops::id_map {

constexpr int kSightingBits = 10;
constexpr int64_t kLargestMinCount = 1000;

// Ids whose hashes are alike in the index must not be alike here too.
inline uint64_t SightingHash(int64_t id) { return Hash(Hash(id)); }

// Their number is a power of two. So a map that grows keeps its counts by repeating its lines.
inline Sightings& LineOf(const Arrays& map, uint64_t hash) {
  return map.sightings[hash & (map.sightings.size - 1)];
}

// Counts one more sighting, and returns the total.
inline uint32_t Sight(Sightings& line, uint64_t hash) {
  constexpr uint32_t kCountMask = (1 << kSightingBits) - 1;
  const uint32_t tag = hash >> 32 & ~kCountMask;
  uint32_t* const entries = line.entries;
  int i = 0;
  while (i < Sightings::kPlaces - 1 && (entries[i] & ~kCountMask) != tag) ++i;
  const uint32_t before = (entries[i] & ~kCountMask) == tag ? entries[i] & kCountMask : 0;
  std::copy_backward(entries, entries + i, entries + i + 1);
  entries[0] = tag | std::min(before + 1, kCountMask);
  return entries[0] & kCountMask;
}

// Drops the count of the id that was sighted last.
inline void ForgetLast(Sightings& line) {
  std::copy(line.entries + 1, line.entries + Sightings::kPlaces, line.entries);
  line.entries[Sightings::kPlaces - 1] = 0;
}

}  // namespace tf_ops::id_map
