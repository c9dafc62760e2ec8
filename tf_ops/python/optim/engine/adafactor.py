"""Adafactor's step, which first brings the factored moment up to date."""

import math

import tensorflow as tf

from tf_ops.python import gen_training_ops
from tf_ops.python.optim import step
from tf_ops.python.optim.algorithms import adaptive
from tf_ops.python.optim.engine.algorithm import Fused, Step
from tf_ops.python.optim.engine.dense_gradient import effective, remaining
from tf_ops.python.optim.keras.optimizer import WHOLE_VARIABLES
from tf_ops.python.optim.options import Options
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime import devices, gradients
from tf_ops.python.runtime.distribute import by_device
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.types import Gradient, Write


class AdafactorStep(Fused):
    """It goes between a stock Adafactor and the front end's base class."""

    beta_2_decay: float
    epsilon_1: float
    epsilon_2: float
    clip_threshold: float
    _writes_before_rule = True
    _why_not_lazy = WHOLE_VARIABLES

    def _factors(self, var: tf.Variable) -> tuple[tf.Variable, tf.Variable]:
        """The estimates by row and by column."""
        raise NotImplementedError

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
        row, column = self._factors(var)
        for moment, (local_row, local_column, local_grad) in by_device(
            self._slot(var, self._stored_as.get("v", "v")), row, column, grad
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
