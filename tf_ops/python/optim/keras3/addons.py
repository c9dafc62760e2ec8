"""Optimizers that Keras 3 lacks: three from TensorFlow Addons, and AdaBound."""

from collections.abc import Sequence

import tensorflow as tf

from tf_ops.python.optim.algorithms import adam
from tf_ops.python.optim.algorithms.schedules import warm_up_and_decay
from tf_ops.python.optim.engine.algorithm import Algorithm, Step
from tf_ops.python.optim.keras.algorithms import moments
from tf_ops.python.optim.keras.optimizer import WHOLE_VARIABLES
from tf_ops.python.optim.keras3.base import Standalone
from tf_ops.python.optim.keras3.slots import adam_slots
from tf_ops.python.optim.keras3.twins import Adam
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.ranges import in_range
from tf_ops.python.runtime.types import Scalar, Setting


@register
@in_range()
class LazyAdam(Adam):
    """`Adam(lazy="strict")`: rows without a gradient do not change, nor do their moments.

    Formula, with t counting steps from 1:
        m = beta_1 * m + (1 - beta_1) * grad
        v = beta_2 * v + (1 - beta_2) * grad**2
        rate = learning_rate * sqrt(1 - beta_2**t) / (1 - beta_1**t) / (sqrt(v) + epsilon)
        var -= rate * m

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        amsgrad: Whether to use the largest v so far in place of v.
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
        >>> optimizer = tf_ops.optimizers.LazyAdam()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Kingma and Ba, Adam: A Method for Stochastic Optimization, 2015.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        name: str | None = None,
        **kwargs: object,
    ) -> None:
        kwargs.setdefault("lazy", "strict")
        super().__init__(learning_rate, beta_1, beta_2, epsilon, amsgrad, name=name, **kwargs)
        self._set_arguments(lazy=self.lazy)  # So that a config also keeps False.


@register
@in_range()
class RectifiedAdam(Standalone):
    """Rectified Adam (Liu et al., 2020), as TensorFlow Addons had it.

    In rows without a gradient the moments decay, unless `lazy=True`, and the weights stay. With
    `total_steps`, the rate rises from zero over `warmup_proportion` of them and then falls in a
    line to `min_lr`. `amsgrad` uses the largest v so far.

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
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.RectifiedAdam()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Liu et al., On the Variance of the Adaptive Learning Rate and Beyond, 2020.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        weight_decay: Setting = 0.0,
        amsgrad: bool = False,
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
            sma_threshold=sma_threshold,
            total_steps=total_steps,
            warmup_proportion=warmup_proportion,
            min_lr=min_lr,
        )

    def _algorithm(self) -> Algorithm:
        return Algorithm(self._rule, adam_slots(self.amsgrad), self._schedule)

    def _schedule(self, lr: Scalar, number: tf.Tensor) -> Scalar:
        schedule = self.total_steps, self.warmup_proportion, self.min_lr
        return warm_up_and_decay(lr, number, *schedule)

    def _rule(self, step: Step) -> Rule:
        return adam.radam(
            moments(self, step),
            step=step.number,
            amsgrad=self.amsgrad,
            sma_threshold=self.sma_threshold,
        )


@register
@in_range()
class LAMB(Standalone):
    """LAMB (You et al., 2020), as TensorFlow Addons had it: the decay is inside the trust ratio.

    The ratio is 1 where either norm is zero, and for variables excluded from layer adaptation. The
    exclusions are patterns as for `exclude_from_weight_decay`, the method; without any from
    adaptation, those from decay count. Rows without a gradient decay and move too.

    Formula, with t counting steps from 1:
        m = beta_1 * m + (1 - beta_1) * grad
        v = beta_2 * v + (1 - beta_2) * grad**2
        u = m / (1 - beta_1**t) / (sqrt(v / (1 - beta_2**t)) + epsilon) + weight_decay * var
        var -= learning_rate * norm(var) / norm(u) * u  # The ratio is 1 if either norm is 0.

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        weight_decay: How strongly the weights decay, as in the formula.
        exclude_from_weight_decay: Regular expressions, searched in variables' names. Those that
            match do not decay.
        exclude_from_layer_adaptation: Regular expressions, searched in variables' names. For those
            that match, the ratio is 1.
        name: The optimizer's name.
        lazy: Refused, since this algorithm visits every row.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.LAMB()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        You et al., Large Batch Optimization for Deep Learning: Training BERT in 76 Minutes, 2020.
    """

    _why_not_lazy = WHOLE_VARIABLES

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-6,
        weight_decay: Setting = 0.0,
        exclude_from_weight_decay: Sequence[str] | None = None,
        exclude_from_layer_adaptation: Sequence[str] | None = None,
        name: str | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate, weight_decay=weight_decay, name=name, **kwargs
        )
        self._set_arguments(beta_1=beta_1, beta_2=beta_2, epsilon=epsilon)
        self._exclude(exclude_from_weight_decay, exclude_from_layer_adaptation)

    def _algorithm(self) -> Algorithm:
        return Algorithm(self._rule, adam_slots(), decays_in_rule=True)

    def _rule(self, step: Step) -> Rule:
        values = moments(self, step)
        fixed_by = "adaptation" if "adaptation" in self.engine.roster.exclusions else "decay"
        return adam.lamb(
            values,
            values.powers(step.number),
            weight_decay=step.weight_decay(),
            adapted=self._included(step.variables, fixed_by),
        )


@register
@in_range()
class AdaBound(Standalone):
    """AdaBound (Luo et al., 2019): Adam whose rates close in on `final_lr`.

    `base_lr` defaults to the first `learning_rate`; under a schedule without it, `final` is
    `final_lr`. `amsbound` uses the largest v so far. `weight_decay` is decoupled, as everywhere in
    Keras. Rows without a gradient move too, unless `lazy=True`.

    Formula, with t counting steps from 1:
        m = beta_1 * m + (1 - beta_1) * grad
        v = beta_2 * v + (1 - beta_2) * grad**2
        rate = learning_rate * sqrt(1 - beta_2**t) / (1 - beta_1**t) / (sqrt(v) + epsilon)
        final = final_lr * learning_rate / base_lr if base_lr else final_lr
        var -= clip(rate, final * (1 - 1 / (gamma * t + 1)), final * (1 + 1 / (gamma * t))) * m

    Args:
        learning_rate: The step size, as a number or a schedule.
        final_lr: The rate that all elements close in on.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        gamma: How quickly they do.
        epsilon: Keeps the divisor away from zero.
        amsbound: Whether to use the largest v so far in place of v.
        base_lr: The first value of a schedule, so that `final` follows it in proportion.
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
        >>> optimizer = tf_ops.optimizers.AdaBound()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Luo et al., Adaptive Gradient Methods with Dynamic Bound of Learning Rate, 2019.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        final_lr: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        gamma: float = 1e-3,
        epsilon: float = 1e-8,
        amsbound: bool = False,
        base_lr: float | None = None,
        name: str | None = None,
        **kwargs: object,
    ) -> None:
        if base_lr is None and isinstance(learning_rate, float):
            base_lr = learning_rate
        super().__init__(learning_rate=learning_rate, name=name, **kwargs)
        self._set_arguments(
            final_lr=final_lr,
            beta_1=beta_1,
            beta_2=beta_2,
            gamma=gamma,
            epsilon=epsilon,
            amsbound=amsbound,
            base_lr=base_lr,
        )

    def _algorithm(self) -> Algorithm:
        return Algorithm(self._rule, adam_slots(self.amsbound))

    def _rule(self, step: Step) -> Rule:
        return adam.adabound(
            moments(self, step),
            step=step.number,
            final_lr=self.final_lr,
            base_lr=self.base_lr,
            gamma=self.gamma,
            amsbound=self.amsbound,
        )
