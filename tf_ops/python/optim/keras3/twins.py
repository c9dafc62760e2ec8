"""The twins of Keras 3's elementwise optimizers. Each inherits its arguments from stock.

All also take the options of `OptimizerState`, such as `lazy=True`.
"""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import optimizers as stock

from tf_ops.python.compat import private_keras
from tf_ops.python.optim.keras3.base import FusedOptimizer, register
from tf_ops.python.optim.keras3.exclusions import unwrap
from tf_ops.python.optim.step import Rule, float64


def rounded(value: Any, dtype: tf.DType) -> tf.Tensor:
    """The value as `keras.ops.cast` gives it: a Python float passes through float32."""
    return tf.cast(unwrap(value), dtype)


def power(beta: Any, step: tf.Tensor) -> tf.Tensor:
    """beta**step in the step's dtype. Stock rounds so, and the bias correction magnifies that."""
    return tf.pow(rounded(beta, step.dtype), step)


def adam_hypers(lr: Any, beta1: Any, beta2: Any, epsilon: Any, step: tf.Tensor) -> dict[str, Any]:
    powers = {"beta1_power": power(beta1, step), "beta2_power": power(beta2, step)}
    return {"lr": lr, "beta1": beta1, "beta2": beta2, "epsilon": epsilon, **powers}


@register
class Adam(stock.Adam, FusedOptimizer):
    """`keras.optimizers.Adam`, fused. With `lazy=True` only rows with a gradient change."""

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        hypers = adam_hypers(lr, self.beta_1, self.beta_2, self.epsilon, self._step(dtype))
        if self.amsgrad:
            return Rule("amsgrad", ["momentum", "velocity", "velocity_hat"], hypers)
        return Rule("adam", ["momentum", "velocity"], hypers)


@register
class AdamW(stock.AdamW, Adam):
    """`keras.optimizers.AdamW`, fused: Adam after `var -= learning_rate * weight_decay * var`.

    With `lazy=True` only rows with a gradient change.
    """


@register
class RMSprop(stock.RMSprop, FusedOptimizer):
    """`keras.optimizers.RMSprop`, fused. With `lazy=True` only rows with a gradient change."""

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        rule = Rule("rmsprop", ["velocity"], {"lr": lr, "rho": self.rho, "epsilon": self.epsilon})
        if self.centered:
            rule.name, rule.slots = "centered_rmsprop", ["average_gradient", "velocity"]
        if self.momentum > 0:
            rule.slots = [*rule.slots, "momentum"]
            rule.hypers["momentum"] = self.momentum
        else:
            rule.name = f"plain_{rule.name}"
        return rule


@register
class SGD(stock.SGD, FusedOptimizer):
    """`keras.optimizers.SGD`, fused. With `lazy=True` only rows with a gradient change."""

    @property
    def _zero_gradient_changes_nothing(self) -> bool:  # type: ignore[override]
        return bool(self.momentum == 0)

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        if self.momentum == 0:
            return Rule("gradient_descent", [], {"lr": lr})
        name = "keras_nesterov_momentum" if self.nesterov else "keras_momentum"
        return Rule(name, ["momentum"], {"lr": lr, "momentum": rounded(self.momentum, dtype)})


@register
class Adagrad(stock.Adagrad, FusedOptimizer):
    """`keras.optimizers.Adagrad`, fused. With `lazy=True` only rows with a gradient decay."""

    _zero_gradient_changes_nothing = True

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        return Rule("keras_adagrad", ["accumulator"], {"lr": lr, "epsilon": self.epsilon})


@register
class Adadelta(stock.Adadelta, FusedOptimizer):
    """`keras.optimizers.Adadelta`, fused. With `lazy=True` only rows with a gradient change."""

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        hypers = {"lr": lr, "rho": self.rho, "epsilon": self.epsilon}
        return Rule("adadelta", ["accumulated_grad", "accumulated_delta_var"], hypers)


@register
class Adamax(stock.Adamax, FusedOptimizer):
    """`keras.optimizers.Adamax`, fused. With `lazy=True` only rows with a gradient change."""

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        hypers = {"lr": lr, "beta1": self.beta_1, "beta2": self.beta_2, "epsilon": self.epsilon}
        hypers["beta1_power"] = power(self.beta_1, self._step(dtype))
        return Rule("adamax", ["momentum", "norm"], hypers)


@register
class Nadam(stock.Nadam, FusedOptimizer):
    """`keras.optimizers.Nadam`, fused. With `lazy=True` only rows with a gradient change."""

    _writes_before_rule = True

    def build(self, var_list: Sequence[Any]) -> None:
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
        product.assign(self._next_product(product, self._step(product.dtype)))

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        step = self._step(dtype)
        beta1, beta2, epsilon = (
            rounded(self.beta_1, dtype),
            rounded(self.beta_2, dtype),
            self.epsilon,
        )
        hypers = {"lr": lr, "beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        hypers |= {
            "beta2_power": power(beta2, step),
            "mu": beta1 * (1 - 0.5 * power(0.96, step)),
            "mu_next": beta1 * (1 - 0.5 * power(0.96, step + 1)),
            "mu_product": private_keras.nadam_product(self).value,
        }
        return Rule("nadam", ["momentum", "velocity"], hypers)


@register
class Lion(stock.Lion, FusedOptimizer):
    """`keras.optimizers.Lion`, fused. With `lazy=True` only rows with a gradient change."""

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        betas = {"beta1": rounded(self.beta_1, dtype), "beta2": rounded(self.beta_2, dtype)}
        return Rule("lion", ["momentum"], {"lr": lr, **betas})


@register
class Ftrl(stock.Ftrl, FusedOptimizer):
    """`keras.optimizers.Ftrl`, fused.

    As in stock, the first step sets rows without a gradient to zero. `lazy=True` leaves them alone.
    """

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        hypers = {
            "lr": lr,
            "l1": self.l1_regularization_strength,
            "l2": self.l2_regularization_strength + self.beta / (2 * float64(lr)),
            "l2_shrinkage": self.l2_shrinkage_regularization_strength,
            "lr_power": self.learning_rate_power,
        }
        return Rule("ftrl", ["accumulator", "linear"], hypers)
