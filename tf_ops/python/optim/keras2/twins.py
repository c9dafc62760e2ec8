"""The twins of `tf_keras.optimizers`. Each inherits its arguments and slots from stock."""

from dataclasses import replace

import numpy as np
import tensorflow as tf
from tf_keras import optimizers as stock

from tf_ops.python.compat import private_tf_keras
from tf_ops.python.optim.engine.adafactor import FACTORS
from tf_ops.python.optim.engine.algorithm import Algorithm
from tf_ops.python.optim.engine.groups import Group
from tf_ops.python.optim.engine.slots import Slot, named
from tf_ops.python.optim.keras import algorithms
from tf_ops.python.optim.keras.optimizer import WHOLE_VARIABLES
from tf_ops.python.optim.keras2.base import FusedKeras2, register
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.twins import twin_of
from tf_ops.python.runtime.types import Config, Variables


def _adam_slots(keeps_largest: bool = False) -> dict[str, Slot]:
    return named(m="m", v="v", **{"vhat": "vhat"} if keeps_largest else {})


@register
@twin_of(stock.Adam)
class Adam(stock.Adam, FusedKeras2):
    """`tf_keras.optimizers.Adam`, fused.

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
        adaptive_epsilon: Whether to multiply epsilon by `sqrt(1 - beta_2**t)`.
        amsgrad: Whether to use the largest v so far in place of v.
        weight_decay: If set, `var -= learning_rate * weight_decay * var` comes before each step.
        name: The optimizer's name.
        clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum, ema_overwrite_frequency,
            jit_compile: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.keras2.Adam()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Kingma and Ba, Adam: A Method for Stochastic Optimization, 2015.
    """

    def _algorithm(self) -> Algorithm:
        return algorithms.adam(self, _adam_slots(self.amsgrad))

    def get_config(self) -> Config:
        """Stock's leaves `adaptive_epsilon` out, so a loaded model would train without it."""
        is_adaptive = getattr(self, "adaptive_epsilon", False)
        return super().get_config() | ({"adaptive_epsilon": True} if is_adaptive else {})


@register
@twin_of(stock.AdamW)
class AdamW(stock.AdamW, FusedKeras2):
    """`tf_keras.optimizers.AdamW`, fused. Its first argument is the rate.

    That of `tf_ops.legacy.AdamW`, which stands in for TensorFlow Addons' class, is the decay.

    Formula, with t counting steps from 1:
        var -= learning_rate * weight_decay * var
        m = beta_1 * m + (1 - beta_1) * grad
        v = beta_2 * v + (1 - beta_2) * grad**2
        rate = learning_rate * sqrt(1 - beta_2**t) / (1 - beta_1**t) / (sqrt(v) + epsilon)
        var -= rate * m

    Args:
        learning_rate: The step size, as a number or a schedule.
        weight_decay: How strongly the weights decay, as in the formula.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        amsgrad: Whether to use the largest v so far in place of v.
        name: The optimizer's name.
        clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum, ema_overwrite_frequency,
            jit_compile: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.keras2.AdamW()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Loshchilov and Hutter, Decoupled Weight Decay Regularization, 2019.
    """

    def _algorithm(self) -> Algorithm:
        return algorithms.adam(self, _adam_slots(self.amsgrad))


@register
@twin_of(stock.SGD)
class SGD(stock.SGD, FusedKeras2):
    """`tf_keras.optimizers.SGD`, fused.

    Stock keeps the last step in a slot even without momentum, so only `lazy=True` spares a visit
    to every row.

    Formula, with t counting steps from 1:
        m = momentum * m - learning_rate * grad
        var += momentum * m - learning_rate * grad if nesterov else m

    Args:
        learning_rate: The step size, as a number or a schedule.
        momentum: How much of the momentum each step keeps.
        nesterov: Whether to look one step of momentum ahead.
        weight_decay: If set, `var -= learning_rate * weight_decay * var` comes before each step.
        name: The optimizer's name.
        clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum, ema_overwrite_frequency,
            jit_compile: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.keras2.SGD()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Sutskever et al., On the Importance of Initialization and Momentum in Deep Learning, 2013.
    """

    def _algorithm(self) -> Algorithm:
        return algorithms.sgd(self, "m")


@register
@twin_of(stock.RMSprop)
class RMSprop(stock.RMSprop, FusedKeras2):
    """`tf_keras.optimizers.RMSprop`, fused.

    Formula, with t counting steps from 1:
        ms = rho * ms + (1 - rho) * grad**2
        mom = momentum * mom + learning_rate * grad / sqrt(ms + epsilon)
        var -= mom

    Args:
        learning_rate: The step size, as a number or a schedule.
        rho: How much of the averages each step keeps.
        momentum: How much of the momentum each step keeps.
        epsilon: Keeps the divisor away from zero.
        centered: Whether to subtract the square of the average gradient under the root.
        weight_decay: If set, `var -= learning_rate * weight_decay * var` comes before each step.
        name: The optimizer's name.
        clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum, ema_overwrite_frequency,
            jit_compile: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.keras2.RMSprop()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Tieleman and Hinton, lecture 6.5 of Neural Networks for Machine Learning, 2012.
    """

    def _algorithm(self) -> Algorithm:
        return algorithms.rmsprop(self)


@register
@twin_of(stock.Adagrad)
class Adagrad(stock.Adagrad, FusedKeras2):
    """`tf_keras.optimizers.Adagrad`, fused.

    Formula, with t counting steps from 1:
        accum += grad**2  # accum starts at initial_accumulator_value.
        var -= learning_rate * grad / sqrt(accum + epsilon)

    Args:
        learning_rate: The step size, as a number or a schedule.
        initial_accumulator_value: What the accumulator starts at.
        epsilon: Keeps the divisor away from zero.
        weight_decay: If set, `var -= learning_rate * weight_decay * var` comes before each step.
        name: The optimizer's name.
        clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum, ema_overwrite_frequency,
            jit_compile: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.keras2.Adagrad()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Duchi, Hazan and Singer, Adaptive Subgradient Methods for Online Learning and Stochastic
        Optimization, 2011.
    """

    def _algorithm(self) -> Algorithm:
        return algorithms.adagrad(self)


@register
@twin_of(stock.Adadelta)
class Adadelta(stock.Adadelta, FusedKeras2):
    """`tf_keras.optimizers.Adadelta`, fused.

    Formula, with t counting steps from 1:
        accum = rho * accum + (1 - rho) * grad**2
        update = grad * sqrt(accum_update + epsilon) / sqrt(accum + epsilon)
        accum_update = rho * accum_update + (1 - rho) * update**2
        var -= learning_rate * update

    Args:
        learning_rate: The step size, as a number or a schedule.
        rho: How much of the averages each step keeps.
        epsilon: Keeps the divisor away from zero.
        weight_decay: If set, `var -= learning_rate * weight_decay * var` comes before each step.
        name: The optimizer's name.
        clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum, ema_overwrite_frequency,
            jit_compile: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.keras2.Adadelta()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Zeiler, ADADELTA: An Adaptive Learning Rate Method, 2012.
    """

    def _algorithm(self) -> Algorithm:
        return algorithms.adadelta(self)


@register
@twin_of(stock.Adamax)
class Adamax(stock.Adamax, FusedKeras2):
    """`tf_keras.optimizers.Adamax`, fused.

    Formula, with t counting steps from 1:
        m = beta_1 * m + (1 - beta_1) * grad
        v = maximum(beta_2 * v, abs(grad))
        var -= learning_rate / (1 - beta_1**t) * m / (v + epsilon)

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        weight_decay: If set, `var -= learning_rate * weight_decay * var` comes before each step.
        name: The optimizer's name.
        clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum, ema_overwrite_frequency,
            jit_compile: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.keras2.Adamax()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Kingma and Ba, Adam: A Method for Stochastic Optimization, 2015.
    """

    def _algorithm(self) -> Algorithm:
        return algorithms.adamax(self, named(m="m", v="u"))


@register
@twin_of(stock.Nadam)
class Nadam(stock.Nadam, FusedKeras2):
    """`tf_keras.optimizers.Nadam`, fused.

    Formula, with t counting steps from 1:
        m = beta_1 * m + (1 - beta_1) * grad
        v = beta_2 * v + (1 - beta_2) * grad**2
        mu, mu_next = (beta_1 * (1 - 0.96**s / 2) for s in (t, t + 1))
        product *= mu  # product starts at 1.
        ahead = mu_next * m / (1 - product * mu_next) + (1 - mu) * grad / (1 - product)
        var -= learning_rate * ahead / (sqrt(v / (1 - beta_2**t)) + epsilon)

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        weight_decay: If set, `var -= learning_rate * weight_decay * var` comes before each step.
        name: The optimizer's name.
        clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum, ema_overwrite_frequency,
            jit_compile: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.keras2.Nadam()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Dozat, Incorporating Nesterov Momentum into Adam, 2016.
    """

    def _algorithm(self) -> Algorithm:
        return algorithms.nadam(self, _adam_slots(), lambda: private_tf_keras.nadam_product(self))

    def build(self, var_list: Variables) -> None:
        super().build(var_list)
        dtype = private_tf_keras.nadam_product(self).dtype
        if dtype != compute_dtype(dtype):
            private_tf_keras.replace_nadam_product(self, tf.Variable(1.0, trainable=False))


@register
@twin_of(stock.Ftrl)
class Ftrl(stock.Ftrl, FusedKeras2):
    """`tf_keras.optimizers.Ftrl`, fused.

    As in stock, the first step sets rows without a gradient to zero. `lazy=True` leaves them alone.

    Formula, with t counting steps from 1:
        p = -learning_rate_power
        growth = (accum + grad**2)**p - accum**p
        linear += grad + 2 * l2_shrinkage * var - growth / learning_rate * var
        accum += grad**2  # accum starts at initial_accumulator_value.
        pull = shrink(linear, l1)  # Towards 0, no further.
        var = -pull / ((accum**p + beta) / learning_rate + 2 * l2)

    Args:
        learning_rate: The step size, as a number or a schedule.
        learning_rate_power: Zero or negative. Zero gives a fixed rate.
        initial_accumulator_value: What the accumulator starts at.
        l1_regularization_strength: l1, which drives weights to exactly zero.
        l2_regularization_strength: l2, which shrinks them.
        l2_shrinkage_regularization_strength: l2_shrinkage, a penalty that joins the gradient.
        beta: Damps the first steps.
        weight_decay: If set, `var -= learning_rate * weight_decay * var` comes before each step.
        name: The optimizer's name.
        clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum, ema_overwrite_frequency,
            jit_compile: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.keras2.Ftrl()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        McMahan et al., Ad Click Prediction: a View from the Trenches, 2013.
    """

    def _as_stock_filled(self, slot: Slot, array: tf.Variable) -> Slot:
        return (
            replace(slot, first=float(np.float32(self.initial_accumulator_value)))
            if slot.is_filled
            else slot
        )

    def _algorithm(self) -> Algorithm:
        return algorithms.ftrl(self)

    def _check_group(self, group: Group) -> None:
        algorithms.check_ftrl_group(group)


@register
@twin_of(stock.Lion)
class Lion(stock.Lion, FusedKeras2):
    """`tf_keras.optimizers.Lion`, fused.

    Formula, with t counting steps from 1:
        var -= learning_rate * sign(beta_1 * m + (1 - beta_1) * grad)
        m = beta_2 * m + (1 - beta_2) * grad

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_1: The share of m in the step.
        beta_2: How much of m each step keeps.
        weight_decay: If set, `var -= learning_rate * weight_decay * var` comes before each step.
        name: The optimizer's name.
        clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum, ema_overwrite_frequency,
            jit_compile: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.keras2.Lion()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Chen et al., Symbolic Discovery of Optimization Algorithms, 2023.
    """

    def _algorithm(self) -> Algorithm:
        return algorithms.lion(self, named(m="m"))


@register
@twin_of(stock.Adafactor)
class Adafactor(stock.Adafactor, FusedKeras2):
    """`tf_keras.optimizers.Adafactor`, fused.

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
            jit_compile: As in Keras.
        lazy: Refused, since this algorithm visits every row.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.keras2.Adafactor()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Shazeer and Stern, Adafactor: Adaptive Learning Rates with Sublinear Memory Cost, 2018.
    """

    _why_not_lazy = WHOLE_VARIABLES

    def _algorithm(self) -> Algorithm:
        return algorithms.adafactor(self, named(v="v"))

    def build(self, var_list: Variables) -> None:
        if not self._is_built():
            super().build(var_list)
            self._list_other_slots(var_list)

    def _list_other_slots(self, variables: Variables) -> None:
        for var, factors in zip(variables, private_tf_keras.adafactor_factors(self), strict=True):
            for slot, array in zip(FACTORS, factors, strict=True):
                self.engine.add_slot(var, slot, array)
