"""The twins of `tf.compat.v1.train`. Each inherits its arguments and slots from stock."""

from tensorflow.compat.v1 import train as stock

from tf_ops.python.compat.private_tf import adam_powers, prepared_hypers, uses_nesterov
from tf_ops.python.optim.algorithms import adam, adaptive, descent
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.v1.base import FusedV1
from tf_ops.python.runtime.twins import twin_of
from tf_ops.python.runtime.types import Variables


@twin_of(stock.AdamOptimizer)
class AdamOptimizer(FusedV1, stock.AdamOptimizer):
    """Adam. Rows without a gradient decay and move like the others.

    Formula, with t counting steps from 1:
        m = beta1 * m + (1 - beta1) * grad
        v = beta2 * v + (1 - beta2) * grad**2
        rate = learning_rate * sqrt(1 - beta2**t) / (1 - beta1**t) / (sqrt(v) + epsilon)
        var -= rate * m

    Args:
        learning_rate: The step size.
        beta1: How much of m each step keeps.
        beta2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        use_locking: It has no effect on the fused step.
        name: The optimizer's name.
        use_own_namescope_for_non_slot_vars: Whether the powers of the betas get a name scope.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.AdamOptimizer()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Kingma and Ba, Adam: A Method for Stochastic Optimization, 2015.
    """

    def _rule(self, variables: Variables) -> Rule:
        return adam.adam(adam.Moments(**prepared_hypers(self)), adam_powers(self))


@twin_of(stock.RMSPropOptimizer)
class RMSPropOptimizer(FusedV1, stock.RMSPropOptimizer):
    """RMSProp. Rows without a gradient do not change.

    Formula, with t counting steps from 1:
        ms = decay * ms + (1 - decay) * grad**2  # ms starts at 1.
        mom = momentum * mom + learning_rate * grad / sqrt(ms + epsilon)
        var -= mom

    Args:
        learning_rate: The step size.
        decay: How much of the averages each step keeps.
        momentum: How much of the momentum each step keeps.
        epsilon: Keeps the divisor away from zero.
        use_locking: It has no effect on the fused step.
        centered: Whether to subtract the square of the average gradient under the root.
        name: The optimizer's name.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.RMSPropOptimizer(learning_rate=0.1)
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Tieleman and Hinton, lecture 6.5 of Neural Networks for Machine Learning, 2012.
    """

    _stored_as = {"ms": "rms", "mom": "momentum"}

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.rmsprop(
            **prepared_hypers(self), centered="mg" in self.get_slot_names()
        ).lazy()


@twin_of(stock.GradientDescentOptimizer)
class GradientDescentOptimizer(FusedV1, stock.GradientDescentOptimizer):
    """Gradient descent. Rows without a gradient do not change.

    Formula, with t counting steps from 1:
        var -= learning_rate * grad

    Args:
        learning_rate: The step size.
        use_locking: It has no effect on the fused step.
        name: The optimizer's name.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.GradientDescentOptimizer(learning_rate=0.1)
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Robbins and Monro, A Stochastic Approximation Method, 1951.
    """

    def _rule(self, variables: Variables) -> Rule:
        return descent.gradient_descent(**prepared_hypers(self)).lazy()


@twin_of(stock.MomentumOptimizer)
class MomentumOptimizer(FusedV1, stock.MomentumOptimizer):
    """Momentum. Rows without a gradient do not change.

    Formula, with t counting steps from 1:
        accum = momentum * accum + grad
        var -= learning_rate * (grad + momentum * accum if use_nesterov else accum)

    Args:
        learning_rate: The step size.
        momentum: How much of the momentum each step keeps.
        use_locking: It has no effect on the fused step.
        name: The optimizer's name.
        use_nesterov: Whether to look one step of momentum ahead.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.MomentumOptimizer(learning_rate=0.1, momentum=0.9)
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Sutskever et al., On the Importance of Initialization and Momentum in Deep Learning, 2013.
    """

    _stored_as = {"accum": "momentum"}

    def _rule(self, variables: Variables) -> Rule:
        return descent.momentum(**prepared_hypers(self), nesterov=uses_nesterov(self)).lazy()


@twin_of(stock.AdagradOptimizer)
class AdagradOptimizer(FusedV1, stock.AdagradOptimizer):
    """Adagrad. Rows without a gradient do not change.

    Formula, with t counting steps from 1:
        accum += grad**2  # accum starts at initial_accumulator_value.
        var -= learning_rate * grad / sqrt(accum)

    Args:
        learning_rate: The step size.
        initial_accumulator_value: What the accumulator starts at.
        use_locking: It has no effect on the fused step.
        name: The optimizer's name.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.AdagradOptimizer(learning_rate=0.1)
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Duchi, Hazan and Singer, Adaptive Subgradient Methods for Online Learning and Stochastic
        Optimization, 2011.
    """

    _stored_as = {"accum": "accumulator"}

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.adagrad(**prepared_hypers(self)).lazy()


@twin_of(stock.AdagradDAOptimizer)
class AdagradDAOptimizer(FusedV1, stock.AdagradDAOptimizer):
    """Adagrad by dual averaging. Rows without a gradient do not change.

    Formula, with t counting steps from 1:
        total += grad
        squares += grad**2  # squares starts at initial_gradient_squared_accumulator_value.
        pull = shrink(total, (global_step + 1) * l1)  # Towards 0, no further.
        var = -learning_rate * pull / ((global_step + 1) * learning_rate * l2 + sqrt(squares))

    Args:
        learning_rate: The step size.
        global_step: The variable that counts steps.
        initial_gradient_squared_accumulator_value: What `squares` starts at.
        l1_regularization_strength: l1, which drives weights to exactly zero.
        l2_regularization_strength: l2, which shrinks them.
        use_locking: It has no effect on the fused step.
        name: The optimizer's name.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.AdagradDAOptimizer(0.1, tf.Variable(0, dtype="int64"))
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Duchi, Hazan and Singer, Adaptive Subgradient Methods for Online Learning and Stochastic
        Optimization, 2011.
    """

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.adagrad_da(**prepared_hypers(self)).lazy()


@twin_of(stock.AdadeltaOptimizer)
class AdadeltaOptimizer(FusedV1, stock.AdadeltaOptimizer):
    """Adadelta. Rows without a gradient do not change.

    Formula, with t counting steps from 1:
        accum = rho * accum + (1 - rho) * grad**2
        update = grad * sqrt(accum_update + epsilon) / sqrt(accum + epsilon)
        accum_update = rho * accum_update + (1 - rho) * update**2
        var -= learning_rate * update

    Args:
        learning_rate: The step size.
        rho: How much of the averages each step keeps.
        epsilon: Keeps the divisor away from zero.
        use_locking: It has no effect on the fused step.
        name: The optimizer's name.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.AdadeltaOptimizer()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Zeiler, ADADELTA: An Adaptive Learning Rate Method, 2012.
    """

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.adadelta(**prepared_hypers(self)).lazy()


@twin_of(stock.FtrlOptimizer)
class FtrlOptimizer(FusedV1, stock.FtrlOptimizer):
    """Follow the regularized leader. Rows without a gradient do not change.

    Formula, with t counting steps from 1:
        p = -learning_rate_power
        growth = (accum + grad**2)**p - accum**p
        linear += grad + 2 * l2_shrinkage * var - growth / learning_rate * var
        accum += grad**2  # accum starts at initial_accumulator_value.
        pull = shrink(linear, l1)  # Towards 0, no further.
        var = -pull / ((accum**p + beta) / learning_rate + 2 * l2)

    Args:
        learning_rate: The step size.
        learning_rate_power: Zero or negative. Zero gives a fixed rate.
        initial_accumulator_value: What the accumulator starts at.
        l1_regularization_strength: l1, which drives weights to exactly zero.
        l2_regularization_strength: l2, which shrinks them.
        use_locking: It has no effect on the fused step.
        name: The optimizer's name.
        accum_name: A suffix for that slot's name.
        linear_name: A suffix for that slot's name.
        l2_shrinkage_regularization_strength: l2_shrinkage, a penalty that joins the gradient.
        beta: Damps the first steps.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.FtrlOptimizer(learning_rate=0.1)
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        McMahan et al., Ad Click Prediction: a View from the Trenches, 2013.
    """

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.ftrl(**prepared_hypers(self)).lazy()


@twin_of(stock.ProximalGradientDescentOptimizer)
class ProximalGradientDescentOptimizer(FusedV1, stock.ProximalGradientDescentOptimizer):
    """Gradient descent with L1 and L2 penalties. Rows without a gradient do not change.

    Formula, with t counting steps from 1:
        var = shrink(var - learning_rate * grad, learning_rate * l1)  # Towards 0, no further.
        var /= 1 + learning_rate * l2

    Args:
        learning_rate: The step size.
        l1_regularization_strength: l1, which drives weights to exactly zero.
        l2_regularization_strength: l2, which shrinks them.
        use_locking: It has no effect on the fused step.
        name: The optimizer's name.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.ProximalGradientDescentOptimizer(learning_rate=0.1)
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Duchi and Singer, Efficient Learning using Forward-Backward Splitting, 2009.
    """

    def _rule(self, variables: Variables) -> Rule:
        return descent.proximal_gradient_descent(**prepared_hypers(self)).lazy()


@twin_of(stock.ProximalAdagradOptimizer)
class ProximalAdagradOptimizer(FusedV1, stock.ProximalAdagradOptimizer):
    """Adagrad with L1 and L2 penalties. Rows without a gradient do not change.

    Formula, with t counting steps from 1:
        accum += grad**2  # accum starts at initial_accumulator_value.
        rate = learning_rate / sqrt(accum)
        var = shrink(var - rate * grad, rate * l1)  # Towards 0, no further.
        var /= 1 + rate * l2

    Args:
        learning_rate: The step size.
        initial_accumulator_value: What the accumulator starts at.
        l1_regularization_strength: l1, which drives weights to exactly zero.
        l2_regularization_strength: l2, which shrinks them.
        use_locking: It has no effect on the fused step.
        name: The optimizer's name.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.ProximalAdagradOptimizer(learning_rate=0.1)
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Duchi and Singer, Efficient Learning using Forward-Backward Splitting, 2009.
    """

    _stored_as = {"accum": "accumulator"}

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.proximal_adagrad(**prepared_hypers(self)).lazy()
