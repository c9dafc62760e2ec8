"""The twins of Keras 3's elementwise optimizers. Each inherits its arguments from stock."""

from collections.abc import Sequence

import keras
import tensorflow as tf
from keras import optimizers as stock

from tf_ops.python.compat import private_keras
from tf_ops.python.optim.algorithms import descent
from tf_ops.python.optim.engine.algorithm import Step
from tf_ops.python.optim.engine.update import PreparedUpdate
from tf_ops.python.optim.engine.variables import AnyVariable, unwrap
from tf_ops.python.optim.keras import rules
from tf_ops.python.optim.keras3.base import FusedKeras3
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.twins import twin_of
from tf_ops.python.runtime.keras_names import register


@register
@twin_of(stock.Adam)
class Adam(stock.Adam, FusedKeras3):
    """`keras.optimizers.Adam`, fused. With `lazy=True` only rows with a gradient change."""

    _rule = rules.adam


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
    _rule = rules.rmsprop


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
    _rule = rules.adagrad


@register
@twin_of(stock.Adadelta)
class Adadelta(stock.Adadelta, FusedKeras3):
    """`keras.optimizers.Adadelta`, fused. With `lazy=True` only rows with a gradient change."""

    _stored_as = {"accum": "accumulated_grad", "accum_update": "accumulated_delta_var"}
    _rule = rules.adadelta


@register
@twin_of(stock.Adamax)
class Adamax(stock.Adamax, FusedKeras3):
    """`keras.optimizers.Adamax`, fused. With `lazy=True` only rows with a gradient change."""

    _stored_as = {"m": "momentum", "v": "norm"}
    _rule = rules.adamax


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

    def _after_loading(self) -> None:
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

    def _begin_update(self, update: PreparedUpdate) -> None:
        product = private_keras.nadam_product(self).value
        number = tf.cast(unwrap(self.iterations) + 1, product.dtype)
        product.assign(self._next_product(product, number))

    def _rule(self, step: Step) -> Rule:
        return rules.nadam(self, step, private_keras.nadam_product(self).value)


@register
@twin_of(stock.Lion)
class Lion(stock.Lion, FusedKeras3):
    """`keras.optimizers.Lion`, fused. With `lazy=True` only rows with a gradient change."""

    _rule = rules.lion


@register
@twin_of(stock.Ftrl)
class Ftrl(stock.Ftrl, FusedKeras3):
    """`keras.optimizers.Ftrl`, fused.

    As in stock, the first step sets rows without a gradient to zero. `lazy=True` leaves them alone.
    """

    _stored_as = {"accum": "accumulator", "linear": "linear"}

    _check_group = rules.check_ftrl_group
    _rule = rules.ftrl
