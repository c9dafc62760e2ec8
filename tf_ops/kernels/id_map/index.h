// Finds the row of an id. An id has two buckets, and is in the first unless that was full.
#pragma once

#include "tf_ops/kernels/id_map/layout.h"

namespace tf_ops::id_map {

class Index {
 public:
  struct Place {
    Bucket* bucket = nullptr;  // Null if there is no such place.
    int i = 0;

    uint32_t row() const { return bucket ? bucket->rows[i] : 0; }
  };

  explicit Index(const Arrays& map) : map_(map) {}

  Bucket& First(uint64_t hash) const { return map_.index[(hash >> 32) * map_.index.size >> 32]; }
  Bucket& Second(uint64_t hash) const { return map_.index[uint32_t(hash) * map_.index.size >> 32]; }
  static uint32_t Tag(uint64_t hash) { return hash ^ hash >> 32; }

  void Expect(uint64_t hash) const {
    Prefetch(&First(hash));
    Prefetch(&Second(hash));
  }

  // Without a branch. It is 0 only if the bucket lacks the id, and nearly always the id's row else.
  static uint32_t Guess(const Bucket& bucket, uint64_t hash) {
    const Four tag = Four{} + Tag(hash);
    Four rows = (Four(Load(bucket.tags) == tag) & Load(bucket.rows)) |
                (Four(Load(bucket.tags + 4) == tag) & Load(bucket.rows + 4));
    rows |= Four{rows[2], rows[3], rows[0], rows[1]};
    return rows[0] | rows[1];
  }

  Place Find(int64_t id, uint64_t hash) const {
    return (Guess(First(hash), hash) | Guess(Second(hash), hash)) == 0 ? Place{} : Search(id, hash);
  }

  // An empty place for an id. To make one, another id may move to its other bucket. That fails
  // only if 17 buckets are full, which does not happen by chance in an index that is half empty.
  Place MakeRoom(uint64_t hash) const {
    for (Bucket* bucket : {&First(hash), &Second(hash)}) {
      const Place place = PlaceOf(0, *bucket);
      if (place.bucket) return place;
    }
    for (Bucket* bucket : {&First(hash), &Second(hash)}) {
      for (int i = 0; i < Bucket::kPlaces; ++i) {
        const uint64_t other = Hash(map_.Checked(bucket->rows[i]).id);
        const Place room = PlaceOf(0, &First(other) == bucket ? Second(other) : First(other));
        if (!room.bucket) continue;
        Put(room, other, bucket->rows[i]);
        Put({bucket, i}, 0, 0);
        return {bucket, i};
      }
    }
    return {};
  }

  static void Put(Place place, uint64_t hash, uint32_t row) {
    place.bucket->tags[place.i] = Tag(hash);
    place.bucket->rows[place.i] = row;
  }

  void Erase(uint32_t row) const {
    const uint64_t hash = Hash(map_.records[row].id);
    Place place = PlaceOf(row, First(hash));
    if (!place.bucket) place = PlaceOf(row, Second(hash));
    if (!place.bucket) throw Spoiled{"its index lacks the row " + std::to_string(row)};
    Put(place, 0, 0);
  }

 private:
  using Four = uint32_t __attribute__((vector_size(16)));

  static Four Load(const uint32_t* from) { return Four{from[0], from[1], from[2], from[3]}; }

  Place Search(int64_t id, uint64_t hash) const {
    for (Bucket* bucket : {&First(hash), &Second(hash)}) {
      for (int i = 0; i < Bucket::kPlaces; ++i) {
        const bool may_be = bucket->tags[i] == Tag(hash) && bucket->rows[i] != 0;
        if (may_be && map_.Checked(bucket->rows[i]).id == id) return {bucket, i};
      }
    }
    return {};
  }

  // The first. A loop that ended there would be mispredicted each time.
  static Place PlaceOf(uint32_t row, Bucket& bucket) {
    Four bits = (Four(Load(bucket.rows) == row) & Four{1, 2, 4, 8}) |
                (Four(Load(bucket.rows + 4) == row) & Four{16, 32, 64, 128});
    bits |= Four{bits[2], bits[3], bits[0], bits[1]};
    const uint32_t places = bits[0] | bits[1];
    return places ? Place{&bucket, __builtin_ctz(places)} : Place{};
  }

  const Arrays map_;
};

}  // namespace tf_ops::id_map
