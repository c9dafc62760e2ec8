"""The twins of Keras 3's optimizers whose step depends on norms of the whole variable."""

import math

import tensorflow as tf
from keras import optimizers as stock

from tf_ops.python import gen_training_ops
from tf_ops.python.compat import private_keras
from tf_ops.python.optim import step
from tf_ops.python.optim.algorithms import adam, adaptive
from tf_ops.python.optim.keras3.base import FusedKeras3, Step
from tf_ops.python.optim.keras3.dense_gradient import effective, remaining
from tf_ops.python.optim.keras3.twins import moments
from tf_ops.python.optim.options import Options
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.twins import twin_of
from tf_ops.python.runtime import devices, gradients
from tf_ops.python.runtime.distribute import by_device
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.types import Gradient, Write


@register
@twin_of(stock.Lamb)
class Lamb(stock.Lamb, FusedKeras3):
    """`keras.optimizers.Lamb`, fused. Weights decay before the step; `LAMB` decays inside it."""

    _elementwise = False

    def _rule(self, step: Step) -> Rule:
        return adam.lamb(moments(self, step), step.powers(self.beta_1, self.beta_2))


@register
@twin_of(stock.Adafactor)
class Adafactor(stock.Adafactor, FusedKeras3):
    """`keras.optimizers.Adafactor`, fused."""

    _writes_before_rule = True
    _elementwise = False

    def _rule(self, step: Step) -> Rule:
        """Stock caps the rate whatever `relative_step` says."""
        return adaptive.adafactor(
            lr=step.rounded(step.lr),
            step=step.rounded(step.number),
            beta2_decay=self.beta_2_decay,
            epsilon1=self.epsilon_1,
            epsilon2=step.rounded(self.epsilon_2),
            clip_threshold=self.clip_threshold,
        )

    def _apply_rules(self, whole: Step, grads: list[Gradient], options: Options) -> list[Write]:
        variables, rules = whole.variables, self._rules(whole)
        if options.l2_penalty is not None:  # ResourceFactorMoment does not see the variable.
            grads = [effective(grads[i], var, options.at(i)) for i, var in enumerate(variables)]
            options = remaining(options)
        factored = {rule: adaptive.factored(rule) for rule in rules}
        updates = []
        for i, (rule, grad, var) in enumerate(zip(rules, grads, variables, strict=True)):
            if var.shape.rank >= 2:
                self._factor_moment(grad, var, rule, options.at(i))
                rule = factored[rule]
            updates.append(self._make_update(rule, var, grad, options))
        return step.apply(updates, options)

    def _factor_moment(
        self, grad: Gradient, var: tf.Variable, rule: Rule, options: Options
    ) -> None:
        hypers = {"grad_scale": 1.0, "clip_value": math.inf, **rule.hypers, **options.numbers()}
        names = ("grad_scale", "clip_value", "beta2", "epsilon1")
        scalars = tf.stack([float64(hypers[name]) for name in names])
        row, column = (factor.value for factor in private_keras.adafactor_factors(self, var))
        for moment, (local_row, local_column, local_grad) in by_device(
            self._slot(var, "velocity"), row, column, grad
        ):
            values, indices = gradients.split(local_grad)
            if indices is not None:
                values, indices = devices.padded(values, indices, moment.device)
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
