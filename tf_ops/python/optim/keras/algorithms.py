"""The algorithms of the optimizers that both Kerases have, whose arguments have the same names.

Each takes the optimizer. Where the two Kerases name a slot differently, it also takes the names.
"""

from collections.abc import Callable, Mapping

import keras
import tensorflow as tf

from tf_ops.python.optim.algorithms import adam as adam_family
from tf_ops.python.optim.algorithms import adaptive, descent
from tf_ops.python.optim.engine import adafactor as factored
from tf_ops.python.optim.engine.algorithm import Algorithm, Step
from tf_ops.python.optim.engine.groups import Group
from tf_ops.python.optim.engine.slots import Slot, named
from tf_ops.python.optim.engine.variables import unwrap
from tf_ops.python.optim.rule import Rule

Slots = Mapping[str, Slot]


def moments(optimizer: keras.Optimizer, step: Step) -> adam_family.Moments:
    return adam_family.Moments(step.lr, optimizer.beta_1, optimizer.beta_2, optimizer.epsilon)


def adam(optimizer: keras.Optimizer, slots: Slots) -> Algorithm:
    def rule(step: Step) -> Rule:
        return adam_family.adam(
            moments(optimizer, step),
            step.powers(optimizer.beta_1, optimizer.beta_2),
            amsgrad=optimizer.amsgrad,
            adaptive_epsilon=getattr(optimizer, "adaptive_epsilon", False),
        )

    return Algorithm(rule, slots)


def sgd(optimizer: keras.Optimizer, momentum_slot: str | None) -> Algorithm:
    def rule(step: Step) -> Rule:
        momentum = step.rounded(optimizer.momentum) if momentum_slot else None
        return descent.sgd(lr=step.lr, momentum=momentum, nesterov=optimizer.nesterov)

    slots = named(accum=momentum_slot) if momentum_slot else {}
    return Algorithm(rule, slots, zero_gradient_changes_nothing=not slots)


def rmsprop(optimizer: keras.Optimizer) -> Algorithm:
    def rule(step: Step) -> Rule:
        return adaptive.rmsprop(
            lr=step.lr,
            rho=optimizer.rho,
            epsilon=optimizer.epsilon,
            momentum=optimizer.momentum if optimizer.momentum > 0 else None,
            centered=optimizer.centered,
        )

    slots = named(ms="velocity")
    slots |= named(mg="average_gradient") if optimizer.centered else {}
    slots |= named(mom="momentum") if optimizer.momentum > 0 else {}
    return Algorithm(rule, slots)


def adagrad(optimizer: keras.Optimizer) -> Algorithm:
    return Algorithm(
        lambda step: adaptive.keras_adagrad(lr=step.lr, epsilon=optimizer.epsilon),
        {"accum": Slot("accumulator", optimizer.initial_accumulator_value)},
        zero_gradient_changes_nothing=True,
    )


def rowwise_adagrad(optimizer: keras.Optimizer) -> Algorithm:
    return Algorithm(
        lambda step: adaptive.adagrad(lr=step.lr, epsilon=optimizer.epsilon, by_row=step.by_row),
        {"accum": Slot("accumulator", optimizer.initial_accumulator_value, "row")},
        zero_gradient_changes_nothing=True,
    )


def adadelta(optimizer: keras.Optimizer) -> Algorithm:
    return Algorithm(
        lambda step: adaptive.adadelta(lr=step.lr, rho=optimizer.rho, epsilon=optimizer.epsilon),
        named(accum="accumulated_grad", accum_update="accumulated_delta_var"),
    )


def adamax(optimizer: keras.Optimizer, slots: Slots) -> Algorithm:
    def rule(step: Step) -> Rule:
        (power,) = step.powers(optimizer.beta_1)
        return adam_family.adamax(moments(optimizer, step), beta1_power=power)

    return Algorithm(rule, slots)


def nadam_momentum(optimizer: keras.Optimizer, number: tf.Tensor) -> tf.Tensor:
    """That of the step with this number, in the number's dtype."""
    beta1, base = (tf.cast(unwrap(x), number.dtype) for x in (optimizer.beta_1, 0.96))
    return beta1 * (1 - 0.5 * base**number)


def keras_3_nadam_factor(optimizer: keras.Optimizer, number: tf.Tensor) -> tf.Tensor:
    """The momentum again. For the product, Keras 3 does not round its constants to float32."""
    return optimizer.beta_1 * (1 - 0.5 * 0.96**number)


def nadam(
    optimizer: keras.Optimizer,
    slots: Slots,
    product: Callable[[], tf.Variable],
    factor: Callable[[keras.Optimizer, tf.Tensor], tf.Tensor] = nadam_momentum,
) -> Algorithm:
    """`product` gives the variable that holds the product of each step's `factor`."""

    def begin(_: object) -> None:
        number = tf.cast(unwrap(optimizer.iterations) + 1, product().dtype)
        product().assign(product() * factor(optimizer, number))

    def rule(step: Step) -> Rule:
        beta1, beta2 = step.rounded(optimizer.beta_1), step.rounded(optimizer.beta_2)
        number = step.rounded(step.number)
        return adam_family.nadam(
            adam_family.Moments(step.lr, beta1, beta2, optimizer.epsilon),
            beta2_power=beta2**number,
            mu=nadam_momentum(optimizer, number),
            mu_next=nadam_momentum(optimizer, number + 1),
            mu_product=product(),
        )

    return Algorithm(rule, slots, begin=begin)


def lion(optimizer: keras.Optimizer, slots: Slots) -> Algorithm:
    def rule(step: Step) -> Rule:
        beta1, beta2 = step.rounded(optimizer.beta_1), step.rounded(optimizer.beta_2)
        return descent.lion(lr=step.lr, beta1=beta1, beta2=beta2)

    return Algorithm(rule, slots)


def ftrl(optimizer: keras.Optimizer) -> Algorithm:
    def rule(step: Step) -> Rule:
        return adaptive.ftrl(
            lr=step.lr,
            lr_power=optimizer.learning_rate_power,
            l1=optimizer.l1_regularization_strength,
            l2=optimizer.l2_regularization_strength,
            l2_shrinkage=optimizer.l2_shrinkage_regularization_strength,
            beta=optimizer.beta,
        )

    accumulator = Slot("accumulator", optimizer.initial_accumulator_value)
    return Algorithm(rule, {"accum": accumulator, "linear": Slot("linear")})


def check_ftrl_group(group: Group) -> None:
    if group.rate_multiplier == 0:
        raise ValueError("Ftrl divides by its rate, so `rate_multiplier` cannot be 0.")


def adafactor(optimizer: keras.Optimizer, slots: Slots) -> Algorithm:
    def rule(step: Step) -> Rule:  # Stock caps the rate whatever `relative_step` says.
        return adaptive.adafactor(
            lr=step.rounded(step.lr),
            step=step.rounded(step.number),
            beta2_decay=optimizer.beta_2_decay,
            epsilon1=optimizer.epsilon_1,
            epsilon2=step.rounded(optimizer.epsilon_2),
            clip_threshold=optimizer.clip_threshold,
        )

    return Algorithm(rule, slots, apply=factored.apply)
