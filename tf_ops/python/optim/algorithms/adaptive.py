"""The algorithms that divide by a sum or an average of squared gradients."""

from dataclasses import replace

import tensorflow as tf

from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.types import Scalar


def adagrad(*, lr: Scalar, epsilon: Scalar = 0.0, by_row: bool = False) -> Rule:
    """With epsilon outside the root. `by_row` keeps one accumulator for each row."""
    return Rule("rowwise_adagrad" if by_row else "adagrad", {"lr": lr, "epsilon": epsilon})


def keras_adagrad(*, lr: Scalar, epsilon: Scalar) -> Rule:
    """With epsilon inside the root."""
    return Rule("keras_adagrad", {"lr": lr, "epsilon": epsilon})


def adagrad_da(*, lr: Scalar, l1: Scalar, l2: Scalar, step: Scalar) -> Rule:
    return Rule("adagrad_da", {"lr": lr, "l1": l1, "l2": l2, "step": step})


def proximal_adagrad(*, lr: Scalar, l1: Scalar, l2: Scalar) -> Rule:
    return Rule("proximal_adagrad", {"lr": lr, "l1": l1, "l2": l2})


def ftrl(
    *,
    lr: Scalar,
    lr_power: Scalar,
    l1: Scalar,
    l2: Scalar,
    l2_shrinkage: Scalar,
    beta: Scalar | None = None,
) -> Rule:
    """`beta` is None where `l2` includes it already."""
    if beta is not None:
        l2 = float64(l2) + float64(beta) / (2 * float64(lr))
    return Rule(
        "ftrl", {"lr": lr, "lr_power": lr_power, "l1": l1, "l2": l2, "l2_shrinkage": l2_shrinkage}
    )


def adadelta(*, lr: Scalar, rho: Scalar, epsilon: Scalar) -> Rule:
    return Rule("adadelta", {"lr": lr, "rho": rho, "epsilon": epsilon})


def rmsprop(
    *,
    lr: Scalar,
    rho: Scalar,
    epsilon: Scalar,
    momentum: Scalar | None,
    centered: bool,
    epsilon_outside: bool = False,
) -> Rule:
    """Without momentum there is no slot for it, and epsilon may stand outside the root."""
    hypers = {"lr": lr, "rho": rho}
    if momentum is not None:
        name = "centered_rmsprop" if centered else "rmsprop"
        return Rule(name, hypers | {"epsilon": epsilon, "momentum": momentum})
    name = "plain_centered_rmsprop" if centered else "plain_rmsprop"
    return Rule(name, hypers | {"outer_epsilon" if epsilon_outside else "epsilon": epsilon})


def adafactor(
    *,
    lr: tf.Tensor,
    step: tf.Tensor,
    beta2_decay: Scalar,
    epsilon1: Scalar,
    epsilon2: Scalar,
    clip_threshold: Scalar,
) -> Rule:
    """For a variable of rank 0 or 1. `lr` and `step` have the dtype of the arithmetic."""
    hypers = {
        "lr": tf.minimum(lr, 1 / tf.sqrt(step)),
        "beta2": 1 - step**beta2_decay,
        "epsilon1": epsilon1,
        "epsilon2": epsilon2,
        "clip_threshold": clip_threshold,
    }
    return Rule("adafactor", hypers)


def factored(rule: Rule) -> Rule:
    """Adafactor for a higher rank, after ResourceFactorMoment."""
    return replace(rule, name="factored_adafactor")
