// The base of the XLA kernels.
#pragma once

#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tf_ops/kernels/framework/catalog.h"
#include "tf_ops/kernels/framework/errors.h"

namespace tf_ops::lowering {

// An XlaOpKernel that reports a failure by returning it. The message gains the op's name.
class Kernel : public tensorflow::XlaOpKernel {
 public:
  using XlaOpKernel::XlaOpKernel;

  void Compile(tensorflow::XlaOpKernelContext* context) final {
    OP_REQUIRES_OK(context, InOp(type_string(), Lower(context)));
  }

 private:
  virtual absl::Status Lower(tensorflow::XlaOpKernelContext* context) = 0;
};

// Every input of an op. For a variable, what it holds.
struct Inputs {
  std::vector<xla::XlaOp> values;
  std::vector<tensorflow::TensorShape> shapes;

  // The variables are the first dtypes.size() inputs.
  absl::Status Read(tensorflow::XlaOpKernelContext* context,
                    const std::vector<std::string>& names = {},
                    const std::vector<tensorflow::DataType>& dtypes = {}) {
    values.resize(context->num_inputs());
    shapes.resize(context->num_inputs());
    absl::flat_hash_map<const tensorflow::XlaResource*, int> seen;
    for (int i = 0; i < context->num_inputs(); ++i) {
      if (i >= static_cast<int>(dtypes.size())) {
        values[i] = context->Input(i);
        shapes[i] = context->InputShape(i);
        continue;
      }
      tensorflow::XlaResource* resource;
      TF_RETURN_IF_ERROR(context->GetResourceInput(i, &resource));
      if (const auto [first, fresh] = seen.emplace(resource, i); !fresh) {
        return Invalid(names[first->second], " and ", names[i], " are the same variable.");
      }
      TF_RETURN_IF_ERROR(context->ReadVariableInput(i, dtypes[i], &shapes[i], &values[i]));
    }
    return absl::OkStatus();
  }
};

// REGISTER_XLA_OP is ignored once any tf.function has run, so it would fail a late import.
// Registering on the compilation devices directly works at any time.
template <typename KernelClass>
bool Register(const std::string& op, const char* file = __builtin_FILE(),
              int line = __builtin_LINE()) {
  AddToCatalog("xla", op, {file, line});
  for (const char* device : {"XLA_CPU_JIT", "XLA_GPU_JIT"}) {
    tensorflow::kernel_factory::OpKernelRegistrar(
        tensorflow::KernelDefBuilder(op.c_str()).Device(device).Build(), op,
        [](tensorflow::OpKernelConstruction* context) -> tensorflow::OpKernel* {
          return new KernelClass(context);
        });
  }
  return true;
}

// The type of the arithmetic on values of `dtype`.
inline xla::PrimitiveType ComputeType(tensorflow::DataType dtype) {
  return dtype == tensorflow::DT_DOUBLE ? xla::F64 : xla::F32;
}

}  // namespace tf_ops::lowering
