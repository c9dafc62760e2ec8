"""The twins of `tf_keras.optimizers.legacy`. Each inherits its arguments and slots from stock."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import tensorflow as tf
from tf_keras.optimizers import legacy as stock

from tf_ops.python.compat.private_tf_keras import has_momentum, prepared_hypers
from tf_ops.python.optim.algorithms import adam, adaptive, descent
from tf_ops.python.optim.legacy.base import FusedLegacy, Values, register
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.twins import twin_of
from tf_ops.python.runtime.types import Gradient, Scalar, Variables


def moments(hypers: dict[str, Scalar]) -> adam.Moments:
    return adam.Moments(hypers["lr"], hypers["beta1"], hypers["beta2"], hypers["epsilon"])


def powers(hypers: dict[str, Scalar]) -> adam.Powers:
    return hypers["beta1_power"], hypers["beta2_power"]


@register
@twin_of(stock.SGD)
class SGD(FusedLegacy, stock.SGD):
    """`tf_keras.optimizers.legacy.SGD`, fused. Rows without a gradient do not change.

    Formula, with t counting steps from 1:
        m = momentum * m - learning_rate * grad
        var += momentum * m - learning_rate * grad if nesterov else m

    Args:
        learning_rate: The step size, as a number or a schedule.
        momentum: How much of the momentum each step keeps.
        nesterov: Whether to look one step of momentum ahead.
        name: The optimizer's name.
        kwargs: Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.legacy.SGD()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Sutskever et al., On the Importance of Initialization and Momentum in Deep Learning, 2013.
    """

    _stored_as = {"accum": "momentum"}

    def _rule(self, values: Values, variables: Variables) -> Rule:
        hypers = prepared_hypers(self, values)
        momentum = hypers["momentum"] if has_momentum(self) else None
        return descent.sgd(lr=hypers["lr"], momentum=momentum, nesterov=self.nesterov).lazy()


@register
@twin_of(stock.RMSprop)
class RMSprop(FusedLegacy, stock.RMSprop):
    """`tf_keras.optimizers.legacy.RMSprop`, fused.

    Rows without a gradient do not change, except that without momentum their averages decay.
    Without momentum, epsilon stands outside the root.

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
        name: The optimizer's name.
        kwargs: Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.legacy.RMSprop()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Tieleman and Hinton, lecture 6.5 of Neural Networks for Machine Learning, 2012.
    """

    _stored_as = {"ms": "rms", "mom": "momentum"}

    def _rule(self, values: Values, variables: Variables) -> Rule:
        hypers = prepared_hypers(self, values)
        if has_momentum(self):
            return adaptive.rmsprop(**hypers, centered=self.centered).lazy()
        rule = adaptive.rmsprop(
            **hypers | {"momentum": None}, centered=self.centered, epsilon_outside=True
        )
        return replace(rule, absent_rows="slots_only")


@register
@twin_of(stock.Adagrad)
class Adagrad(FusedLegacy, stock.Adagrad):
    """`tf_keras.optimizers.legacy.Adagrad`, fused. Rows without a gradient do not change.

    Formula, with t counting steps from 1:
        accum += grad**2  # accum starts at initial_accumulator_value.
        var -= learning_rate * grad / (sqrt(accum) + epsilon)

    Args:
        learning_rate: The step size, as a number or a schedule.
        initial_accumulator_value: What the accumulator starts at.
        epsilon: Keeps the divisor away from zero.
        name: The optimizer's name.
        kwargs: Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.legacy.Adagrad()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Duchi, Hazan and Singer, Adaptive Subgradient Methods for Online Learning and Stochastic
        Optimization, 2011.
    """

    _stored_as = {"accum": "accumulator"}

    def _rule(self, values: Values, variables: Variables) -> Rule:
        return adaptive.adagrad(**prepared_hypers(self, values)).lazy()


@register
@twin_of(stock.Adadelta)
class Adadelta(FusedLegacy, stock.Adadelta):
    """`tf_keras.optimizers.legacy.Adadelta`, fused. Rows without a gradient do not change.

    Formula, with t counting steps from 1:
        accum = rho * accum + (1 - rho) * grad**2
        update = grad * sqrt(accum_update + epsilon) / sqrt(accum + epsilon)
        accum_update = rho * accum_update + (1 - rho) * update**2
        var -= learning_rate * update

    Args:
        learning_rate: The step size, as a number or a schedule.
        rho: How much of the averages each step keeps.
        epsilon: Keeps the divisor away from zero.
        name: The optimizer's name.
        kwargs: Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.legacy.Adadelta()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Zeiler, ADADELTA: An Adaptive Learning Rate Method, 2012.
    """

    _stored_as = {"accum": "accum_grad", "accum_update": "accum_var"}

    def _rule(self, values: Values, variables: Variables) -> Rule:
        return adaptive.adadelta(**prepared_hypers(self, values)).lazy()


@register
@twin_of(stock.Adam)
class Adam(FusedLegacy, stock.Adam):
    """`tf_keras.optimizers.legacy.Adam`, fused. Rows without a gradient move like the others.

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
        >>> optimizer = tf_ops.legacy.Adam()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Kingma and Ba, Adam: A Method for Stochastic Optimization, 2015.
    """

    def _rule(self, values: Values, variables: Variables) -> Rule:
        hypers = prepared_hypers(self, values)
        return adam.adam(moments(hypers), powers(hypers), amsgrad=self.amsgrad)


@register
@twin_of(stock.Adamax)
class Adamax(FusedLegacy, stock.Adamax):
    """`tf_keras.optimizers.legacy.Adamax`, fused. Rows without a gradient do not change.

    Formula, with t counting steps from 1:
        m = beta_1 * m + (1 - beta_1) * grad
        v = maximum(beta_2 * v, abs(grad))
        var -= learning_rate / (1 - beta_1**t) * m / (v + epsilon)

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        name: The optimizer's name.
        kwargs: Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.legacy.Adamax()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Kingma and Ba, Adam: A Method for Stochastic Optimization, 2015.
    """

    def _rule(self, values: Values, variables: Variables) -> Rule:
        hypers = prepared_hypers(self, values)
        return adam.adamax(moments(hypers), beta1_power=hypers["beta1_power"]).lazy()


@register
@twin_of(stock.Nadam)
class Nadam(FusedLegacy, stock.Nadam):
    """`tf_keras.optimizers.legacy.Nadam`, fused. In rows without a gradient the moments decay.

    Formula, with t counting steps from 1:
        m = beta_1 * m + (1 - beta_1) * grad
        v = beta_2 * v + (1 - beta_2) * grad**2
        mu, mu_next = (beta_1 * (1 - 0.96**(0.004 * s) / 2) for s in (t, t + 1))
        product *= mu  # product starts at 1.
        ahead = mu_next * m / (1 - product * mu_next) + (1 - mu) * grad / (1 - product)
        var -= learning_rate * ahead / (sqrt(v / (1 - beta_2**t)) + epsilon)

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        name: The optimizer's name.
        kwargs: Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.legacy.Nadam()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Dozat, Incorporating Nesterov Momentum into Adam, 2016.
    """

    def _before_prepare(
        self, pairs: list[tuple[Gradient, tf.Variable]]
    ) -> AbstractContextManager[None]:
        """Stock's `_prepare_local` advances the product of momenta, so the check comes first."""
        return nullcontext() if self.gradient_transformers else self._before_updates(pairs)

    def _rule(self, values: Values, variables: Variables) -> Rule:
        hypers = prepared_hypers(self, values)
        rule = adam.nadam(
            moments(hypers),
            beta2_power=1 - float64(hypers["one_minus_beta2_power"]),
            mu=hypers["mu"],
            mu_next=hypers["mu_next"],
            mu_product=1 - float64(hypers["one_minus_mu_product"]),
        )
        return replace(rule, absent_rows="slots_only")


@register
@twin_of(stock.Ftrl)
class Ftrl(FusedLegacy, stock.Ftrl):
    """`tf_keras.optimizers.legacy.Ftrl`, fused. Rows without a gradient do not change.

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
        name: The optimizer's name.
        l2_shrinkage_regularization_strength: l2_shrinkage, a penalty that joins the gradient.
        beta: Damps the first steps.
        kwargs: Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.legacy.Ftrl()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        McMahan et al., Ad Click Prediction: a View from the Trenches, 2013.
    """

    _stored_as = {"accum": "accumulator"}

    def _rule(self, values: Values, variables: Variables) -> Rule:
        return adaptive.ftrl(**prepared_hypers(self, values)).lazy()
