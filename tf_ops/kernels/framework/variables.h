// The variables of an op, resource or ref, held under their locks.
#pragma once

#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_var.h"
#include "tf_ops/kernels/framework/device.h"

namespace tf_ops {

// The variables are the op's first dtypes.size() inputs. The locks last until this is
// destroyed. A variable's copy-on-read mode is left as it is: switching it on would make every
// later read of an embedding table copy the table.
class LockedVariables {
 public:
  enum Mode { kWrite, kRead };  // Readers share the locks.

  LockedVariables(tensorflow::OpKernelContext* context, const std::vector<std::string>& names,
                  const std::vector<tensorflow::DataType>& dtypes)
      : context_(context), names_(names), dtypes_(dtypes) {}
  LockedVariables(const LockedVariables&) = delete;
  ~LockedVariables();

  // Fails unless the variables are distinct, initialised and of their dtypes.
  absl::Status Lock(Mode mode = kWrite);

  // Gives a buffer of its own to each variable that shares one with a tensor or another variable.
  absl::Status MakeWritable(Device& device);

  // A variable's tensor, or any later input.
  const tensorflow::Tensor& input(int i) const {
    return i < static_cast<int>(entries_.size()) ? *entries_[i].tensor : context_->input(i);
  }

  tensorflow::Var* resource(int i) const { return entries_[i].resource.get(); }

  // Such as: var "embedding"
  std::string Describe(int i) const;

 private:
  struct Entry {
    tensorflow::core::RefCountPtr<tensorflow::Var> resource;  // Null for a ref variable.
    tensorflow::Tensor* tensor = nullptr;
  };

  absl::Status Find(int i, tensorflow::mutex** mutex);
  absl::Status Uninitialized(int i) const;

  tensorflow::OpKernelContext* const context_;
  const std::vector<std::string>& names_;
  const std::vector<tensorflow::DataType>& dtypes_;
  absl::InlinedVector<Entry, 4> entries_;
  std::vector<tensorflow::Tensor> ref_tensors_;
  absl::InlinedVector<tensorflow::mutex*, 4> locked_;
  Mode mode_ = kWrite;
};

}  // namespace tf_ops
