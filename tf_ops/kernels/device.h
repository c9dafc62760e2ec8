// What the loops need from the device that an OpKernel runs on.
#pragma once

#include "tensorflow/core/framework/op_kernel.h"
#include "tf_ops/kernels/array.h"
#include "tf_ops/kernels/cpu/pool.h"

namespace tf_ops {

// The tensor must have one of the dtypes that Type lists.
Array ToArray(const tensorflow::Tensor& tensor);

// TensorFlow's intra-op threads.
cpu::Pool PoolOf(tensorflow::OpKernelContext* context);

absl::Status CopyTensor(tensorflow::OpKernelContext* context, const tensorflow::Tensor& from,
                        tensorflow::Tensor* to);

// An OpKernel that reports a failure by returning it. The message gains the op's name.
class Kernel : public tensorflow::OpKernel {
 public:
  explicit Kernel(tensorflow::OpKernelConstruction* context, const char* error_suffix = "")
      : OpKernel(context), error_suffix_(error_suffix) {}
  void Compute(tensorflow::OpKernelContext* context) final;

 private:
  virtual absl::Status Run(tensorflow::OpKernelContext* context) = 0;

  const char* const error_suffix_;
};

// What REGISTER_KERNEL_BUILDER does, for a name that need not be a literal.
template <typename KernelClass>
bool Register(const std::string& op) {
  tensorflow::kernel_factory::OpKernelRegistrar(
      tensorflow::KernelDefBuilder(op.c_str()).Device(tensorflow::DEVICE_CPU).Build(), op,
      [](tensorflow::OpKernelConstruction* context) -> tensorflow::OpKernel* {
        return new KernelClass(context);
      });
  return true;
}

inline constexpr char kNothingWritten[] = " No variable was changed.";

}  // namespace tf_ops
