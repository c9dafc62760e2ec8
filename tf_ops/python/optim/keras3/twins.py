"""The twins of Keras 3's elementwise optimizers. Each inherits its arguments from stock.

All also take the options of `OptimizerState`, such as `lazy=True`.
"""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import optimizers as stock

from tf_ops.python.compat import private_keras
from tf_ops.python.optim.algorithms import adam, adaptive, descent
from tf_ops.python.optim.keras3.base import FusedKeras3, Step
from tf_ops.python.optim.keras3.groups import Group
from tf_ops.python.optim.keras3.variables import AnyVariable, unwrap
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.twins import twin_of
from tf_ops.python.runtime.keras_names import register


def moments(optimizer: FusedKeras3, step: Step) -> adam.Moments:
    """For a class whose arguments have the names of Adam's."""
    return adam.Moments(step.lr, optimizer.beta_1, optimizer.beta_2, optimizer.epsilon)


@register
@twin_of(stock.Adam)
class Adam(stock.Adam, FusedKeras3):
    """`keras.optimizers.Adam`, fused. With `lazy=True` only rows with a gradient change."""

    def _rule(self, step: Step) -> Rule:
        powers = step.powers(self.beta_1, self.beta_2)
        return adam.adam(moments(self, step), powers, amsgrad=self.amsgrad)


@register
@twin_of(stock.AdamW)
class AdamW(stock.AdamW, Adam):
    """`keras.optimizers.AdamW`, fused: Adam after `var -= learning_rate * weight_decay * var`.

    With `lazy=True` only rows with a gradient change.
    """


@register
@twin_of(stock.RMSprop)
class RMSprop(stock.RMSprop, FusedKeras3):
    """`keras.optimizers.RMSprop`, fused. With `lazy=True` only rows with a gradient change."""

    _stored_as = {"ms": "velocity", "mg": "average_gradient", "mom": "momentum"}

    def _rule(self, step: Step) -> Rule:
        momentum = self.momentum if self.momentum > 0 else None
        return adaptive.rmsprop(
            lr=step.lr,
            rho=self.rho,
            epsilon=self.epsilon,
            momentum=momentum,
            centered=self.centered,
        )


@register
@twin_of(stock.SGD)
class SGD(stock.SGD, FusedKeras3):
    """`keras.optimizers.SGD`, fused. With `lazy=True` only rows with a gradient change."""

    _stored_as = {"accum": "momentum"}

    @property
    def _zero_gradient_changes_nothing(self) -> bool:  # type: ignore[override]
        return bool(self.momentum == 0)

    def _rule(self, step: Step) -> Rule:
        momentum = None if self.momentum == 0 else step.rounded(self.momentum)
        return descent.sgd(lr=step.lr, momentum=momentum, nesterov=self.nesterov)


@register
@twin_of(stock.Adagrad)
class Adagrad(stock.Adagrad, FusedKeras3):
    """`keras.optimizers.Adagrad`, fused. With `lazy=True` only rows with a gradient decay."""

    _stored_as = {"accum": "accumulator"}
    _zero_gradient_changes_nothing = True

    def _rule(self, step: Step) -> Rule:
        return adaptive.keras_adagrad(lr=step.lr, epsilon=self.epsilon)


@register
@twin_of(stock.Adadelta)
class Adadelta(stock.Adadelta, FusedKeras3):
    """`keras.optimizers.Adadelta`, fused. With `lazy=True` only rows with a gradient change."""

    _stored_as = {"accum": "accumulated_grad", "accum_update": "accumulated_delta_var"}

    def _rule(self, step: Step) -> Rule:
        return adaptive.adadelta(lr=step.lr, rho=self.rho, epsilon=self.epsilon)


@register
@twin_of(stock.Adamax)
class Adamax(stock.Adamax, FusedKeras3):
    """`keras.optimizers.Adamax`, fused. With `lazy=True` only rows with a gradient change."""

    _stored_as = {"m": "momentum", "v": "norm"}

    def _rule(self, step: Step) -> Rule:
        (power,) = step.powers(self.beta_1)
        return adam.adamax(moments(self, step), beta1_power=power)


@register
@twin_of(stock.Nadam)
class Nadam(stock.Nadam, FusedKeras3):
    """`keras.optimizers.Nadam`, fused. With `lazy=True` only rows with a gradient change."""

    _writes_before_rule = True

    def build(self, var_list: Sequence[AnyVariable]) -> None:
        super().build(var_list)
        if private_keras.nadam_product(self).dtype in ("float16", "bfloat16"):
            with tf.init_scope():
                private_keras.replace_nadam_product(self, keras.Variable(1.0, dtype="float32"))

    def load_own_variables(self, store: Any) -> None:
        super().load_own_variables(store)
        product = private_keras.nadam_product(self) if self.built else None
        if product is None or any(product is variable for variable in self.variables):
            return
        # Inside a LossScaleOptimizer, Keras leaves the product out of its files. Form it again.
        value = tf.ones([], product.dtype)
        for step in range(1, int(unwrap(self.iterations)) + 1):
            value = self._next_product(value, tf.cast(step, value.dtype))
            if value == 0:
                break
        product.assign(value)

    def _next_product(self, product: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        return product * (self.beta_1 * (1 - 0.5 * 0.96**step))

    def _begin_update(self) -> None:
        product = private_keras.nadam_product(self).value
        number = tf.cast(unwrap(self.iterations) + 1, product.dtype)
        product.assign(self._next_product(product, number))

    def _rule(self, step: Step) -> Rule:
        beta1, beta2 = step.rounded(self.beta_1), step.rounded(self.beta_2)
        number, base = step.rounded(step.number), step.rounded(0.96)
        return adam.nadam(
            adam.Moments(step.lr, beta1, beta2, self.epsilon),
            beta2_power=beta2**number,
            mu=beta1 * (1 - 0.5 * base**number),
            mu_next=beta1 * (1 - 0.5 * base ** (number + 1)),
            mu_product=private_keras.nadam_product(self).value,
        )


@register
@twin_of(stock.Lion)
class Lion(stock.Lion, FusedKeras3):
    """`keras.optimizers.Lion`, fused. With `lazy=True` only rows with a gradient change."""

    def _rule(self, step: Step) -> Rule:
        beta1, beta2 = step.rounded(self.beta_1), step.rounded(self.beta_2)
        return descent.lion(lr=step.lr, beta1=beta1, beta2=beta2)


@register
@twin_of(stock.Ftrl)
class Ftrl(stock.Ftrl, FusedKeras3):
    """`keras.optimizers.Ftrl`, fused.

    As in stock, the first step sets rows without a gradient to zero. `lazy=True` leaves them alone.
    """

    _stored_as = {"accum": "accumulator", "linear": "linear"}

    def _check_group(self, group: Group) -> None:
        if group.rate_multiplier == 0:
            raise ValueError("Ftrl divides by its rate, so `rate_multiplier` cannot be 0.")

    def _rule(self, step: Step) -> Rule:
        return adaptive.ftrl(
            lr=step.lr,
            lr_power=self.learning_rate_power,
            l1=self.l1_regularization_strength,
            l2=self.l2_regularization_strength,
            l2_shrinkage=self.l2_shrinkage_regularization_strength,
            beta=self.beta,
        )
