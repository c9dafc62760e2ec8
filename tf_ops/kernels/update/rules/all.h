// Every rule. Listing one here gives it CPU, CUDA and XLA code, a name in the ops, and tests.
#pragma once

#include "tf_ops/kernels/update/rules/adabelief.h"
#include "tf_ops/kernels/update/rules/adabound.h"
#include "tf_ops/kernels/update/rules/adadelta.h"
#include "tf_ops/kernels/update/rules/adafactor.h"
#include "tf_ops/kernels/update/rules/adagrad.h"
#include "tf_ops/kernels/update/rules/adagrad_da.h"
#include "tf_ops/kernels/update/rules/adam.h"
#include "tf_ops/kernels/update/rules/adamax.h"
#include "tf_ops/kernels/update/rules/adan.h"
#include "tf_ops/kernels/update/rules/ademamix.h"
#include "tf_ops/kernels/update/rules/bookkeeping.h"
#include "tf_ops/kernels/update/rules/ftrl.h"
#include "tf_ops/kernels/update/rules/gradient_descent.h"
#include "tf_ops/kernels/update/rules/lamb.h"
#include "tf_ops/kernels/update/rules/lars.h"
#include "tf_ops/kernels/update/rules/lion.h"
#include "tf_ops/kernels/update/rules/momentum.h"
#include "tf_ops/kernels/update/rules/nadam.h"
#include "tf_ops/kernels/update/rules/novograd.h"
#include "tf_ops/kernels/update/rules/prodigy.h"
#include "tf_ops/kernels/update/rules/proximal.h"
#include "tf_ops/kernels/update/rules/radam.h"
#include "tf_ops/kernels/update/rules/rmsprop.h"
#include "tf_ops/kernels/update/rules/schedule_free.h"
#include "tf_ops/kernels/update/rules/sign.h"
#include "tf_ops/kernels/update/rules/stable_adamw.h"
#include "tf_ops/kernels/update/rules/yogi.h"

namespace tf_ops::rules {

template <typename... Rules>
struct List {};

// clang-format off
using All = List<
    Adadelta,
    Adafactor, FactoredAdafactor,
    Adagrad, FrozenAdagrad, KerasAdagrad, RowwiseAdagrad,
    AdagradDa,
    AdaBelief, AmsBelief,
    AdaBound, AmsBound,
    Adam, NesterovAdam, AmsGrad,
    AdaMax,
    Adan,
    AdEmaMix,
    AddSign, PowerSign,
    Ftrl, ScaledFtrl,
    GradientDescent,
    Keep, Squares, Add, Assign, Zero,
    Lamb,
    Lars,
    Lion,
    Momentum, NesterovMomentum, KerasMomentum, KerasNesterovMomentum,
    Nadam,
    NovoGrad, AmsNovoGrad,
    Prodigy,
    ProximalGradientDescent, ProximalAdagrad,
    RAdam, RAmsGrad,
    RmsProp, CenteredRmsProp, PlainRmsProp, PlainCenteredRmsProp,
    ScheduleFree, ScheduleFreeAdamW, TowardsZ,
    StableAdamW,
    Yogi, PlainYogi>;
// clang-format on

}  // namespace tf_ops::rules
