// Every rule. Listing one here gives it CPU, CUDA and XLA code, a name in the ops, and tests.
#pragma once

#include "tf_ops/kernels/rules/adam.h"
#include "tf_ops/kernels/rules/bookkeeping.h"
#include "tf_ops/kernels/rules/rmsprop.h"

namespace tf_ops::rules {

template <typename... Rules>
struct List {};

// clang-format off
using All = List<
    Keep, Add, Zero,
    Adam, NesterovAdam, AmsGrad,
    RmsProp, CenteredRmsProp, PlainRmsProp, PlainCenteredRmsProp>;
// clang-format on

}  // namespace tf_ops::rules
