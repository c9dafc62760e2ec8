"""Adafactor's step, which first brings the factored moment up to date."""

import math

import tensorflow as tf

from tf_ops.python import gen_training_ops
from tf_ops.python.optim import step
from tf_ops.python.optim.algorithms import adaptive
from tf_ops.python.optim.engine.algorithm import Step
from tf_ops.python.optim.engine.dense_gradient import effective, remaining
from tf_ops.python.optim.engine.slots import Slot
from tf_ops.python.optim.options import Options
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime import devices, gradients
from tf_ops.python.runtime.distribute import by_device
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.types import Gradient, Write

FACTORS = Slot("r", extent="factor"), Slot("c", extent="factor")  # By row, and by column.


def apply(whole: Step, grads: list[Gradient], options: Options) -> list[Write]:
    variables, rules = whole.variables, whole.rules()
    if options.l2_penalty is not None:  # ResourceFactorMoment does not see the variable.
        grads = [effective(grads[i], var, options.at(i)) for i, var in enumerate(variables)]
        options = remaining(options)
    factored = {rule: adaptive.factored(rule) for rule in rules}
    updates = []
    for i, (rule, grad, var) in enumerate(zip(rules, grads, variables, strict=True)):
        if var.shape.rank >= 2:
            slots = (whole.algorithm.slots["v"], *FACTORS)
            _factor_moment([whole.slots.get(var, x.name) for x in slots], grad, rule, options.at(i))
            rule = factored[rule]
        updates.append(whole.update(rule, var, grad, options))
    return step.apply(updates, options)


def _factor_moment(slots: list[tf.Variable], grad: Gradient, rule: Rule, options: Options) -> None:
    hypers = {"grad_scale": 1.0, "clip_value": math.inf, **rule.hypers, **options.numbers()}
    names = ("grad_scale", "clip_value", "beta2", "epsilon1")
    scalars = tf.stack([float64(hypers[name]) for name in names])
    for moment, (row, column, local_grad) in by_device(*slots, grad):
        values, indices = gradients.split(local_grad)
        if indices is not None:
            values, indices = devices.padded(values, indices, moment.device)
        with tf.device(moment.device):
            devices.run(
                gen_training_ops.resource_factor_moment,
                moment.device,
                row=row.handle,
                column=column.handle,
                moment=moment.handle,
                grad=values,
                scalars=scalars,
                bfloat16_moment=moment.dtype == tf.bfloat16,
                indices=[] if indices is None else [indices],
            )
