// The OpKernels of a map from ids to rows.
#include <cstring>

#include "tensorflow/core/framework/node_def_util.h"
#include "tf_ops/kernels/framework/errors.h"
#include "tf_ops/kernels/id_map/map.h"
#include "tf_ops/kernels/id_map/sightings.h"
#include "tf_ops/kernels/id_map/tf/arrays.h"

namespace tf_ops::id_map {
namespace {

using tensorflow::OpKernelContext;
using tensorflow::Tensor;

// Those that an op lacks keep these values.
struct Attrs {
  Policy policy;
  Update update;
  bool unwritten_only = false;
  int64_t keep = 0, buckets = 1;
};

absl::Status ReadAttrs(const tensorflow::NodeDef& node, Attrs* attrs) {
  const auto read = [&](const char* name, auto* value) { TryGetNodeAttr(node, name, value); };
  Policy& policy = attrs->policy;
  std::vector<int64_t> padding;
  std::string evict = "never";
  read("padding_id", &padding);
  read("min_count", &policy.min_count);
  read("evict", &evict);
  read("max_age", &policy.max_age);
  read("grace", &policy.grace);
  read("shards", &policy.shards);
  read("any_optimizer", &policy.any_optimizer);
  read("sweeps", &attrs->update.sweeps);
  read("lag", &attrs->update.lag);
  read("unwritten_only", &attrs->unwritten_only);
  read("keep", &attrs->keep);
  read("buckets", &attrs->buckets);
  if (padding.size() > 1) return Invalid("padding_id has ", padding.size(), " values, not one.");
  if (policy.min_count > kLargestMinCount)
    return Invalid("min_count = ", policy.min_count, " is above ", kLargestMinCount, ".");
  if (attrs->buckets > kLargestCapacity)
    return Invalid("buckets = ", attrs->buckets, " is above ", kLargestCapacity, ".");
  attrs->update.lag = std::min(attrs->update.lag, kLastStep);
  if (!padding.empty()) policy.padding_id = padding[0];
  if (evict != "never") policy.evict = evict == "lru" ? Evict::kLeastRecent : Evict::kLeastFrequent;
  return absl::OkStatus();
}

// One run of a kernel.
struct Call {
  OpKernelContext* context;
  const Attrs& attrs;
  cpu::Pool pool;
  Arrays map;  // These two are for an op that takes a map's variables.
  Rewinds* rewinds;

  // The inputs after those variables.
  const Tensor& Input(int i) const { return context->input(kArrays + i); }
};

absl::Status Allocate(const Call& call, int i, const tensorflow::TensorShape& shape,
                      int64_t** data) {
  Tensor* output;
  TF_RETURN_IF_ERROR(call.context->allocate_output(i, shape, &output));
  *data = static_cast<int64_t*>(output->data());
  return absl::OkStatus();
}

absl::Status RunFind(const Call& call) {
  int64_t* rows;
  TF_RETURN_IF_ERROR(Allocate(call, 0, call.Input(0).shape(), &rows));
  Find(call.map, Values(call.Input(0)), call.attrs.policy.padding_id, rows, call.pool);
  return absl::OkStatus();
}

absl::Status RunAdmit(const Call& call) {
  const Tensor &ids = call.Input(0), &rows = call.Input(1);
  const bool has_rows = rows.shape() != tensorflow::TensorShape({0});
  if (has_rows && rows.shape() != ids.shape()) {
    return Invalid("rows has shape ", rows.shape().DebugString(), ", but ids has shape ",
                   ids.shape().DebugString(), ".");
  }
  int64_t *before, *after;
  TF_RETURN_IF_ERROR(Allocate(call, 0, {}, &before));
  TF_RETURN_IF_ERROR(Allocate(call, 1, {}, &after));
  *before = call.map.counters->refused;
  Admit(call.map, call.attrs.policy, Values(ids), has_rows ? Values(rows).data : nullptr,
        call.pool);
  *after = call.map.counters->refused;
  return absl::OkStatus();
}

// Empty if it is not known.
absl::StatusOr<Span<const int64_t>> Stamp(const Tensor& stamp) {
  if (stamp.dims() == 1 && stamp.NumElements() <= 1) return Values(stamp);
  return Invalid("stamp has shape ", stamp.shape().DebugString(), ", but must have [0] or [1].");
}

absl::Status RunNewcomers(const Call& call) {
  const auto stamp = Stamp(call.Input(0));
  TF_RETURN_IF_ERROR(stamp.status());
  const bool are_all = call.rewinds->has_undone_evictions && stamp->size == 1 &&
                       (*stamp)[0] != call.map.counters->stamp;
  const Rows found =
      are_all ? RowsWithIds(call.map) : Newcomers(call.map, call.attrs.unwritten_only);
  const auto is_new = [&](uint32_t row) { return call.map.records[row].state() == State::kNew; };
  const int64_t size = found.size(), count = std::count_if(found.begin(), found.end(), is_new);
  int64_t *rows, *unwritten, *ids;
  TF_RETURN_IF_ERROR(Allocate(call, 0, {size}, &rows));
  TF_RETURN_IF_ERROR(Allocate(call, 1, {count}, &unwritten));
  TF_RETURN_IF_ERROR(Allocate(call, 2, {count}, &ids));
  for (const uint32_t row : found) {
    *rows++ = row;
    if (!is_new(row)) continue;
    *unwritten++ = row;
    *ids++ = call.map.records[row].id;
  }
  return absl::OkStatus();
}

absl::Status RunMarkWritten(const Call& call) {
  TF_RETURN_IF_ERROR(CheckRows("rows", call.Input(0), call.map.records.size));
  MarkWritten(call.map, Values(call.Input(0)));
  return absl::OkStatus();
}

absl::Status RunCountStep(const Call& call) {
  CountStep(call.map);
  return absl::OkStatus();
}

absl::Status RunEndStep(const Call& call) {
  TF_RETURN_IF_ERROR(CheckRows("reset", call.Input(0), call.map.records.size));
  TF_RETURN_IF_ERROR(CheckRows("changed", call.Input(1), call.map.records.size));
  const auto stamp = Stamp(call.Input(2));
  TF_RETURN_IF_ERROR(stamp.status());
  call.rewinds->has_undone_evictions = false;
  Update update = call.attrs.update;
  if (stamp->size == 1) update.stamp = std::clamp<int64_t>((*stamp)[0], 0, kLastStep) + 1;
  update.reset = Values(call.Input(0));
  update.changed = Values(call.Input(1));
  EndStep(call.map, call.attrs.policy, update);
  return absl::OkStatus();
}

absl::Status RunEvict(const Call& call) {
  EvictNow(call.map, call.attrs.policy, call.attrs.keep);
  return absl::OkStatus();
}

absl::Status RunRewinds(const Call& call) {
  int64_t* steps;
  TF_RETURN_IF_ERROR(Allocate(call, 0, {2}, &steps));
  steps[0] = call.rewinds->after;
  steps[1] = call.rewinds->until;
  return absl::OkStatus();
}

absl::Status RunCheck(const Call& call) {
  const auto map = View([&](int i) -> const Tensor& { return call.context->input(i); });
  if (map.ok()) Check(*map);
  return map.status();
}

absl::Status RunBuildIndex(const Call& call) {
  const auto records = ViewRecords(call.context->input(0));
  TF_RETURN_IF_ERROR(records.status());
  int64_t* index;
  TF_RETURN_IF_ERROR(Allocate(call, 0, {call.attrs.buckets, sizeof(Bucket) / 8}, &index));
  std::memset(index, 0, call.attrs.buckets * sizeof(Bucket));
  BuildIndex({nullptr, *records, {reinterpret_cast<Bucket*>(index), call.attrs.buckets}});
  return absl::OkStatus();
}

enum Access { kNoVariables, kReads, kWrites };

template <absl::Status (*kRun)(const Call&), Access kAccess>
class MapKernel : public Kernel {
 public:
  explicit MapKernel(tensorflow::OpKernelConstruction* context) : Kernel(context) {
    OP_REQUIRES_OK(context, InOp(type_string(), ReadAttrs(def(), &attrs_)));
  }

 private:
  absl::Status Run(OpKernelContext* context, Device& device) override {
    try {
      if (kAccess == kNoVariables) return kRun({context, attrs_, device.Threads()});
      LockedMap locked(context);
      const auto map = locked.Open(
          kAccess == kWrites ? LockedVariables::kWrite : LockedVariables::kRead, device);
      return map.ok() ? kRun({context, attrs_, device.Threads(), *map, &locked.rewinds()})
                      : map.status();
    } catch (const Spoiled& spoiled) {
      return Invalid("the map from ids to rows is spoiled: ", spoiled.what,
                     ". Load it from a sound file.");
    }
  }

  Attrs attrs_;
};

[[maybe_unused]] const bool registered = [] {
  const OnGpu never = {false};
  Register<MapKernel<RunFind, kReads>>("TfOps>IdMapFind", never);
  Register<MapKernel<RunAdmit, kWrites>>("TfOps>IdMapAdmit", never);
  Register<MapKernel<RunNewcomers, kReads>>("TfOps>IdMapNewcomers", never);
  Register<MapKernel<RunMarkWritten, kWrites>>("TfOps>IdMapMarkWritten", never);
  Register<MapKernel<RunCountStep, kWrites>>("TfOps>IdMapCountStep", never);
  Register<MapKernel<RunEndStep, kWrites>>("TfOps>IdMapEndStep", never);
  Register<MapKernel<RunEvict, kWrites>>("TfOps>IdMapEvict", never);
  Register<MapKernel<RunRewinds, kReads>>("TfOps>IdMapRewinds", never);
  Register<MapKernel<RunCheck, kNoVariables>>("TfOps>IdMapCheck", never);
  Register<MapKernel<RunBuildIndex, kNoVariables>>("TfOps>IdMapBuildIndex", never);
  return true;
}();

}  // namespace
}  // namespace tf_ops::id_map
