"""The twins of Keras 3's optimizers whose step depends on norms of the whole variable."""

from collections.abc import Sequence

from keras import optimizers as stock

from tf_ops.python.compat import private_keras
from tf_ops.python.optim.algorithms import adam
from tf_ops.python.optim.engine.adafactor import FACTORS
from tf_ops.python.optim.engine.algorithm import Algorithm, Step
from tf_ops.python.optim.engine.slots import named
from tf_ops.python.optim.engine.variables import AnyVariable
from tf_ops.python.optim.keras import algorithms
from tf_ops.python.optim.keras.algorithms import moments
from tf_ops.python.optim.keras.optimizer import WHOLE_VARIABLES
from tf_ops.python.optim.keras3.base import FusedKeras3
from tf_ops.python.optim.keras3.slots import adam_slots
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.twins import twin_of


@register
@twin_of(stock.Lamb)
class Lamb(stock.Lamb, FusedKeras3):
    """`keras.optimizers.Lamb`, fused. Weights decay before the step; `LAMB` decays inside it.

    Formula, with t counting steps from 1:
        m = beta_1 * m + (1 - beta_1) * grad
        v = beta_2 * v + (1 - beta_2) * grad**2
        u = m / (1 - beta_1**t) / (sqrt(v / (1 - beta_2**t)) + epsilon)
        var -= learning_rate * norm(var) / norm(u) * u  # The ratio is 1 if either norm is 0.

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        weight_decay: If set, `var -= learning_rate * weight_decay * var` comes before each step.
        name: The optimizer's name.
        clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum, ema_overwrite_frequency,
            loss_scale_factor, gradient_accumulation_steps: As in Keras.
        lazy: Refused, since this algorithm visits every row.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.Lamb()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        You et al., Large Batch Optimization for Deep Learning: Training BERT in 76 Minutes, 2020.
    """

    _why_not_lazy = WHOLE_VARIABLES

    def _algorithm(self) -> Algorithm:
        return Algorithm(self._rule, adam_slots())

    def _rule(self, step: Step) -> Rule:
        return adam.lamb(moments(self, step), step.powers(self.beta_1, self.beta_2))


@register
@twin_of(stock.Adafactor)
class Adafactor(stock.Adafactor, FusedKeras3):
    """`keras.optimizers.Adafactor`, fused.

    Formula, with t counting steps from 1:
        beta = 1 - t**beta_2_decay
        v = beta * v + (1 - beta) * (grad**2 + epsilon_1)  # A matrix keeps it by rows and columns.
        u = grad / sqrt(v)
        rate = minimum(learning_rate, 1 / sqrt(t)) * maximum(epsilon_2, sqrt(mean(var**2)))
        var -= rate * u / maximum(1, sqrt(mean(u**2)) / clip_threshold)

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_2_decay: How quickly beta nears 1. It is negative.
        epsilon_1: Keeps v away from zero.
        epsilon_2: The least scale that a variable counts as having.
        clip_threshold: The largest root mean square of a step, before the rate.
        relative_step: It has no effect, here or in stock.
        weight_decay: If set, `var -= learning_rate * weight_decay * var` comes before each step.
        name: The optimizer's name.
        clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum, ema_overwrite_frequency,
            loss_scale_factor, gradient_accumulation_steps: As in Keras.
        lazy: Refused, since this algorithm visits every row.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.Adafactor()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Shazeer and Stern, Adafactor: Adaptive Learning Rates with Sublinear Memory Cost, 2018.
    """

    _why_not_lazy = WHOLE_VARIABLES

    def _algorithm(self) -> Algorithm:
        return algorithms.adafactor(self, named(v="velocity"))

    def build(self, var_list: Sequence[AnyVariable]) -> None:
        if not self._is_built():
            super().build(var_list)
            self._list_other_slots(var_list)

    def _list_other_slots(self, variables: Sequence[AnyVariable]) -> None:
        for var, factors in zip(variables, private_keras.adafactor_factors(self), strict=True):
            for slot, array in zip(FACTORS, factors, strict=True):
                self.engine.add_slot(var, slot, array)
