#include "tf_ops/kernels/id_map/tf/arrays.h"

#include <array>
#include <map>
#include <mutex>

#include "tf_ops/kernels/cpu/huge_pages.h"
#include "tf_ops/kernels/framework/errors.h"
#include "tf_ops/kernels/id_map/map.h"

namespace tf_ops::id_map {
namespace {

using tensorflow::Tensor;
using Buffers = std::array<const void*, kArrays>;

const std::vector<std::string> kNames = {"counters",  "records",   "index",
                                         "sightings", "newcomers", "deletions"};
const std::vector<tensorflow::DataType> kDtypes(kArrays, tensorflow::DT_INT64);

// A matrix whose rows are Ts.
template <typename T>
absl::Status ViewRows(const Tensor& tensor, int i, int64_t fewest, Span<T>* span) {
  constexpr int64_t kWidth = sizeof(T) / 8, kMost = kLargestCapacity + 1;
  const int64_t rows = tensor.dims() == 2 && tensor.dim_size(1) == kWidth ? tensor.dim_size(0) : -1;
  if (rows < fewest || rows > kMost) {
    return Invalid(kNames[i], " has shape ", tensor.shape().DebugString(), ", but must have ",
                   kWidth, " columns, and ", fewest, " to ", kMost, " rows.");
  }
  *span = {static_cast<T*>(tensor.data()), rows};
  return absl::OkStatus();
}

absl::Status CheckVector(const Tensor& tensor, int i, int64_t size) {
  if (tensor.shape() == tensorflow::TensorShape({size})) return absl::OkStatus();
  return Invalid(kNames[i], " has shape ", tensor.shape().DebugString(), ", but must have shape [",
                 size, "].");
}

}  // namespace

Span<const int64_t> Values(const Tensor& tensor) {
  return {static_cast<const int64_t*>(tensor.data()), tensor.NumElements()};
}

absl::Status CheckRows(const char* name, const Tensor& tensor, int64_t count) {
  if (tensor.dims() != 1)
    return Invalid(name, " must be a vector, but has shape ", tensor.shape().DebugString(), ".");
  const Span<const int64_t> rows = Values(tensor);
  for (int64_t i = 0; i < rows.size; ++i) {
    if (uint64_t(rows[i]) < uint64_t(count)) continue;
    return Invalid(name, "[", i, "] = ", rows[i], " is outside [0, ", count, ").");
  }
  return absl::OkStatus();
}

absl::StatusOr<Span<Record>> ViewRecords(const Tensor& records) {
  Span<Record> span;
  TF_RETURN_IF_ERROR(ViewRows(records, 1, 2, &span));
  return span;
}

absl::StatusOr<Arrays> View(const std::function<const Tensor&(int)>& tensor) {
  Arrays map;
  TF_RETURN_IF_ERROR(CheckVector(tensor(0), 0, sizeof(Counters) / 8));
  map.counters = static_cast<Counters*>(tensor(0).data());
  TF_RETURN_IF_ERROR(ViewRows(tensor(1), 1, 2, &map.records));
  TF_RETURN_IF_ERROR(ViewRows(tensor(2), 2, 1, &map.index));
  TF_RETURN_IF_ERROR(ViewRows(tensor(3), 3, 1, &map.sightings));
  if (map.sightings.size & (map.sightings.size - 1))
    return Invalid("sightings has ", map.sightings.size, " rows, which is no power of two.");
  TF_RETURN_IF_ERROR(CheckVector(tensor(4), 4, (map.capacity() + 1) / 2));
  map.newcomers = {static_cast<uint32_t*>(tensor(4).data()), map.capacity()};
  TF_RETURN_IF_ERROR(ViewRows(tensor(5), 5, 1, &map.deletions));
  return map;
}

// What the process remembers of a map, for as long as the variable of its counters lives.
struct LockedMap::Known {
  explicit Known(tensorflow::Var* variable) : counters(variable) {}

  const tensorflow::core::WeakPtr<tensorflow::Var> counters;
  std::mutex mutex;  // Readers of the map come at the same time.
  Buffers checked = {};
  cpu::HugePageMover pages;
  Counters last = {};
  Rewinds rewinds;

  void See(const Counters& now) {
    if (now.step < last.step) {
      rewinds.after = rewinds.until == 0 ? now.step : std::min(rewinds.after, now.step);
      rewinds.until = std::max(rewinds.until, last.step);
      rewinds.has_undone_evictions |= now.evicted != last.evicted;
    }
    last = now;
  }
};

LockedMap::Known& LockedMap::KnownOf(tensorflow::Var* counters) {
  static auto& maps = *new std::map<tensorflow::Var*, Known>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const auto found = maps.find(counters);
  if (found != maps.end() && found->second.counters.GetNewRef()) return found->second;
  for (auto each = maps.begin(); each != maps.end();)
    each = each->second.counters.GetNewRef() ? std::next(each) : maps.erase(each);
  return maps.try_emplace(counters, counters).first->second;
}

LockedMap::LockedMap(tensorflow::OpKernelContext* context) : variables_(context, kNames, kDtypes) {}

LockedMap::~LockedMap() {
  if (written_) known_->last = *written_;
}

Rewinds& LockedMap::rewinds() const { return known_->rewinds; }

absl::StatusOr<Arrays> LockedMap::Open(LockedVariables::Mode mode, Device& device) {
  const auto tensor = [&](int i) -> const Tensor& { return variables_.input(i); };
  const auto buffers = [&] {
    Buffers all;
    for (int i = 0; i < kArrays; ++i) all[i] = tensor(i).data();
    return all;
  };
  TF_RETURN_IF_ERROR(variables_.Lock(mode));
  const auto map = View(tensor);
  TF_RETURN_IF_ERROR(map.status());
  Known& known = *(known_ = &KnownOf(variables_.resource(0)));
  const std::lock_guard lock(known.mutex);
  known.checked == buffers() ? CheckCounters(*map) : Check(*map);
  known.See(*map->counters);
  if (mode == LockedVariables::kWrite) {
    TF_RETURN_IF_ERROR(variables_.MakeWritable(device));
    written_ = static_cast<const Counters*>(tensor(0).data());
  }
  known.checked = buffers();
  for (const int i : {1, 2, 3}) known.pages.Visit(i, tensor(i).data(), tensor(i).TotalBytes());
  return View(tensor);
}

}  // namespace tf_ops::id_map
