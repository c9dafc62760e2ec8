// Cuts the work on a list of variables into tasks that never share an element.
#pragma once

#include <vector>

#include "tf_ops/kernels/core/state.h"
#include "tf_ops/kernels/cpu/pool.h"
#include "tf_ops/kernels/cpu/sorted_slices.h"

namespace tf_ops::cpu {

struct Task {
  enum Kind : int8_t {
    kElements,    // Elements [begin, end), with a dense gradient or none.
    kAllRows,     // Rows [begin, end), whether the gradient names them or not.
    kNamedRows,   // Those of the rows [begin, end) that the gradient names.
    kTurn,        // Those of them that it does not name.
    kOwnedSlices  // The slices whose rows hash to `begin` of `end` owners, in their given order.
  };
  Kind kind;
  int target;
  int64_t begin, end;
  int64_t elements;  // About how many it reads.
};

// Except for kOwnedSlices, the cuts do not depend on the number of threads. Sums over tasks
// therefore have the same bits with any pool.
class Plan {
 public:
  // Makes every allocation that the update needs, and sorts the sparse gradients. With
  // `whole_rows`, tasks also never share a row. `turns` is empty, or has one for each target.
  Plan(const std::vector<Target>& targets, Repeats repeats, AbsentRows absent_rows,
       const Pool& pool, bool whole_rows = false, const std::vector<Turn>& turns = {});

  // In order of their targets.
  const std::vector<Task>& tasks() const { return tasks_; }
  const SortedSlices* sorted(const Task& task) const {
    return sorted_.empty() ? nullptr : &sorted_[task.target];
  }

  // Calls body(i) for each of the tasks [begin, end).
  void Run(int64_t begin, int64_t end, const std::function<void(int64_t)>& body) const;

 private:
  void SortSlices(const std::vector<Target>& targets);
  // Cuts the things [first, last) of `unit` elements each, after multiples of `multiple`.
  void CutRange(Task::Kind kind, int target, int64_t first, int64_t last, int64_t unit,
                int64_t multiple);
  void CutNamedRows(int target, const Gradient& grad);

  const Pool& pool_;
  std::vector<SortedSlices> sorted_;
  std::vector<Task> tasks_;
};

}  // namespace tf_ops::cpu
