"""The twins of `tf_keras.optimizers.legacy`. Each inherits its arguments and slots from stock."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import tensorflow as tf
from tf_keras.optimizers import legacy as stock

from tf_ops.python.compat.private_tf_keras import has_momentum, prepared_hypers
from tf_ops.python.optim.algorithms import adam, adaptive, descent
from tf_ops.python.optim.legacy.base import FusedLegacy, Values, register
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.twins import twin_of
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.types import Gradient, Scalar, Variables


def moments(hypers: dict[str, Scalar]) -> adam.Moments:
    return adam.Moments(hypers["lr"], hypers["beta1"], hypers["beta2"], hypers["epsilon"])


def powers(hypers: dict[str, Scalar]) -> adam.Powers:
    return hypers["beta1_power"], hypers["beta2_power"]


@register
@twin_of(stock.SGD)
class SGD(FusedLegacy, stock.SGD):
    """`tf_keras.optimizers.legacy.SGD`, fused. Rows without a gradient do not change."""

    _stored_as = {"accum": "momentum"}

    def _rule(self, values: Values, variables: Variables) -> Rule:
        hypers = prepared_hypers(self, values)
        momentum = hypers["momentum"] if has_momentum(self) else None
        return descent.sgd(lr=hypers["lr"], momentum=momentum, nesterov=self.nesterov).lazy()


@register
@twin_of(stock.RMSprop)
class RMSprop(FusedLegacy, stock.RMSprop):
    """`tf_keras.optimizers.legacy.RMSprop`, fused.

    Rows without a gradient do not change, except that without momentum their averages decay.
    Without momentum, epsilon stands outside the root.
    """

    _stored_as = {"ms": "rms", "mom": "momentum"}

    def _rule(self, values: Values, variables: Variables) -> Rule:
        hypers = prepared_hypers(self, values)
        if has_momentum(self):
            return adaptive.rmsprop(**hypers, centered=self.centered).lazy()
        rule = adaptive.rmsprop(
            **hypers | {"momentum": None}, centered=self.centered, epsilon_outside=True
        )
        return replace(rule, absent_rows="slots_only")


@register
@twin_of(stock.Adagrad)
class Adagrad(FusedLegacy, stock.Adagrad):
    """`tf_keras.optimizers.legacy.Adagrad`, fused. Rows without a gradient do not change."""

    _stored_as = {"accum": "accumulator"}

    def _rule(self, values: Values, variables: Variables) -> Rule:
        return adaptive.adagrad(**prepared_hypers(self, values)).lazy()


@register
@twin_of(stock.Adadelta)
class Adadelta(FusedLegacy, stock.Adadelta):
    """`tf_keras.optimizers.legacy.Adadelta`, fused. Rows without a gradient do not change."""

    _stored_as = {"accum": "accum_grad", "accum_update": "accum_var"}

    def _rule(self, values: Values, variables: Variables) -> Rule:
        return adaptive.adadelta(**prepared_hypers(self, values)).lazy()


@register
@twin_of(stock.Adam)
class Adam(FusedLegacy, stock.Adam):
    """`tf_keras.optimizers.legacy.Adam`, fused. Rows without a gradient move like the others."""

    def _rule(self, values: Values, variables: Variables) -> Rule:
        hypers = prepared_hypers(self, values)
        return adam.adam(moments(hypers), powers(hypers), amsgrad=self.amsgrad)


@register
@twin_of(stock.Adamax)
class Adamax(FusedLegacy, stock.Adamax):
    """`tf_keras.optimizers.legacy.Adamax`, fused. Rows without a gradient do not change."""

    def _rule(self, values: Values, variables: Variables) -> Rule:
        hypers = prepared_hypers(self, values)
        return adam.adamax(moments(hypers), beta1_power=hypers["beta1_power"]).lazy()


@register
@twin_of(stock.Nadam)
class Nadam(FusedLegacy, stock.Nadam):
    """`tf_keras.optimizers.legacy.Nadam`, fused. In rows without a gradient the moments decay."""

    def _before_prepare(
        self, pairs: list[tuple[Gradient, tf.Variable]]
    ) -> AbstractContextManager[None]:
        """Stock's `_prepare_local` advances the product of momenta, so the check comes first."""
        return nullcontext() if self.gradient_transformers else self._before_updates(pairs)

    def _rule(self, values: Values, variables: Variables) -> Rule:
        hypers = prepared_hypers(self, values)
        rule = adam.nadam(
            moments(hypers),
            beta2_power=1 - float64(hypers["one_minus_beta2_power"]),
            mu=hypers["mu"],
            mu_next=hypers["mu_next"],
            mu_product=1 - float64(hypers["one_minus_mu_product"]),
        )
        return replace(rule, absent_rows="slots_only")


@register
@twin_of(stock.Ftrl)
class Ftrl(FusedLegacy, stock.Ftrl):
    """`tf_keras.optimizers.legacy.Ftrl`, fused. Rows without a gradient do not change."""

    _stored_as = {"accum": "accumulator"}

    def _rule(self, values: Values, variables: Variables) -> Rule:
        return adaptive.ftrl(**prepared_hypers(self, values)).lazy()
