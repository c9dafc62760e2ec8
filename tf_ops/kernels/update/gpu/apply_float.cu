#include "tf_ops/kernels/update/gpu/apply.h"

template void tf_ops::gpu::ApplyIn<float>(const Job&, const Device&);
