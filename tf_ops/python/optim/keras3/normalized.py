"""Optimizers that Keras 3 lacks, whose step depends on a sum over each variable.

With `lazy=True` that sum covers the rows that take a step.
"""

from collections.abc import Sequence

from tf_ops.python.optim.algorithms import adam, descent
from tf_ops.python.optim.engine.algorithm import Algorithm, Step
from tf_ops.python.optim.engine.slots import Slot, named
from tf_ops.python.optim.keras.algorithms import moments
from tf_ops.python.optim.keras3.base import Standalone
from tf_ops.python.optim.keras3.slots import adam_slots
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.ranges import FRACTION, in_range
from tf_ops.python.runtime.types import Setting


@register
@in_range(beta_1=FRACTION, beta_2=FRACTION)
class NovoGrad(Standalone):
    """Momentum over gradients that are divided by an average of their whole norm.

    It keeps half of Adam's state.

    Formula, with t counting steps from 1:
        v = beta_2 * v + (1 - beta_2) * sum(grad**2) if t > 1 else sum(grad**2)
        m = beta_1 * m - learning_rate * (grad / (sqrt(v) + epsilon) + weight_decay * var)
        var += m

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        weight_decay: How strongly the weights decay, as in the formula.
        grad_averaging: Whether the rate is multiplied by `1 - beta_1` after the first step.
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
        >>> optimizer = tf_ops.optimizers.NovoGrad()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Ginsburg et al., Stochastic Gradient Methods with Layer-wise Adaptive Moments for Training
        of Deep Networks, 2019.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-07,
        weight_decay: Setting = 0.0,
        grad_averaging: bool = False,
        amsgrad: bool = False,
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
            grad_averaging=grad_averaging,
            amsgrad=amsgrad,
        )

    def _algorithm(self) -> Algorithm:
        slots = adam_slots(self.amsgrad) | {"v": Slot("velocity", extent="variable")}
        damping = 1.0 if self.grad_averaging else 1 - self.beta_1
        return Algorithm(self._rule, slots, decays_in_rule=True, decay_damping=damping)

    def _rule(self, step: Step) -> Rule:
        return adam.novograd(
            moments(self, step),
            step=step.number,
            weight_decay=step.weight_decay(),
            grad_averaging=self.grad_averaging,
            amsgrad=self.amsgrad,
        )


@register
@in_range()
class LARS(Standalone):
    """Momentum with steps in proportion to each variable's norm, for large batches.

    The two lists of exclusions are independent. Biases and norms' scales usually go into both.

    Formula, with t counting steps from 1:
        u = grad + weight_decay * var
        ratio = trust_coefficient * norm(var) / (norm(u) + epsilon)  # It is 1 if either norm is 0.
        m = momentum * m + learning_rate * ratio * u
        var -= m

    Args:
        learning_rate: The step size, as a number or a schedule.
        momentum: How much of the momentum each step keeps.
        trust_coefficient: A step's length as a share of the variable's, before the rate.
        epsilon: Keeps the divisor away from zero.
        weight_decay: How strongly the weights decay, as in the formula.
        nesterov: Whether to look one step of momentum ahead.
        exclude_from_weight_decay: Regular expressions, searched in variables' names. Those that
            match do not decay.
        exclude_from_layer_adaptation: Regular expressions, searched in variables' names. For those
            that match, the ratio is 1.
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
        >>> optimizer = tf_ops.optimizers.LARS()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        You, Gitman and Ginsburg, Large Batch Training of Convolutional Networks, 2017.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.1,
        momentum: float = 0.9,
        trust_coefficient: float = 0.001,
        epsilon: float = 0.0,
        weight_decay: Setting = 0.0,
        nesterov: bool = False,
        exclude_from_weight_decay: Sequence[str] | None = None,
        exclude_from_layer_adaptation: Sequence[str] | None = None,
        name: str | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate, weight_decay=weight_decay, name=name, **kwargs
        )
        self._set_arguments(
            momentum=momentum,
            trust_coefficient=trust_coefficient,
            epsilon=epsilon,
            nesterov=nesterov,
        )
        self._exclude(exclude_from_weight_decay, exclude_from_layer_adaptation)

    def _algorithm(self) -> Algorithm:
        return Algorithm(self._rule, named(m="momentum"), decays_in_rule=True, decays_as_l2=True)

    def _rule(self, step: Step) -> Rule:
        return descent.lars(
            lr=step.lr,
            momentum=self.momentum,
            trust=self.trust_coefficient,
            epsilon=self.epsilon,
            weight_decay=step.weight_decay(),
            nesterov=self.nesterov,
            adapted=self._included(step.variables, "adaptation"),
        )


@register
@in_range()
class StableAdamW(Standalone):
    """AdamW that slows a variable down while its second moment lags, in place of clipping.

    Formula, with t counting steps from 1:
        m = beta_1 * m + (1 - beta_1) * grad
        v = beta_2 * v + (1 - beta_2) * grad**2
        u = m / (1 - beta_1**t) / (sqrt(v / (1 - beta_2**t)) + epsilon) + weight_decay * var
        rms = sqrt(mean(grad**2 / maximum(v / (1 - beta_2**t), epsilon**2)))
        var -= learning_rate / maximum(1, rms) * u

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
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
        >>> optimizer = tf_ops.optimizers.StableAdamW()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Wortsman et al., Stable and Low-Precision Training for Large-Scale Vision-Language Models,
        2023.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.99,
        epsilon: float = 1e-06,
        weight_decay: Setting = 0.01,
        name: str | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate, weight_decay=weight_decay, name=name, **kwargs
        )
        self._set_arguments(beta_1=beta_1, beta_2=beta_2, epsilon=epsilon)

    def _algorithm(self) -> Algorithm:
        return Algorithm(self._rule, adam_slots(), decays_in_rule=True)

    def _rule(self, step: Step) -> Rule:
        return adam.stable_adamw(
            moments(self, step), step=step.number, weight_decay=step.weight_decay()
        )
