// Which candidates each query leaves out, in the forms that the loops take.
#pragma once

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <vector>

#include "tf_ops/kernels/cross_entropy/products/job.h"
#include "tf_ops/kernels/cross_entropy/products/simd.h"

namespace tf_ops::cpu {

// A query's first key is compared with every candidate's, as many may be equal to it. Its other
// keys, such as the items that a user has seen, become a list of pairs.
template <typename T>
class Exclusions {
 public:
  static constexpr Key<T> kNoQuery = -1, kNoCandidate = -2;  // They equal no other key.

  struct Pair {
    int64_t column, row;
    bool operator<(Pair other) const {
      return std::tie(column, row) < std::tie(other.column, other.row);
    }
  };

  explicit Exclusions(const ProductJob& job) : job_(job), columns_(job.columns) {
    if (job.candidate_keys == nullptr) {
      std::iota(columns_.begin(), columns_.end(), 0);
      return;
    }
    for (int64_t i = 0; i < job.rows * job.keys_per_query; ++i)
      numbers_.emplace(job.query_keys[i], numbers_.size());
    for (int64_t j = 0; j < job.columns; ++j) {
      const auto found = numbers_.find(job.candidate_keys[j]);
      columns_[j] = found == numbers_.end() ? kNoCandidate : found->second;
      if (found != numbers_.end() && job.keys_per_query > 1) by_key_.emplace_back(columns_[j], j);
    }
    std::sort(by_key_.begin(), by_key_.end());
  }

  const Key<T>* of_columns() const { return columns_.data(); }

  Key<T> OfQuery(int64_t row, int64_t k = 0) const {
    if (k >= job_.keys_per_query) return kNoQuery;
    const int64_t key = job_.query_keys[row * job_.keys_per_query + k];
    if (job_.candidate_keys) return numbers_.at(key);
    return key >= 0 && key < job_.columns ? key : kNoQuery;
  }

  // For the other keys of so many queries from `first` on, whose rows count from there. In order.
  std::vector<Pair> Pairs(int64_t first, int64_t count) const {
    std::vector<Pair> pairs;
    std::vector<Key<T>> keys;
    for (int64_t row = 0; row < count && job_.keys_per_query > 1; ++row) {
      keys.clear();
      for (int64_t k = 1; k < job_.keys_per_query; ++k) keys.push_back(OfQuery(first + row, k));
      std::sort(keys.begin(), keys.end());
      keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
      for (const Key<T> key : keys) {
        if (key == kNoQuery || key == OfQuery(first + row)) continue;
        if (!job_.candidate_keys) pairs.push_back({key, row});
        auto each = std::lower_bound(by_key_.begin(), by_key_.end(), std::pair(key, int64_t{0}));
        for (; each != by_key_.end() && each->first == key; ++each)
          pairs.push_back({each->second, row});
      }
    }
    std::sort(pairs.begin(), pairs.end());
    return pairs;
  }

 private:
  const ProductJob& job_;
  std::unordered_map<int64_t, Key<T>> numbers_;  // The queries' keys, numbered so they fit a lane.
  std::vector<Key<T>> columns_;
  std::vector<std::pair<Key<T>, int64_t>> by_key_;  // The columns that some query has the key of.
};

}  // namespace tf_ops::cpu
