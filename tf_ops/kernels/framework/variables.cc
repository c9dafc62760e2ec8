#include "tf_ops/kernels/framework/variables.h"

#include <algorithm>

#include "tensorflow/core/framework/resource_mgr.h"
#include "tf_ops/kernels/framework/errors.h"

namespace tf_ops {

using tensorflow::ResourceHandle;
using tensorflow::Tensor;

LockedVariables::~LockedVariables() {
  for (tensorflow::mutex* mutex : locked_)
    mode_ == kRead ? mutex->unlock_shared() : mutex->unlock();
}

absl::Status LockedVariables::Find(int i, tensorflow::mutex** mutex) {
  if (context_->input_is_ref(i)) {
    *mutex = context_->input_ref_mutex(i);
    return absl::OkStatus();
  }
  const Tensor& handle = context_->input(i);
  if (handle.NumElements() != 1) {
    return Invalid(names_[i], " must be one variable's handle, but has shape ",
                   handle.shape().DebugString(), ".");
  }
  Entry& entry = entries_[i];
  const absl::Status status =
      LookupResource(context_, *static_cast<const ResourceHandle*>(handle.data()), &entry.resource);
  if (absl::IsNotFound(status)) return Uninitialized(i);
  if (!status.ok()) return Invalid(Describe(i), " cannot be used here: ", status.message(), ".");
  entry.tensor = entry.resource->tensor();
  *mutex = entry.resource->mu();
  return absl::OkStatus();
}

absl::Status LockedVariables::Lock(Mode mode) {
  mode_ = mode;
  const int count = dtypes_.size();
  entries_.resize(count);
  absl::InlinedVector<std::pair<tensorflow::mutex*, int>, 4> order(count);
  for (int i = 0; i < count; ++i) {
    order[i].second = i;
    TF_RETURN_IF_ERROR(Find(i, &order[i].first));
  }

  // TensorFlow's own ops also lock in order of address, so no two ops can deadlock.
  std::sort(order.begin(), order.end());
  for (int i = 1; i < count; ++i) {
    if (order[i - 1].first != order[i].first) continue;
    return Invalid(Describe(order[i - 1].second), " and ", names_[order[i].second],
                   " are the same variable.");
  }
  locked_.reserve(count);
  for (const auto& [mutex, input] : order) {
    mode == kRead ? mutex->lock_shared() : mutex->lock();
    locked_.push_back(mutex);
  }

  if (context_->input_is_ref(0)) ref_tensors_.resize(count);
  for (int i = 0; i < count; ++i) {
    Entry& entry = entries_[i];
    if (!entry.resource) entry.tensor = &(ref_tensors_[i] = context_->mutable_input(i, true));
    if ((entry.resource && !entry.resource->is_initialized) || !entry.tensor->IsInitialized()) {
      return Uninitialized(i);
    }
    if (entry.tensor->dtype() != dtypes_[i]) {
      return Invalid(Describe(i), " has dtype ", DataTypeString(entry.tensor->dtype()),
                     ", but must have dtype ", DataTypeString(dtypes_[i]), ".");
    }
  }
  return absl::OkStatus();
}

absl::Status LockedVariables::MakeWritable(Device& device) {
  for (const Entry& entry : entries_) {
    // Reads of a ref variable are meant to see later writes.
    if (!entry.resource || entry.tensor->RefCountIsOne() || entry.tensor->NumElements() == 0) {
      continue;
    }
    Tensor copy;
    TF_RETURN_IF_ERROR(device.Copy(*entry.tensor, &copy));
    *entry.tensor = std::move(copy);
  }
  return absl::OkStatus();
}

std::string LockedVariables::Describe(int i) const {
  const std::string name =
      context_->input_is_ref(i)
          ? context_->op_kernel().requested_input(i)
          : static_cast<const ResourceHandle*>(context_->input(i).data())->name();
  return absl::StrCat(names_[i], " \"", name, "\"");
}

absl::Status LockedVariables::Uninitialized(int i) const {
  return absl::FailedPreconditionError(absl::StrCat(Describe(i), " is not initialized."));
}

}  // namespace tf_ops
