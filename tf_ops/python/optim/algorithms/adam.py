"""Adam and its variants. `step` counts from 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tf_ops.python.optim.options import Hyper, masked
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.types import Scalar


@dataclass(frozen=True)
class Moments:
    """What all of them take."""

    lr: Scalar
    beta1: Scalar
    beta2: Scalar
    epsilon: Scalar

    def hypers(self, **others: Hyper) -> dict[str, Hyper]:
        return vars(self) | others

    def powers(self, step: Scalar) -> tuple[tf.Tensor, tf.Tensor]:
        """Of both betas, in float64."""
        return float64(self.beta1) ** float64(step), float64(self.beta2) ** float64(step)


Powers = tuple[Scalar, Scalar]  # beta1**step and beta2**step, as the front end rounds them.
NO_BIAS_CORRECTION: Powers = (0.0, 0.0)


def adam(
    moments: Moments, powers: Powers, *, amsgrad: bool = False, adaptive_epsilon: bool = False
) -> Rule:
    """`adaptive_epsilon` adds epsilon to the corrected root, as the paper's algorithm does."""
    hypers = moments.hypers(beta1_power=powers[0], beta2_power=powers[1])
    if adaptive_epsilon:
        hypers["epsilon"] = float64(moments.epsilon) * tf.sqrt(1 - float64(powers[1]))
    return Rule("amsgrad" if amsgrad else "adam", hypers)


def nesterov_adam(moments: Moments, powers: Powers) -> Rule:
    """tf.contrib's Nadam."""
    return Rule("nesterov_adam", adam(moments, powers).hypers, "slots_only")


def nadam(
    moments: Moments, *, beta2_power: Scalar, mu: Scalar, mu_next: Scalar, mu_product: Scalar
) -> Rule:
    """Keras's, with a schedule `mu` of the momentum, and its product up to this step."""
    return Rule(
        "nadam",
        moments.hypers(beta2_power=beta2_power, mu=mu, mu_next=mu_next, mu_product=mu_product),
    )


def adamax(moments: Moments, *, beta1_power: Scalar) -> Rule:
    return Rule("adamax", moments.hypers(beta1_power=beta1_power))


def radam(moments: Moments, *, step: Scalar, amsgrad: bool, sma_threshold: Scalar = 5.0) -> Rule:
    """In rows without a gradient only the moments change."""
    hypers = moments.hypers(step=step, sma_threshold=sma_threshold)
    return Rule("radam_amsgrad" if amsgrad else "radam", hypers, "slots_only")


def adabelief(
    moments: Moments, *, step: Scalar, amsgrad: bool, rectify: bool, sma_threshold: Scalar
) -> Rule:
    hypers = moments.hypers(step=step, sma_threshold=sma_threshold, rectify=float(rectify))
    return Rule("adabelief_amsgrad" if amsgrad else "adabelief", hypers)


def yogi(
    moments: Moments, *, step: Scalar, l1: Scalar, l2: Scalar, activation: str, momentum: bool
) -> Rule:
    """Without `momentum` there is no slot for it."""
    own = {"l1": l1, "l2": l2, "smooth": float(activation == "tanh")}
    return Rule(
        "yogi" if momentum else "plain_yogi", {**adam(moments, moments.powers(step)).hypers, **own}
    )


def ademamix(moments: Moments, *, step: Scalar, beta3: Scalar, alpha: Scalar) -> Rule:
    return Rule(
        "ademamix", {**adam(moments, moments.powers(step)).hypers, "beta3": beta3, "alpha": alpha}
    )


def adan(moments: Moments, *, step: Scalar, beta3: Scalar, weight_decay: Hyper) -> Rule:
    """The decay is proximal."""
    return Rule("adan", moments.hypers(beta3=beta3, weight_decay=weight_decay, step=step))


def stable_adamw(moments: Moments, *, step: Scalar, weight_decay: Hyper) -> Rule:
    return Rule(
        "stable_adamw", {**adam(moments, moments.powers(step)).hypers, "weight_decay": weight_decay}
    )


def novograd(
    moments: Moments, *, step: Scalar, weight_decay: Hyper, grad_averaging: Any, amsgrad: bool
) -> Rule:
    """The first gradient is the whole of both averages."""
    is_later = tf.cast(float64(step) > 1, tf.float64)
    damping = is_later * tf.cast(grad_averaging, tf.float64) * float64(moments.beta1)
    own = {"lr": float64(moments.lr) * (1 - damping), "beta2": is_later * float64(moments.beta2)}
    hypers = moments.hypers(**own, weight_decay=weight_decay)
    return Rule("novograd_amsgrad" if amsgrad else "novograd", hypers)


def adabound(
    moments: Moments,
    *,
    step: Scalar,
    final_lr: Scalar,
    base_lr: float | None,
    gamma: Scalar,
    amsbound: bool,
) -> Rule:
    """Given `base_lr`, the final rate follows the rate in proportion."""
    if base_lr:
        final_lr = float64(final_lr) * float64(moments.lr) / base_lr
    hypers = moments.hypers(step=step, final_lr=final_lr, gamma=gamma)
    return Rule("amsbound" if amsbound else "adabound", hypers)


def lamb(
    moments: Moments,
    powers: Powers,
    *,
    weight_decay: Hyper = 0.0,
    decayed: Sequence[bool] = (),
    adapted: Sequence[bool] = (),
) -> Rule:
    """The decay is inside the trust ratio. The masks have a value for each variable, or none."""
    own = {
        "weight_decay": masked(weight_decay, decayed) if decayed else weight_decay,
        "adapt": masked(1.0, adapted),
    }
    return Rule("lamb", {**adam(moments, powers).hypers, **own})
