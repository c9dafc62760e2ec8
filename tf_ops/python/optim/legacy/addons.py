"""TensorFlow Addons' optimizers, with its arguments, slots and checkpoint keys."""

from collections.abc import Sequence

from tf_ops.python.compat.private_tf_keras import prepared_hypers
from tf_ops.python.optim.algorithms import adam
from tf_ops.python.optim.decay_choice import unmatched
from tf_ops.python.optim.legacy.base import Values, register
from tf_ops.python.optim.legacy.twins import SGD, Adam, moments, powers
from tf_ops.python.optim.legacy.weight_decay import FusedDecay, WithDecay
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.ranges import in_range
from tf_ops.python.runtime.types import Config, Setting, Variables


@register
@in_range()
class LazyAdam(Adam):
    """Adam in which rows without a gradient do not change, nor do their moments.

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
        kwargs: Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.legacy.LazyAdam()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Kingma and Ba, Adam: A Method for Stochastic Optimization, 2015.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: Setting = 0.9,
        beta_2: Setting = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        name: str = "LazyAdam",
        **kwargs: object,
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, amsgrad, name, **kwargs)

    def _rule(self, values: Values, variables: Variables) -> Rule:
        return super()._rule(values, variables).lazy()


@register
@in_range()
class AdamW(FusedDecay, Adam):  # type: ignore[misc]
    """Adam after `var -= weight_decay * var`. The learning rate plays no part in the decay.

    Rows without a gradient do not decay, but Adam's momentum moves them. The keyword
    `exclude_from_weight_decay` takes regular expressions, searched in variables' names.

    Formula, with t counting steps from 1:
        var -= weight_decay * var
        m = beta_1 * m + (1 - beta_1) * grad
        v = beta_2 * v + (1 - beta_2) * grad**2
        rate = learning_rate * sqrt(1 - beta_2**t) / (1 - beta_1**t) / (sqrt(v) + epsilon)
        var -= rate * m

    Args:
        weight_decay: How strongly the weights decay, as in the formula.
        learning_rate: The step size, as a number or a schedule.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        amsgrad: Whether to use the largest v so far in place of v.
        name: The optimizer's name.
        kwargs: Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.legacy.AdamW(weight_decay=0.01)
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Loshchilov and Hutter, Decoupled Weight Decay Regularization, 2019.
    """

    def __init__(
        self,
        weight_decay: Setting,
        learning_rate: Setting = 0.001,
        beta_1: Setting = 0.9,
        beta_2: Setting = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        name: str = "AdamW",
        **kwargs: object,
    ) -> None:
        super().__init__(
            weight_decay, learning_rate, beta_1, beta_2, epsilon, amsgrad, name, **kwargs
        )


@register
@in_range()
class SGDW(FusedDecay, SGD):  # type: ignore[misc]
    """SGD after `var -= weight_decay * var`. The learning rate plays no part in the decay.

    Rows without a gradient do not change. The keyword `exclude_from_weight_decay` takes regular
    expressions, searched in variables' names.

    Formula, with t counting steps from 1:
        var -= weight_decay * var
        m = momentum * m - learning_rate * grad
        var += momentum * m - learning_rate * grad if nesterov else m

    Args:
        weight_decay: How strongly the weights decay, as in the formula.
        learning_rate: The step size, as a number or a schedule.
        momentum: How much of the momentum each step keeps.
        nesterov: Whether to look one step of momentum ahead.
        name: The optimizer's name.
        kwargs: Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.legacy.SGDW(weight_decay=0.01)
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Loshchilov and Hutter, Decoupled Weight Decay Regularization, 2019.
    """

    def __init__(
        self,
        weight_decay: Setting,
        learning_rate: Setting = 0.001,
        momentum: Setting = 0.0,
        nesterov: bool = False,
        name: str = "SGDW",
        **kwargs: object,
    ) -> None:
        super().__init__(weight_decay, learning_rate, momentum, nesterov, name, **kwargs)


@register
@in_range()
class LAMB(WithDecay, Adam):
    """Adam's direction, at a length in proportion to each variable's norm.

    The exclusions are regular expressions, searched in variables' names; without any from
    adaptation, those from decay count.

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
        kwargs: Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.legacy.LAMB()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        You et al., Large Batch Optimization for Deep Learning: Training BERT in 76 Minutes, 2020.
    """

    _more_arguments = ("exclude_from_weight_decay", "exclude_from_layer_adaptation")

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: Setting = 0.9,
        beta_2: Setting = 0.999,
        epsilon: float = 1e-6,
        weight_decay: Setting = 0.0,
        exclude_from_weight_decay: Sequence[str] | None = None,
        exclude_from_layer_adaptation: Sequence[str] | None = None,
        name: str = "LAMB",
        **kwargs: object,
    ) -> None:
        weight_decay = kwargs.pop("weight_decay_rate", weight_decay)  # Its older name.
        super().__init__(learning_rate, beta_1, beta_2, epsilon, False, name, **kwargs)
        self._set_weight_decay(weight_decay)
        self.exclude_from_weight_decay = exclude_from_weight_decay
        self.exclude_from_layer_adaptation = (
            exclude_from_layer_adaptation or exclude_from_weight_decay
        )

    def get_config(self) -> Config:
        return {name: value for name, value in super().get_config().items() if name != "amsgrad"}

    def _rule(self, values: Values, variables: Variables) -> Rule:
        hypers, names = prepared_hypers(self, values), [var.name for var in variables]
        return adam.lamb(
            moments(hypers),
            powers(hypers),
            weight_decay=values["wd_t"],
            decayed=unmatched(names, self.exclude_from_weight_decay),
            adapted=unmatched(names, self.exclude_from_layer_adaptation),
        )
