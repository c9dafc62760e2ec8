// What the ops do to a map. The ops' definitions in tf/ops.cc say more of each.
//
// All throw Spoiled where the arrays contradict each other. They never read out of bounds, provided
// that CheckCounters has passed.
#pragma once

#include <optional>
#include <vector>

#include "tf_ops/kernels/cpu/pool.h"
#include "tf_ops/kernels/id_map/layout.h"

namespace tf_ops::id_map {

enum class Evict { kNever, kLeastFrequent, kLeastRecent };

struct Policy {
  std::optional<int64_t> padding_id;
  int64_t min_count = 1;
  Evict evict = Evict::kNever;
  int64_t max_age = 0;  // 0 for none.
  int64_t grace = 0;    // For so many steps after its update, a row is not evicted.
  int64_t shards = 1;   // Of the table. They get new ids in turns.
  bool any_optimizer = false;
};

// What an optimizer did in a step.
struct Update {
  Span<const int64_t> reset, changed;  // Rows.
  bool sweeps = false;
  int64_t lag = 0, stamp = 0;
};

using Rows = std::vector<uint32_t>;

// find.cc
void Find(const Arrays& map, Span<const int64_t> ids, std::optional<int64_t> padding_id,
          int64_t* rows, const cpu::Pool& pool);

// admit.cc. `rows` are what Find gave for the ids, or null.
void Admit(const Arrays& map, const Policy& policy, Span<const int64_t> ids, const int64_t* rows,
           const cpu::Pool& pool);

// steps.cc
Rows Newcomers(const Arrays& map, bool unwritten_only);
Rows RowsWithIds(const Arrays& map);
void MarkWritten(const Arrays& map, Span<const int64_t> rows);
void BeginStep(const Arrays& map, const Policy& policy);
void CountStep(const Arrays& map);
void EndStep(const Arrays& map, const Policy& policy, const Update& update);

// eviction.cc
void EvictByAge(const Arrays& map, const Policy& policy);
void EvictNow(const Arrays& map, const Policy& policy, int64_t keep);

// check.cc
void CheckCounters(const Arrays& map);
void Check(const Arrays& map);
void BuildIndex(const Arrays& map);  // From the records, into zeros.

}  // namespace tf_ops::id_map
