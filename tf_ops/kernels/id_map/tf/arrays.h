// From an op's inputs to the arrays of a map.
#pragma once

#include "absl/status/statusor.h"
#include "tf_ops/kernels/framework/variables.h"
#include "tf_ops/kernels/id_map/layout.h"

namespace tf_ops::id_map {

constexpr int kArrays = 6;

Span<const int64_t> Values(const tensorflow::Tensor& tensor);

// Whether the input of that name is a vector of numbers in [0, count).
absl::Status CheckRows(const char* name, const tensorflow::Tensor& tensor, int64_t count);

absl::StatusOr<Span<Record>> ViewRecords(const tensorflow::Tensor& records);

// It checks the shapes. tensor(i) is the i-th array.
absl::StatusOr<Arrays> View(const std::function<const tensorflow::Tensor&(int)>& tensor);

// What a restore has taken back, in this process. The map's own variables cannot know that.
struct Rewinds {
  int64_t after = 0, until = 0;       // These steps may have happened twice.
  bool has_undone_evictions = false;  // Since the last update.
};

// A map's variables under their locks.
//
// A checkpoint or an assignment can put anything into them, and gives them a new buffer. So the
// whole map is checked whenever a buffer has changed, and only its counters otherwise.
class LockedMap {
 public:
  explicit LockedMap(tensorflow::OpKernelContext* context);

  ~LockedMap();

  // Throws Spoiled.
  absl::StatusOr<Arrays> Open(LockedVariables::Mode mode, Device& device);

  // Once it is open. Only a writer may change them.
  Rewinds& rewinds() const;

 private:
  struct Known;
  static Known& KnownOf(tensorflow::Var* counters);

  LockedVariables variables_;
  Known* known_ = nullptr;
  const Counters* written_ = nullptr;
};

}  // namespace tf_ops::id_map
