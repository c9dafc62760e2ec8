#include "tf_ops/kernels/framework/device.h"

#include <cstring>

#include "tensorflow/core/platform/denormal.h"
#include "tensorflow/core/platform/threadpool.h"
#include "tensorflow/core/util/work_sharder.h"
#include "tf_ops/kernels/framework/errors.h"

#if TF_OPS_CUDA
#include "xla/stream_executor/stream.h"
#endif

namespace tf_ops {

using tensorflow::OpKernelContext;
using tensorflow::Tensor;

Type ToType(tensorflow::DataType dtype) {
  // clang-format off
  switch (dtype) {
    case tensorflow::DT_HALF: return Type::kFloat16;
    case tensorflow::DT_BFLOAT16: return Type::kBFloat16;
    case tensorflow::DT_FLOAT: return Type::kFloat32;
    case tensorflow::DT_DOUBLE: return Type::kFloat64;
    case tensorflow::DT_INT8: case tensorflow::DT_UINT8: return Type::kInt8;
    case tensorflow::DT_INT16: case tensorflow::DT_UINT16: return Type::kInt16;
    case tensorflow::DT_INT32: case tensorflow::DT_UINT32: return Type::kInt32;
    case tensorflow::DT_INT64: case tensorflow::DT_UINT64: return Type::kInt64;
    default: throw std::runtime_error("there is no loop for dtype " + DataTypeString(dtype) + ".");
  }
  // clang-format on
}

cpu::Pool Device::Threads() const {
  const auto* threads = context_->device()->tensorflow_cpu_worker_threads();
  return {std::min(threads->num_threads, tensorflow::GetPerThreadMaxParallelism()),
          [threads](std::function<void()> work) { threads->workers->Schedule(std::move(work)); }};
}

#if TF_OPS_CUDA
gpu::Device Device::Gpu() {
  return {context_->op_device_context()->stream()->platform_specific_handle().stream,
          [this](int64_t bytes) {
            Tensor& tensor = scratch_.emplace_back();
            if (!context_->allocate_temp(tensorflow::DT_UINT8, {bytes}, &tensor).ok())
              throw std::bad_alloc();
            return tensor.data();
          }};
}
#endif

absl::Status Device::Copy(const Tensor& from, Tensor* to) {
  tensorflow::AllocatorAttributes attributes;  // As TensorFlow allocates variables.
  attributes.set_gpu_compatible(true);
  attributes.set_nic_compatible(true);
  TF_RETURN_IF_ERROR(context_->allocate_temp(from.dtype(), from.shape(), to, attributes));
  const int64_t bytes = from.TotalBytes();
  if constexpr (kCuda) {
    if (gpu_) {
      gpu::Copy(to->data(), from.data(), bytes, Gpu());
      return absl::OkStatus();
    }
  }
  constexpr int64_t kBlock = 1 << 20;
  const cpu::Pool pool = Threads();
  pool.Run((bytes + kBlock - 1) / kBlock, pool.num_threads, [&](int64_t block) {
    const int64_t start = block * kBlock;
    memcpy(static_cast<char*>(to->data()) + start, static_cast<char*>(from.data()) + start,
           std::min(kBlock, bytes - start));
  });
  return absl::OkStatus();
}

void RegisterKernel(const std::string& op, const OnGpu& gpu, KernelFactory factory) {
  using tensorflow::kernel_factory::OpKernelRegistrar;
  OpKernelRegistrar(tensorflow::KernelDefBuilder(op.c_str()).Device(tensorflow::DEVICE_CPU).Build(),
                    op, factory);
  if (!kCuda || !gpu.enabled) return;
  tensorflow::KernelDefBuilder builder(op.c_str());
  builder.Device(tensorflow::DEVICE_GPU);
  for (const std::string& input : gpu.in_host_memory) builder.HostMemory(input.c_str());
  if (gpu.type_attr != nullptr) {
    // An int32 variable lies in host memory even when it is placed on a GPU.
    using namespace tensorflow;
    const DataType types[] = {DT_HALF,  DT_BFLOAT16, DT_FLOAT,  DT_DOUBLE, DT_INT8,  DT_INT16,
                              DT_INT64, DT_UINT8,    DT_UINT16, DT_UINT32, DT_UINT64};
    builder.TypeConstraint(gpu.type_attr, types);
  }
  OpKernelRegistrar(builder.Build(), op, factory);
}

void Kernel::Compute(OpKernelContext* context) {
  // The pool's threads flush denormals. This one must agree, or bits would depend on the schedule.
  const tensorflow::port::ScopedFlushDenormal flush;
  absl::Status status;
  try {
    Device device(context, gpu_);
    status = Run(context, device);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("out of memory for scratch space.");
  } catch (const std::runtime_error& error) {
    // Earlier launches may have written, so this does not get the suffix.
    return context->SetStatus(InOp(type_string(), absl::InternalError(error.what())));
  }
  if (!status.ok()) context->SetStatus(InOp(type_string(), status, error_suffix_));
}

}  // namespace tf_ops
