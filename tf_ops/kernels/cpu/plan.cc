#include "tf_ops/kernels/cpu/plan.h"

#include <algorithm>

namespace tf_ops::cpu {
namespace {

constexpr int64_t kTaskElements = 32 << 10;

// However narrow a row is, reaching it costs a cache line.
int64_t RowCost(const Gradient& grad) { return std::max<int64_t>(grad.width, 16); }

}  // namespace

Plan::Plan(const std::vector<Target>& targets, Repeats repeats, AbsentRows absent_rows,
           const Pool& pool, bool whole_rows, const std::vector<Turn>& turns)
    : pool_(pool) {
  if (repeats == Repeats::kSum) SortSlices(targets);
  for (int i = 0; i < static_cast<int>(targets.size()); ++i) {
    const Gradient& grad = targets[i].grad;
    if (!grad.has_slices()) {
      const int64_t row = whole_rows ? std::max<int64_t>(grad.width, 1) : 1;
      CutRange(Task::kElements, i, 0, grad.size(), 1, row);
    } else if (repeats == Repeats::kInOrder) {
      // Every owner reads all the indices, which limits how many are useful.
      const int64_t elements = grad.count * RowCost(grad);
      const int owners = std::min(pool.ThreadsFor(elements), 32);
      for (int owner = 0; owner < owners; ++owner) {
        tasks_.push_back({Task::kOwnedSlices, i, owner, owners, elements / owners + 1});
      }
    } else if (absent_rows == AbsentRows::kSkip) {
      CutNamedRows(i, grad);
      if (!turns.empty()) CutRange(Task::kTurn, i, turns[i].begin, turns[i].end, grad.width, 1);
    } else {
      CutRange(Task::kAllRows, i, 0, grad.rows, grad.width, 1);
    }
  }
}

void Plan::SortSlices(const std::vector<Target>& targets) {
  std::vector<int> sparse;
  int64_t cost = 0;
  for (int i = 0; i < static_cast<int>(targets.size()); ++i) {
    if (!targets[i].grad.has_slices()) continue;
    sorted_.resize(targets.size());
    sorted_[i] = SortedSlices(targets[i].grad);
    sparse.push_back(i);
    cost += 16 * targets[i].grad.count;
  }
  pool_.Run(sparse.size(), pool_.ThreadsFor(cost),
            [&](int64_t i) { sorted_[sparse[i]].Sort(targets[sparse[i]].grad); });
}

void Plan::CutRange(Task::Kind kind, int target, int64_t first, int64_t last, int64_t unit,
                    int64_t multiple) {
  const int64_t step = std::max<int64_t>(1, kTaskElements / unit / multiple) * multiple;
  for (int64_t begin = first; begin < last; begin += step) {
    const int64_t end = std::min(last, begin + step);
    tasks_.push_back({kind, target, begin, end, (end - begin) * unit});
  }
}

void Plan::CutNamedRows(int target, const Gradient& grad) {
  const SortedSlices& sorted = sorted_[target];
  const int64_t step = std::max<int64_t>(1, kTaskElements / RowCost(grad));
  for (int64_t first = 0; first < grad.count;) {
    const int64_t end_row = sorted.row(std::min(grad.count, first + step) - 1) + 1;
    const int64_t next = sorted.LowerBound(end_row);
    tasks_.push_back(
        {Task::kNamedRows, target, sorted.row(first), end_row, (next - first) * RowCost(grad)});
    first = next;
  }
}

void Plan::Run(int64_t begin, int64_t end, const std::function<void(int64_t)>& body) const {
  int64_t elements = 0;
  for (int64_t i = begin; i < end; ++i) elements += tasks_[i].elements;
  pool_.Run(end - begin, pool_.ThreadsFor(elements), [&](int64_t i) { body(begin + i); });
}

}  // namespace tf_ops::cpu
