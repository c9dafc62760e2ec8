"""Elementwise successors of Adam that Keras 3 lacks."""

from typing import Any

import tensorflow as tf

from tf_ops.python.optim.algorithms import adam
from tf_ops.python.optim.algorithms.schedules import warm_up_and_decay
from tf_ops.python.optim.engine.algorithm import Algorithm, Step
from tf_ops.python.optim.engine.slots import Slot, named
from tf_ops.python.optim.keras.algorithms import moments
from tf_ops.python.optim.keras3.base import Standalone
from tf_ops.python.optim.keras3.slots import adam_slots
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.ranges import FRACTION, in_range, one_of
from tf_ops.python.runtime.types import Scalar, Setting


@register
@in_range()
class AdaBelief(Standalone):
    """Adam that divides by how far the gradient strays from its average.

    As in TensorFlow Addons, it is rectified unless `rectify=False`.

    Formula, with t counting steps from 1:
        m = beta_1 * m + (1 - beta_1) * grad
        v = beta_2 * v + (1 - beta_2) * (grad - m)**2 + epsilon
        limit = 2 / (1 - beta_2) - 1
        length = limit - 2 * t * beta_2**t / (1 - beta_2**t)
        r = sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
        adaptive = r / (sqrt(v / (1 - beta_2**t)) + epsilon) if length >= sma_threshold else 1
        var -= learning_rate * (adaptive * m / (1 - beta_1**t) + weight_decay * var)

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        weight_decay: How strongly the weights decay, as in the formula.
        amsgrad: Whether to use the largest v so far in place of v.
        rectify: If False, r is 1 and v is trusted from the first step.
        sma_threshold: The `length` from which v is trusted.
        total_steps: If set, the rate rises from zero and then falls in a line until this step.
        warmup_proportion: The share of `total_steps` over which the rate rises.
        min_lr: The rate at `total_steps` and after.
        name: The optimizer's name.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.AdaBelief()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Zhuang et al., AdaBelief Optimizer: Adapting Stepsizes by the Belief in Observed Gradients,
        2020.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-14,
        weight_decay: Setting = 0.0,
        amsgrad: bool = False,
        rectify: bool = True,
        sma_threshold: float = 5.0,
        total_steps: int = 0,
        warmup_proportion: float = 0.1,
        min_lr: float = 0.0,
        name: str | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate, weight_decay=weight_decay, name=name, **kwargs
        )
        self._set_arguments(
            beta_1=beta_1,
            beta_2=beta_2,
            epsilon=epsilon,
            amsgrad=amsgrad,
            rectify=rectify,
            sma_threshold=sma_threshold,
            total_steps=total_steps,
            warmup_proportion=warmup_proportion,
            min_lr=min_lr,
        )

    def _algorithm(self) -> Algorithm:
        return Algorithm(self._rule, adam_slots(self.amsgrad), self._schedule)

    def _schedule(self, lr: Scalar, number: tf.Tensor) -> Scalar:
        return warm_up_and_decay(lr, number, self.total_steps, self.warmup_proportion, self.min_lr)

    def _rule(self, step: Step) -> Rule:
        return adam.adabelief(
            moments(self, step),
            step=step.number,
            amsgrad=self.amsgrad,
            rectify=self.rectify,
            sma_threshold=self.sma_threshold,
        )


@register
@in_range()
class Yogi(Standalone):
    """Adam whose second moment changes by bounded steps, so that its rate cannot jump.

    It also takes TensorFlow Addons' spellings `beta1` and `beta2`.

    Formula, with t counting steps from 1:
        m = beta_1 * m + (1 - beta_1) * grad
        v += (1 - beta_2) * sign(grad**2 - v) * grad**2  # v starts at initial_accumulator_value.
        rate = learning_rate * sqrt(1 - beta_2**t) / (1 - beta_1**t) / (sqrt(v) + epsilon)
        var = shrink(var - rate * m, rate * l1)  # Towards 0, no further.
        var /= 1 + rate * l2

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        l1_regularization_strength: l1, which drives weights to exactly zero.
        l2_regularization_strength: l2, which shrinks them.
        initial_accumulator_value: What v starts at.
        activation: "sign", or "tanh" for `tanh(10 * x)` in its place.
        name: The optimizer's name.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.Yogi()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Zaheer et al., Adaptive Methods for Nonconvex Optimization, 2018.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.01,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 0.001,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        initial_accumulator_value: float = 1e-06,
        activation: str = "sign",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        beta_1, beta_2 = kwargs.pop("beta1", beta_1), kwargs.pop("beta2", beta_2)
        one_of("activation", activation, "sign", "tanh")
        super().__init__(learning_rate=learning_rate, name=name, **kwargs)
        self._set_arguments(
            beta_1=beta_1,
            beta_2=beta_2,
            epsilon=epsilon,
            l1_regularization_strength=l1_regularization_strength,
            l2_regularization_strength=l2_regularization_strength,
            initial_accumulator_value=initial_accumulator_value,
            activation=activation,
        )

    def _algorithm(self) -> Algorithm:
        slots = {"v": Slot("velocity", self.initial_accumulator_value)}
        return Algorithm(self._rule, slots | (named(m="momentum") if self.beta_1 != 0 else {}))

    def _rule(self, step: Step) -> Rule:
        return adam.yogi(
            moments(self, step),
            step=step.number,
            l1=self.l1_regularization_strength,
            l2=self.l2_regularization_strength,
            activation=self.activation,
            momentum=self.beta_1 != 0,
        )


@register
@in_range(beta_3=FRACTION)
class AdEMAMix(Standalone):
    """Adam with a second, far slower momentum, for long runs.

    `beta_3` and `alpha` may be schedules. The paper raises both over the whole run.

    Formula, with t counting steps from 1:
        m = beta_1 * m + (1 - beta_1) * grad
        v = beta_2 * v + (1 - beta_2) * grad**2
        slow = beta_3 * slow + (1 - beta_3) * grad
        u = (m / (1 - beta_1**t) + alpha * slow) / (sqrt(v / (1 - beta_2**t)) + epsilon)
        var -= learning_rate * (u + weight_decay * var)

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        beta_3: How much of `slow` each step keeps.
        alpha: The weight of `slow`.
        epsilon: Keeps the divisor away from zero.
        weight_decay: How strongly the weights decay, as in the formula.
        name: The optimizer's name.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.AdEMAMix()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Pagliardini, Ablin and Grangier, The AdEMAMix Optimizer: Better, Faster, Older, 2024.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        beta_3: Setting = 0.9999,
        alpha: Setting = 5.0,
        epsilon: float = 1e-08,
        weight_decay: Setting = 0.0,
        name: str | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate, weight_decay=weight_decay, name=name, **kwargs
        )
        self._set_arguments(
            beta_1=beta_1, beta_2=beta_2, beta_3=beta_3, alpha=alpha, epsilon=epsilon
        )

    def _algorithm(self) -> Algorithm:
        return Algorithm(self._rule, adam_slots() | named(slow="slow_momentum"))

    def _rule(self, step: Step) -> Rule:
        beta3, alpha = self._now(self.beta_3), self._now(self.alpha)
        return adam.ademamix(moments(self, step), step=step.number, beta3=beta3, alpha=alpha)


@register
@in_range()
class Adan(Standalone):
    """Adaptive Nesterov momentum, with the conventions of timm's implementation.

    Formula, with t counting steps from 1:
        change, last_grad = grad - last_grad if t > 1 else 0, grad
        m = beta_1 * m + (1 - beta_1) * grad
        d = beta_2 * d + (1 - beta_2) * change
        n = beta_3 * n + (1 - beta_3) * (grad + beta_2 * change)**2
        u = m / (1 - beta_1**t) + beta_2 * d / (1 - beta_2**t)
        var -= learning_rate * u / (sqrt(n / (1 - beta_3**t)) + epsilon)
        var /= 1 + learning_rate * weight_decay

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_1: How much of m each step keeps.
        beta_2: How much of d each step keeps, and the weight of the change.
        beta_3: How much of n each step keeps.
        epsilon: Keeps the divisor away from zero.
        weight_decay: How strongly the weights decay, as in the formula.
        no_prox: Whether to decay as AdamW does, in place of the last line.
        name: The optimizer's name.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.Adan()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Xie et al., Adan: Adaptive Nesterov Momentum Algorithm for Faster Optimizing Deep Models,
        2022.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: float = 0.98,
        beta_2: float = 0.92,
        beta_3: float = 0.99,
        epsilon: float = 1e-08,
        weight_decay: Setting = 0.0,
        no_prox: bool = False,
        name: str | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate, weight_decay=weight_decay, name=name, **kwargs
        )
        self._set_arguments(
            beta_1=beta_1, beta_2=beta_2, beta_3=beta_3, epsilon=epsilon, no_prox=no_prox
        )

    def _algorithm(self) -> Algorithm:
        slots = named(m="momentum", d="difference", n="velocity", last="last_gradient")
        return Algorithm(self._rule, slots, decays_in_rule=not self.no_prox)

    def _rule(self, step: Step) -> Rule:
        decay = 0.0 if self.no_prox else step.weight_decay()
        return adam.adan(
            moments(self, step), step=step.number, beta3=self.beta_3, weight_decay=decay
        )
