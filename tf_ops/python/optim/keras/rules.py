"""Each algorithm's `_rule`, for a class of either Keras, whose arguments have the same names."""

from typing import Any

import tensorflow as tf

from tf_ops.python.optim.algorithms import adam as adam_family
from tf_ops.python.optim.algorithms import adaptive, descent
from tf_ops.python.optim.engine.algorithm import Step
from tf_ops.python.optim.engine.groups import Group
from tf_ops.python.optim.engine.variables import unwrap
from tf_ops.python.optim.rule import Rule


def moments(optimizer: Any, step: Step) -> adam_family.Moments:
    return adam_family.Moments(step.lr, optimizer.beta_1, optimizer.beta_2, optimizer.epsilon)


def adam(optimizer: Any, step: Step) -> Rule:
    powers = step.powers(optimizer.beta_1, optimizer.beta_2)
    return adam_family.adam(
        moments(optimizer, step),
        powers,
        amsgrad=optimizer.amsgrad,
        adaptive_epsilon=getattr(optimizer, "adaptive_epsilon", False),
    )


def rmsprop(optimizer: Any, step: Step) -> Rule:
    return adaptive.rmsprop(
        lr=step.lr,
        rho=optimizer.rho,
        epsilon=optimizer.epsilon,
        momentum=optimizer.momentum if optimizer.momentum > 0 else None,
        centered=optimizer.centered,
    )


def adagrad(optimizer: Any, step: Step) -> Rule:
    return adaptive.keras_adagrad(lr=step.lr, epsilon=optimizer.epsilon)


def adadelta(optimizer: Any, step: Step) -> Rule:
    return adaptive.adadelta(lr=step.lr, rho=optimizer.rho, epsilon=optimizer.epsilon)


def adamax(optimizer: Any, step: Step) -> Rule:
    (power,) = step.powers(optimizer.beta_1)
    return adam_family.adamax(moments(optimizer, step), beta1_power=power)


def nadam_momentum(optimizer: Any, number: tf.Tensor) -> tf.Tensor:
    """That of the step with this number, in the number's dtype."""
    beta1, base = (tf.cast(unwrap(x), number.dtype) for x in (optimizer.beta_1, 0.96))
    return beta1 * (1 - 0.5 * base**number)


def nadam(optimizer: Any, step: Step, product: tf.Variable) -> Rule:
    """`product` is that of the momenta up to this step's."""
    beta1, beta2 = step.rounded(optimizer.beta_1), step.rounded(optimizer.beta_2)
    number = step.rounded(step.number)
    return adam_family.nadam(
        adam_family.Moments(step.lr, beta1, beta2, optimizer.epsilon),
        beta2_power=beta2**number,
        mu=nadam_momentum(optimizer, number),
        mu_next=nadam_momentum(optimizer, number + 1),
        mu_product=product,
    )


def lion(optimizer: Any, step: Step) -> Rule:
    beta1, beta2 = step.rounded(optimizer.beta_1), step.rounded(optimizer.beta_2)
    return descent.lion(lr=step.lr, beta1=beta1, beta2=beta2)


def ftrl(optimizer: Any, step: Step) -> Rule:
    return adaptive.ftrl(
        lr=step.lr,
        lr_power=optimizer.learning_rate_power,
        l1=optimizer.l1_regularization_strength,
        l2=optimizer.l2_regularization_strength,
        l2_shrinkage=optimizer.l2_shrinkage_regularization_strength,
        beta=optimizer.beta,
    )


def check_ftrl_group(optimizer: Any, group: Group) -> None:
    if group.rate_multiplier == 0:
        raise ValueError("Ftrl divides by its rate, so `rate_multiplier` cannot be 0.")


def rowwise_adagrad(optimizer: Any, whole: Step) -> list[Rule]:
    """As `_rules`. A vector takes plain Adagrad's step."""
    rules = {
        by_row: adaptive.adagrad(lr=whole.lr, epsilon=optimizer.epsilon, by_row=by_row)
        for by_row in (False, True)
    }
    return [rules[var.shape.rank >= 2] for var in whole.variables]
