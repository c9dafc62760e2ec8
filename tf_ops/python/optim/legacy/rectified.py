"""TensorFlow Addons' rectified optimizers, with its arguments, slots and checkpoint keys."""

from dataclasses import replace
from typing import Any

from tf_ops.python.compat.private_tf_keras import prepared_hypers
from tf_ops.python.optim.algorithms import adam
from tf_ops.python.optim.algorithms.schedules import decoupled_decay, warm_up_and_decay
from tf_ops.python.optim.legacy.base import Values, register
from tf_ops.python.optim.legacy.twins import Adam, moments
from tf_ops.python.optim.legacy.weight_decay import WithDecay
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.ranges import in_range
from tf_ops.python.runtime.types import Config, Setting, Variables


class _Rectified(WithDecay, Adam):
    _more_hypers = ("sma_threshold", "warmup_proportion", "min_lr")

    def _set_rectifier(
        self, sma_threshold: Setting, total_steps: int, warmup_proportion: Setting, min_lr: Setting
    ) -> None:
        self._set_hyper("sma_threshold", sma_threshold)
        self._set_hyper("total_steps", float(total_steps))
        self._set_hyper("warmup_proportion", warmup_proportion)
        self._set_hyper("min_lr", min_lr)
        self._warms_up = total_steps > 0

    def get_config(self) -> Config:
        total_steps = int(self._serialize_hyperparameter("total_steps"))
        return super().get_config() | {"total_steps": total_steps}

    def _algorithm(self, values: adam.Moments, **arguments: object) -> Rule:
        raise NotImplementedError

    def _rule(self, values: Values, variables: Variables) -> Rule:
        hypers, step = prepared_hypers(self, values), self.iterations + 1
        if self._warms_up:
            schedule = map(self._get_hyper, ("total_steps", "warmup_proportion", "min_lr"))
            hypers["lr"] = warm_up_and_decay(hypers["lr"], step, *schedule)
        threshold = self._get_hyper("sma_threshold")
        rule = self._algorithm(
            moments(hypers), step=step, amsgrad=self.amsgrad, sma_threshold=threshold
        )
        return rule.decaying(decoupled_decay(hypers["lr"], values["wd_t"]))


@register
@in_range()
class RectifiedAdam(_Rectified):
    """Adam that trusts its second moment only once that has seen enough gradients.

    In rows without a gradient the moments decay, and the weights stay.

    Formula, with t counting steps from 1:
        m = beta_1 * m + (1 - beta_1) * grad
        v = beta_2 * v + (1 - beta_2) * grad**2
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
        sma_threshold: The `length` from which v is trusted.
        total_steps: If set, the rate rises from zero and then falls in a line until this step.
        warmup_proportion: The share of `total_steps` over which the rate rises.
        min_lr: The rate at `total_steps` and after.
        name: The optimizer's name.
        kwargs: Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.legacy.RectifiedAdam()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Liu et al., On the Variance of the Adaptive Learning Rate and Beyond, 2020.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: Setting = 0.9,
        beta_2: Setting = 0.999,
        epsilon: float = 1e-7,
        weight_decay: Setting = 0.0,
        amsgrad: bool = False,
        sma_threshold: Setting = 5.0,
        total_steps: int = 0,
        warmup_proportion: Setting = 0.1,
        min_lr: Setting = 0.0,
        name: str = "RectifiedAdam",
        **kwargs: object,
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, amsgrad, name, **kwargs)
        self._set_weight_decay(weight_decay)
        self._set_rectifier(sma_threshold, total_steps, warmup_proportion, min_lr)

    def _algorithm(self, values: adam.Moments, **arguments: Any) -> Rule:
        return adam.radam(values, **arguments)


@register
@in_range()
class AdaBelief(_Rectified):
    """Adam that divides by how far the gradient strays from its average.

    In rows without a gradient the moments decay, and the weights stay.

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
        kwargs: Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.legacy.AdaBelief()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Zhuang et al., AdaBelief Optimizer: Adapting Stepsizes by the Belief in Observed Gradients,
        2020.
    """

    _more_arguments = ("rectify",)

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: Setting = 0.9,
        beta_2: Setting = 0.999,
        epsilon: float = 1e-14,
        weight_decay: Setting = 0.0,
        amsgrad: bool = False,
        rectify: bool = True,
        sma_threshold: Setting = 5.0,
        total_steps: int = 0,
        warmup_proportion: Setting = 0.1,
        min_lr: Setting = 0.0,
        name: str = "AdaBelief",
        **kwargs: object,
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, amsgrad, name, **kwargs)
        self._set_weight_decay(weight_decay)
        self._set_rectifier(sma_threshold, total_steps, warmup_proportion, min_lr)
        self.rectify = rectify

    def _algorithm(self, values: adam.Moments, **arguments: Any) -> Rule:
        rule = adam.adabelief(values, rectify=self.rectify, **arguments)
        return replace(rule, hypers={**rule.hypers, "absent_weight": 0.0}, absent_rows="slots_only")
