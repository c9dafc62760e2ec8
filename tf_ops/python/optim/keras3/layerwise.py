"""The twins of Keras 3's optimizers whose step depends on norms of the whole variable."""

import math
from typing import Any

import tensorflow as tf
from keras import optimizers as stock

from tf_ops.python import gen_training_ops
from tf_ops.python.compat import private_keras
from tf_ops.python.optim import step
from tf_ops.python.optim.keras3.base import FusedOptimizer, register
from tf_ops.python.optim.keras3.twins import adam_hypers, rounded
from tf_ops.python.optim.step import Gradient, Rule
from tf_ops.python.runtime import devices


@register
class Lamb(stock.Lamb, FusedOptimizer):
    """`keras.optimizers.Lamb`, fused. Weights decay before the step; `LAMB` decays inside it."""

    _elementwise = False

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        hypers = adam_hypers(lr, self.beta_1, self.beta_2, self.epsilon, self._step(dtype))
        return Rule("lamb", ["momentum", "velocity"], hypers)


@register
class Adafactor(stock.Adafactor, FusedOptimizer):
    """`keras.optimizers.Adafactor`, fused."""

    _writes_before_rule = True
    _elementwise = False

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        t = self._step(dtype)
        hypers = {
            # Stock takes this minimum whatever `relative_step` says.
            "lr": tf.minimum(rounded(lr, dtype), 1 / tf.sqrt(t)),
            "beta2": 1 - t**self.beta_2_decay,
            "epsilon1": self.epsilon_1,
            "epsilon2": rounded(self.epsilon_2, dtype),
            "clip_threshold": self.clip_threshold,
        }
        return Rule("adafactor", ["velocity"], hypers)

    def _apply_rules(
        self, lr: Any, grads: list[Gradient], variables: list[tf.Variable], options: dict[str, Any]
    ) -> list[Any]:
        whole = self._rules(lr, variables)
        factored = {rule: Rule("factored_adafactor", rule.slots, rule.hypers) for rule in whole}
        updates = []
        for i, (rule, grad, var) in enumerate(zip(whole, grads, variables, strict=True)):
            if var.shape.rank >= 2:
                self._factor_moment(grad, var, rule.hypers | step.options_of(options, i))
            updates.append(
                self._make_update(
                    factored[rule] if var.shape.rank >= 2 else rule, var, grad, options
                )
            )
        return step.apply(updates, options)

    def _factor_moment(self, grad: Gradient, var: tf.Variable, hypers: dict[str, Any]) -> None:
        hypers = {"grad_scale": 1.0, "clip_value": math.inf} | hypers
        scalars = tf.stack(
            [
                step.float64(hypers[name])
                for name in ("grad_scale", "clip_value", "beta2", "epsilon1")
            ]
        )
        row, column = (factor.value for factor in private_keras.adafactor_factors(self, var))
        for moment, (local_row, local_column, local_grad) in step.by_device(
            self._slot(var, "velocity"), row, column, grad
        ):
            values, indices = step.split(local_grad)
            with tf.device(moment.device):
                devices.run(
                    gen_training_ops.resource_factor_moment,
                    moment.device,
                    row=local_row.handle,
                    column=local_column.handle,
                    moment=moment.handle,
                    grad=values,
                    scalars=scalars,
                    bfloat16_moment=moment.dtype == tf.bfloat16,
                    indices=[] if indices is None else [indices],
                )
