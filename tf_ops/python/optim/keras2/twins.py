"""The twins of `tf_keras.optimizers`. Each inherits its arguments and slots from stock."""

from typing import Any

import tensorflow as tf
from tf_keras import optimizers as stock

from tf_ops.python.compat import private_tf_keras
from tf_ops.python.optim.algorithms import descent
from tf_ops.python.optim.engine.adafactor import AdafactorStep
from tf_ops.python.optim.engine.algorithm import Step
from tf_ops.python.optim.engine.update import PreparedUpdate
from tf_ops.python.optim.keras import rules
from tf_ops.python.optim.keras2.base import FusedKeras2
from tf_ops.python.optim.keras2.state import register
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.twins import twin_of
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.types import Variables


@register
@twin_of(stock.Adam)
class Adam(stock.Adam, FusedKeras2):
    """`tf_keras.optimizers.Adam`, fused."""

    _rule = rules.adam

    def get_config(self) -> dict[str, Any]:
        """Stock's leaves `adaptive_epsilon` out, so a loaded model would train without it."""
        is_adaptive = getattr(self, "adaptive_epsilon", False)
        return super().get_config() | ({"adaptive_epsilon": True} if is_adaptive else {})


@register
@twin_of(stock.AdamW)
class AdamW(stock.AdamW, FusedKeras2):
    """`tf_keras.optimizers.AdamW`, fused. Its first argument is the rate.

    That of `tf_ops.legacy.AdamW`, which stands in for TensorFlow Addons' class, is the decay.
    """

    _rule = rules.adam


@register
@twin_of(stock.SGD)
class SGD(stock.SGD, FusedKeras2):
    """`tf_keras.optimizers.SGD`, fused.

    Stock keeps the last step in a slot even without momentum, so only `lazy=True` spares a visit
    to every row.
    """

    _stored_as = {"accum": "m"}

    def _rule(self, step: Step) -> Rule:
        return descent.sgd(lr=step.lr, momentum=step.rounded(self.momentum), nesterov=self.nesterov)


@register
@twin_of(stock.RMSprop)
class RMSprop(stock.RMSprop, FusedKeras2):
    """`tf_keras.optimizers.RMSprop`, fused."""

    _stored_as = {"ms": "velocity", "mg": "average_gradient", "mom": "momentum"}
    _rule = rules.rmsprop


@register
@twin_of(stock.Adagrad)
class Adagrad(stock.Adagrad, FusedKeras2):
    """`tf_keras.optimizers.Adagrad`, fused."""

    _stored_as = {"accum": "accumulator"}
    _zero_gradient_changes_nothing = True
    _rule = rules.adagrad


@register
@twin_of(stock.Adadelta)
class Adadelta(stock.Adadelta, FusedKeras2):
    """`tf_keras.optimizers.Adadelta`, fused."""

    _stored_as = {"accum": "accumulated_grad", "accum_update": "accumulated_delta_var"}
    _rule = rules.adadelta


@register
@twin_of(stock.Adamax)
class Adamax(stock.Adamax, FusedKeras2):
    """`tf_keras.optimizers.Adamax`, fused."""

    _stored_as = {"v": "u"}
    _rule = rules.adamax


@register
@twin_of(stock.Nadam)
class Nadam(stock.Nadam, FusedKeras2):
    """`tf_keras.optimizers.Nadam`, fused."""

    _writes_before_rule = True

    def build(self, var_list: Variables) -> None:
        super().build(var_list)
        dtype = private_tf_keras.nadam_product(self).dtype
        if dtype != compute_dtype(dtype):
            private_tf_keras.replace_nadam_product(self, tf.Variable(1.0, trainable=False))

    def _begin_update(self, update: PreparedUpdate) -> None:
        product = private_tf_keras.nadam_product(self)
        product.assign(
            product * rules.nadam_momentum(self, tf.cast(self.iterations + 1, product.dtype))
        )

    def _rule(self, step: Step) -> Rule:
        return rules.nadam(self, step, private_tf_keras.nadam_product(self))


@register
@twin_of(stock.Ftrl)
class Ftrl(stock.Ftrl, FusedKeras2):
    """`tf_keras.optimizers.Ftrl`, fused.

    As in stock, the first step sets rows without a gradient to zero. `lazy=True` leaves them alone.
    """

    _stored_as = {"accum": "accumulator"}
    _check_group = rules.check_ftrl_group
    _rule = rules.ftrl


@register
@twin_of(stock.Lion)
class Lion(stock.Lion, FusedKeras2):
    """`tf_keras.optimizers.Lion`, fused."""

    _rule = rules.lion


@register
@twin_of(stock.Adafactor)
class Adafactor(stock.Adafactor, AdafactorStep, FusedKeras2):
    """`tf_keras.optimizers.Adafactor`, fused."""

    def _factors(self, var: tf.Variable) -> tuple[tf.Variable, tf.Variable]:
        return private_tf_keras.adafactor_factors(self, var)
