#include <atomic>

#include "tf_ops/kernels/id_map/index.h"
#include "tf_ops/kernels/id_map/map.h"

namespace tf_ops::id_map {
namespace {

constexpr int64_t kBlock = 64, kTask = 64 * kBlock;

// Finds the rows of a block of ids in four stages. Each asks memory for what the next one reads.
class Block {
 public:
  void Begin(const Arrays& map, const int64_t* ids, int64_t* rows, int count) {
    const Index index(map);
    ids_ = ids, rows_ = rows, count_ = count;
    for (int i = 0; i < count; ++i) Prefetch(&index.First(hashes_[i] = Hash(ids[i])));
  }

  void Guess(const Arrays map) {
    const Index index(map);
    int64_t* const rows = rows_;
    for (int i = 0, count = count_; i < count; ++i) {
      const int64_t guess = Index::Guess(index.First(hashes_[i]), hashes_[i]);
      Prefetch(&map.records[rows[i] = std::min(guess, map.capacity())]);
    }
  }

  void Confirm(const Arrays map, std::optional<int64_t> padding_id) {
    const int64_t *const ids = ids_, *const rows = rows_;
    uint64_t sure = 0, padding = 0;
    for (int i = count_ - 1; i >= 0; --i) {
      const Record record = map.records[rows[i]];
      sure += sure + ((record.id == ids[i]) & record.is_readable());
    }
    for (int i = 0; padding_id && i < count_; ++i) padding |= uint64_t(ids[i] == *padding_id) << i;
    ForEachBit(padding, [&](int i) { rows_[i] = kPaddingRow; });
    doubtful_ = count_ == 0 ? 0 : ~(sure | padding) & UINT64_MAX >> (64 - count_);
    ForEachBit(doubtful_, [&](int i) { Prefetch(&Index(map).Second(hashes_[i])); });
  }

  void Settle(const Arrays map) {
    const Index index(map);
    ForEachBit(doubtful_, [&](int i) {
      const uint32_t row = index.Find(ids_[i], hashes_[i]).row();
      rows_[i] = map.records[row].is_readable() ? row : 0;
    });
  }

 private:
  const int64_t* ids_ = nullptr;
  int64_t* rows_ = nullptr;
  int count_ = 0;
  uint64_t doubtful_ = 0, hashes_[kBlock];
};

// Four blocks are on their way, each in another stage.
void FindRun(const Arrays& map, const int64_t* ids, int64_t count,
             std::optional<int64_t> padding_id, int64_t* rows) {
  Block blocks[4];
  for (int64_t i = 0; i < (count + kBlock - 1) / kBlock + 3; ++i) {
    const int64_t start = std::min(i * kBlock, count);
    blocks[i % 4].Begin(map, ids + start, rows + start, std::min(kBlock, count - start));
    blocks[(i + 3) % 4].Guess(map);
    blocks[(i + 2) % 4].Confirm(map, padding_id);
    blocks[(i + 1) % 4].Settle(map);
  }
}

}  // namespace

void Find(const Arrays& map, Span<const int64_t> ids, std::optional<int64_t> padding_id,
          int64_t* rows, const cpu::Pool& pool) {
  std::atomic<bool> is_spoiled = false;  // No exception may leave a thread.
  pool.Run((ids.size + kTask - 1) / kTask, pool.ThreadsFor(8 * ids.size), [&](int64_t task) {
    const int64_t start = task * kTask;
    try {
      FindRun(map, &ids[start], std::min(kTask, ids.size - start), padding_id, rows + start);
    } catch (const Spoiled&) {
      is_spoiled = true;
    }
  });
  if (is_spoiled) throw Spoiled{"its index names a row beyond the capacity"};
}

}  // namespace tf_ops::id_map
