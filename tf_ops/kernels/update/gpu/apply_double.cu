#include "tf_ops/kernels/update/gpu/apply.h"

template void tf_ops::gpu::ApplyIn<double>(const Job&, const Device&);
