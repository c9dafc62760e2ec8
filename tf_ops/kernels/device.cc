#include "tf_ops/kernels/device.h"

#include <cstring>

#include "tensorflow/core/platform/denormal.h"
#include "tensorflow/core/platform/threadpool.h"
#include "tensorflow/core/util/work_sharder.h"
#include "tf_ops/ops/errors.h"

namespace tf_ops {

using tensorflow::OpKernelContext;
using tensorflow::Tensor;

Array ToArray(const Tensor& tensor) {
  // clang-format off
  switch (tensor.dtype()) {
    case tensorflow::DT_HALF: return {tensor.data(), Type::kFloat16};
    case tensorflow::DT_BFLOAT16: return {tensor.data(), Type::kBFloat16};
    case tensorflow::DT_DOUBLE: return {tensor.data(), Type::kFloat64};
    case tensorflow::DT_INT8: case tensorflow::DT_UINT8: return {tensor.data(), Type::kInt8};
    case tensorflow::DT_INT16: case tensorflow::DT_UINT16: return {tensor.data(), Type::kInt16};
    case tensorflow::DT_INT32: case tensorflow::DT_UINT32: return {tensor.data(), Type::kInt32};
    case tensorflow::DT_INT64: case tensorflow::DT_UINT64: return {tensor.data(), Type::kInt64};
    default: return {tensor.data(), Type::kFloat32};
  }
  // clang-format on
}

cpu::Pool PoolOf(OpKernelContext* context) {
  const auto* threads = context->device()->tensorflow_cpu_worker_threads();
  return {std::min(threads->num_threads, tensorflow::GetPerThreadMaxParallelism()),
          [threads](std::function<void()> work) { threads->workers->Schedule(std::move(work)); }};
}

absl::Status CopyTensor(OpKernelContext* context, const Tensor& from, Tensor* to) {
  tensorflow::AllocatorAttributes attributes;  // As TensorFlow allocates variables.
  attributes.set_gpu_compatible(true);
  attributes.set_nic_compatible(true);
  TF_RETURN_IF_ERROR(context->allocate_temp(from.dtype(), from.shape(), to, attributes));
  constexpr int64_t kBlock = 1 << 20;
  const int64_t bytes = from.TotalBytes();
  const cpu::Pool pool = PoolOf(context);
  pool.Run((bytes + kBlock - 1) / kBlock, pool.num_threads, [&](int64_t block) {
    const int64_t start = block * kBlock;
    memcpy(static_cast<char*>(to->data()) + start, static_cast<char*>(from.data()) + start,
           std::min(kBlock, bytes - start));
  });
  return absl::OkStatus();
}

void Kernel::Compute(OpKernelContext* context) {
  // The pool's threads flush denormals. This one must agree, or bits would depend on the schedule.
  const tensorflow::port::ScopedFlushDenormal flush;
  absl::Status status;
  try {
    status = Run(context);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("out of memory for scratch space.");
  }
  if (!status.ok()) context->SetStatus(InOp(type_string(), status, error_suffix_));
}

}  // namespace tf_ops
