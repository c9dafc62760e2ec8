// What the loops need from the device that an OpKernel runs on.
#pragma once

#include "tensorflow/core/framework/op_kernel.h"
#include "tf_ops/kernels/core/array.h"
#include "tf_ops/kernels/cpu/pool.h"
#include "tf_ops/kernels/framework/catalog.h"
#include "tf_ops/kernels/gpu/device.h"

namespace tf_ops {

// Without CUDA the GPU's branches are discarded, and its loops need not exist.
inline constexpr bool kCuda = TF_OPS_CUDA;

// Throws std::runtime_error for a dtype that Type does not list.
Type ToType(tensorflow::DataType dtype);

inline Array ToArray(const tensorflow::Tensor& tensor) {
  return {tensor.data(), ToType(tensor.dtype())};
}

// The device of one run of a kernel. Each loop goes to the CPU's or the GPU's version.
class Device {
 public:
  explicit Device(tensorflow::OpKernelContext* context, bool gpu) : context_(context), gpu_(gpu) {}

  // Whether the inputs' values are out of the host's reach, and so cannot be checked.
  bool is_gpu() const { return gpu_; }

  absl::Status Copy(const tensorflow::Tensor& from, tensorflow::Tensor* to);

  // Calls the job's Run for this device.
  template <typename Job>
  void Run(const Job& job) {
    if constexpr (kCuda) {
      if (gpu_) return job.Run(Gpu());
    }
    job.Run(Threads());
  }

  cpu::Pool Threads() const;

 private:
  gpu::Device Gpu();

  tensorflow::OpKernelContext* const context_;
  const bool gpu_;
  // TensorFlow's GPU allocator hands out freed memory in stream order, so these may go before the
  // enqueued kernels have run.
  std::vector<tensorflow::Tensor> scratch_;
};

// An OpKernel that reports a failure by returning it. The message gains the op's name.
class Kernel : public tensorflow::OpKernel {
 public:
  explicit Kernel(tensorflow::OpKernelConstruction* context, const char* error_suffix = "")
      : OpKernel(context),
        gpu_(context->device_type() == tensorflow::DEVICE_GPU),
        error_suffix_(error_suffix) {}
  void Compute(tensorflow::OpKernelContext* context) final;

 private:
  virtual absl::Status Run(tensorflow::OpKernelContext* context, Device& device) = 0;

  const bool gpu_;
  const char* const error_suffix_;
};

// How an op is registered on GPUs, in a build with CUDA.
struct OnGpu {
  bool enabled = true;
  std::vector<std::string> in_host_memory;  // Variables' handles, and sizes.
  const char* type_attr = nullptr;          // If set, an attribute that also allows integers.
};

using KernelFactory = tensorflow::OpKernel* (*)(tensorflow::OpKernelConstruction*);
void RegisterKernel(const std::string& op, const OnGpu& gpu, KernelFactory factory);

// What REGISTER_KERNEL_BUILDER does, for both devices and a name that need not be a literal.
template <typename KernelClass>
bool Register(const std::string& op, const OnGpu& gpu = {}, const char* file = __builtin_FILE(),
              int line = __builtin_LINE()) {
  AddToCatalog("kernel", op, {file, line});
  RegisterKernel(op, gpu, [](tensorflow::OpKernelConstruction* context) -> tensorflow::OpKernel* {
    return new KernelClass(context);
  });
  return true;
}

inline constexpr char kNothingWritten[] = " No variable was changed.";

}  // namespace tf_ops
