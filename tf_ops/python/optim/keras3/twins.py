"""The twins of Keras 3's elementwise optimizers. Each inherits its arguments from stock."""

from collections.abc import Sequence

import keras
import tensorflow as tf
from keras import optimizers as stock

from tf_ops.python.compat import private_keras
from tf_ops.python.optim.engine.algorithm import Algorithm
from tf_ops.python.optim.engine.groups import Group
from tf_ops.python.optim.engine.slots import named
from tf_ops.python.optim.engine.variables import AnyVariable, unwrap
from tf_ops.python.optim.keras import algorithms
from tf_ops.python.optim.keras3.base import FusedKeras3
from tf_ops.python.optim.keras3.slots import adam_slots
from tf_ops.python.runtime.distribute import assign_to_copies
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.twins import twin_of


@register
@twin_of(stock.Adam)
class Adam(stock.Adam, FusedKeras3):
    """`keras.optimizers.Adam`, fused.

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
        weight_decay: If set, `var -= learning_rate * weight_decay * var` comes before each step.
        name: The optimizer's name.
        clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum, ema_overwrite_frequency,
            loss_scale_factor, gradient_accumulation_steps: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.Adam()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Kingma and Ba, Adam: A Method for Stochastic Optimization, 2015.
    """

    def _algorithm(self) -> Algorithm:
        return algorithms.adam(self, adam_slots(self.amsgrad))


@register
@twin_of(stock.AdamW)
class AdamW(stock.AdamW, Adam):
    """`keras.optimizers.AdamW`, fused: Adam after `var -= learning_rate * weight_decay * var`.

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
            loss_scale_factor, gradient_accumulation_steps: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.AdamW()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Loshchilov and Hutter, Decoupled Weight Decay Regularization, 2019.
    """


@register
@twin_of(stock.RMSprop)
class RMSprop(stock.RMSprop, FusedKeras3):
    """`keras.optimizers.RMSprop`, fused.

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
            loss_scale_factor, gradient_accumulation_steps: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.RMSprop()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Tieleman and Hinton, lecture 6.5 of Neural Networks for Machine Learning, 2012.
    """

    def _algorithm(self) -> Algorithm:
        return algorithms.rmsprop(self)


@register
@twin_of(stock.SGD)
class SGD(stock.SGD, FusedKeras3):
    """`keras.optimizers.SGD`, fused.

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
            loss_scale_factor, gradient_accumulation_steps: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.SGD()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Sutskever et al., On the Importance of Initialization and Momentum in Deep Learning, 2013.
    """

    def _algorithm(self) -> Algorithm:
        return algorithms.sgd(self, None if self.momentum == 0 else "momentum")


@register
@twin_of(stock.Adagrad)
class Adagrad(stock.Adagrad, FusedKeras3):
    """`keras.optimizers.Adagrad`, fused.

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
            loss_scale_factor, gradient_accumulation_steps: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.Adagrad()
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
class Adadelta(stock.Adadelta, FusedKeras3):
    """`keras.optimizers.Adadelta`, fused.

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
            loss_scale_factor, gradient_accumulation_steps: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.Adadelta()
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
class Adamax(stock.Adamax, FusedKeras3):
    """`keras.optimizers.Adamax`, fused.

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
            loss_scale_factor, gradient_accumulation_steps: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.Adamax()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Kingma and Ba, Adam: A Method for Stochastic Optimization, 2015.
    """

    def _algorithm(self) -> Algorithm:
        return algorithms.adamax(self, named(m="momentum", v="norm"))


@register
@twin_of(stock.Nadam)
class Nadam(stock.Nadam, FusedKeras3):
    """`keras.optimizers.Nadam`, fused.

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
            loss_scale_factor, gradient_accumulation_steps: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.Nadam()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Dozat, Incorporating Nesterov Momentum into Adam, 2016.
    """

    def _algorithm(self) -> Algorithm:
        return algorithms.nadam(
            self,
            adam_slots(),
            lambda: private_keras.nadam_product(self).value,
            algorithms.keras_3_nadam_factor,
        )

    def build(self, var_list: Sequence[AnyVariable]) -> None:
        super().build(var_list)
        if private_keras.nadam_product(self).dtype in ("float16", "bfloat16"):
            with tf.init_scope():
                private_keras.replace_nadam_product(self, keras.Variable(1.0, dtype="float32"))

    def _after_loading(self) -> None:
        product = private_keras.nadam_product(self) if self.built else None
        if product is None or any(product is variable for variable in self.variables):
            return
        # Inside a LossScaleOptimizer, Keras leaves the product out of its files. Form it again.
        value = tf.ones([], product.dtype)
        for step in range(1, int(unwrap(self.iterations)) + 1):
            value *= algorithms.keras_3_nadam_factor(self, tf.cast(step, value.dtype))
            if value == 0:
                break
        assign_to_copies(product.value, value)


@register
@twin_of(stock.Lion)
class Lion(stock.Lion, FusedKeras3):
    """`keras.optimizers.Lion`, fused.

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
            loss_scale_factor, gradient_accumulation_steps: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.Lion()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Chen et al., Symbolic Discovery of Optimization Algorithms, 2023.
    """

    def _algorithm(self) -> Algorithm:
        return algorithms.lion(self, named(m="momentum"))


@register
@twin_of(stock.Ftrl)
class Ftrl(stock.Ftrl, FusedKeras3):
    """`keras.optimizers.Ftrl`, fused.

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
            loss_scale_factor, gradient_accumulation_steps: As in Keras.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.Ftrl()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        McMahan et al., Ad Click Prediction: a View from the Trenches, 2013.
    """

    def _algorithm(self) -> Algorithm:
        return algorithms.ftrl(self)

    def _check_group(self, group: Group) -> None:
        algorithms.check_ftrl_group(group)
