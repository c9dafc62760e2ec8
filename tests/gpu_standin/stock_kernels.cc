// Most stock ops have no kernel for the stand-in, and TensorFlow moves them to the CPU. Those that
// must stay beside a variable run their CPU kernel here, with access to device memory.
#include "tensorflow/core/framework/op_kernel.h"
#include "tests/gpu_standin/memory.h"

namespace {

using namespace tensorflow;

class CpuKernel : public OpKernel {
 public:
  explicit CpuKernel(OpKernelConstruction* context) : OpKernel(context) {
    absl::Status status;
    kernel_ = CreateOpKernel(DEVICE_CPU, context->device(), nullptr, def(),
                             context->graph_def_version(), &status);
    OP_REQUIRES_OK(context, status);
  }

  void Compute(OpKernelContext* context) override {
    const standin::Access access;
    kernel_->Compute(context);
  }

 private:
  std::unique_ptr<OpKernel> kernel_;
};

void Register(const char* op, const char* type_attr, bool has_resource) {
  KernelDefBuilder builder(op);
  const DataType types[] = {DT_HALF, DT_BFLOAT16, DT_FLOAT, DT_DOUBLE, DT_INT64};
  builder.Device(DEVICE_GPU).TypeConstraint(type_attr, types).Priority(1);
  if (has_resource) builder.HostMemory("resource");
  kernel_factory::OpKernelRegistrar(
      builder.Build(), op,
      [](OpKernelConstruction* context) -> OpKernel* { return new CpuKernel(context); });
}

[[maybe_unused]] const bool registered = [] {
  for (const char* op :
       {"AssignAddVariableOp", "AssignSubVariableOp", "ResourceGather", "ResourceScatterAdd",
        "ResourceScatterMul", "ResourceScatterSub", "ResourceScatterUpdate"}) {
    Register(op, "dtype", true);
  }
  Register("Mul", "T", false);     // TensorFlow 1's Adam places it beside its powers of beta.
  Register("Square", "T", false);  // The graph optimizer makes one of a Mul, after placement.
  return true;
}();

}  // namespace
