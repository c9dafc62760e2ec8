// Every rule. Listing one here gives it CPU, CUDA and XLA code, a name in the ops, and tests.
#pragma once

#include "tf_ops/kernels/rules/adabound.h"
#include "tf_ops/kernels/rules/adadelta.h"
#include "tf_ops/kernels/rules/adafactor.h"
#include "tf_ops/kernels/rules/adagrad.h"
#include "tf_ops/kernels/rules/adagrad_da.h"
#include "tf_ops/kernels/rules/adam.h"
#include "tf_ops/kernels/rules/adamax.h"
#include "tf_ops/kernels/rules/bookkeeping.h"
#include "tf_ops/kernels/rules/ftrl.h"
#include "tf_ops/kernels/rules/gradient_descent.h"
#include "tf_ops/kernels/rules/lamb.h"
#include "tf_ops/kernels/rules/lion.h"
#include "tf_ops/kernels/rules/momentum.h"
#include "tf_ops/kernels/rules/nadam.h"
#include "tf_ops/kernels/rules/proximal.h"
#include "tf_ops/kernels/rules/radam.h"
#include "tf_ops/kernels/rules/rmsprop.h"
#include "tf_ops/kernels/rules/schedule_free.h"
#include "tf_ops/kernels/rules/sign.h"

namespace tf_ops::rules {

template <typename... Rules>
struct List {};

// clang-format off
using All = List<
    Adadelta,
    Adafactor, FactoredAdafactor,
    Adagrad, FrozenAdagrad, KerasAdagrad, RowwiseAdagrad,
    AdagradDa,
    AdaBound, AmsBound,
    Adam, NesterovAdam, AmsGrad,
    AdaMax,
    AddSign, PowerSign,
    Ftrl, ScaledFtrl,
    GradientDescent,
    Keep, Add, Zero,
    Lamb,
    Lion,
    Momentum, NesterovMomentum, KerasMomentum, KerasNesterovMomentum,
    Nadam,
    ProximalGradientDescent, ProximalAdagrad,
    RAdam, RAmsGrad,
    RmsProp, CenteredRmsProp, PlainRmsProp, PlainCenteredRmsProp,
    ScheduleFree>;
// clang-format on

}  // namespace tf_ops::rules
