"""Gradient descent, with momentum or by signs."""

from collections.abc import Sequence

from tf_ops.python.optim.options import Hyper, masked
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.types import Scalar


def gradient_descent(*, lr: Scalar) -> Rule:
    return Rule("gradient_descent", {"lr": lr})


def momentum(*, lr: Scalar, momentum: Scalar, nesterov: bool) -> Rule:
    """TensorFlow 1's, whose slot sums gradients."""
    name = "nesterov_momentum" if nesterov else "momentum"
    return Rule(name, {"lr": lr, "momentum": momentum})


def sgd(*, lr: Scalar, momentum: Scalar | None, nesterov: bool) -> Rule:
    """Keras's, whose slot sums steps. Without momentum there is none."""
    if momentum is None:
        return gradient_descent(lr=lr)
    name = "keras_nesterov_momentum" if nesterov else "keras_momentum"
    return Rule(name, {"lr": lr, "momentum": momentum})


def lars(
    *,
    lr: Scalar,
    momentum: Scalar,
    trust: Scalar,
    epsilon: Scalar,
    weight_decay: Hyper,
    nesterov: bool,
    adapted: Sequence[bool],
) -> Rule:
    hypers = {"lr": lr, "momentum": momentum, "trust": trust, "epsilon": epsilon}
    flags = {"adapt": masked(1.0, adapted), "nesterov": float(nesterov)}
    return Rule("lars", {**hypers, **flags, "weight_decay": weight_decay})


def proximal_gradient_descent(*, lr: Scalar, l1: Scalar, l2: Scalar) -> Rule:
    return Rule("proximal_gradient_descent", {"lr": lr, "l1": l1, "l2": l2})


def lion(*, lr: Scalar, beta1: Scalar, beta2: Scalar) -> Rule:
    return Rule("lion", {"lr": lr, "beta1": beta1, "beta2": beta2})


def add_sign(*, lr: Scalar, alpha: Scalar, sign_decay: Scalar, beta: Scalar) -> Rule:
    return Rule("add_sign", {"lr": lr, "alpha": alpha, "sign_decay": sign_decay, "beta": beta})


def power_sign(*, lr: Scalar, logbase: Scalar, sign_decay: Scalar, beta: Scalar) -> Rule:
    hypers = {"lr": lr, "logbase": logbase, "sign_decay": sign_decay, "beta": beta}
    return Rule("power_sign", hypers)
