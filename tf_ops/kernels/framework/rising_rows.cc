#include "tf_ops/kernels/framework/rising_rows.h"

#include <mutex>
#include <unordered_set>

#include "tensorflow/core/common_runtime/dma_helper.h"

namespace tf_ops {
namespace {

// Of the marked tensors that exist. Never destroyed, since a tensor may outlive this library's
// statics.
struct RisingAddresses {
  std::mutex mutex;
  std::unordered_set<const void*> set;
};
RisingAddresses& rising_addresses = *new RisingAddresses;

class RisingBuffer : public tensorflow::TensorBuffer {
 public:
  explicit RisingBuffer(const tensorflow::Tensor& rows) : TensorBuffer(rows.data()), rows_(rows) {
    const std::lock_guard lock(rising_addresses.mutex);
    rising_addresses.set.insert(data());
  }

  ~RisingBuffer() override {
    const std::lock_guard lock(rising_addresses.mutex);
    rising_addresses.set.erase(data());
  }

  size_t size() const override { return rows_.TotalBytes(); }
  void FillAllocationDescription(tensorflow::AllocationDescription*) const override {}

  // TensorFlow lets an op write into its input only if that owns its memory, and nothing else
  // refers to its root. The root protects a slice of this tensor, since `rows_` refers to it.
  bool OwnsMemory() const override { return false; }
  TensorBuffer* root_buffer() override {
    return tensorflow::DMAHelper::buffer(&rows_)->root_buffer();
  }

 private:
  tensorflow::Tensor rows_;
};

}  // namespace

tensorflow::Tensor MarkAsRising(const tensorflow::Tensor& rows) {
  if (rows.NumElements() == 0) return rows;
  return {rows.dtype(), rows.shape(),
          tensorflow::core::RefCountPtr<tensorflow::TensorBuffer>(new RisingBuffer(rows))};
}

bool IsMarkedAsRising(const tensorflow::Tensor& rows) {
  const std::lock_guard lock(rising_addresses.mutex);
  return rows.dtype() == tensorflow::DT_INT64 && rising_addresses.set.count(rows.data()) > 0;
}

}  // namespace tf_ops
