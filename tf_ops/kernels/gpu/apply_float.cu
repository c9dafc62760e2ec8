#include "tf_ops/kernels/gpu/apply.h"

template void tf_ops::gpu::ApplyIn<float>(const Job&, const Device&);
