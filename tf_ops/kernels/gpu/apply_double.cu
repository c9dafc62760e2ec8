#include "tf_ops/kernels/gpu/apply.h"

template void tf_ops::gpu::ApplyIn<double>(const Job&, const Device&);
