"""The twins of `tf.compat.v1.train`. Each inherits its arguments and slots from stock."""

from tensorflow.compat.v1 import train as stock

from tf_ops.python.compat.private_tf import adam_powers, prepared_hypers, uses_nesterov
from tf_ops.python.optim.algorithms import adam, adaptive, descent
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.twins import twin_of
from tf_ops.python.optim.v1.base import FusedV1
from tf_ops.python.runtime.types import Variables


@twin_of(stock.AdamOptimizer)
class AdamOptimizer(FusedV1, stock.AdamOptimizer):
    """Adam. Rows without a gradient decay and move like the others.

    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
    var -= learning_rate * sqrt(1 - beta2**t) / (1 - beta1**t) * m / (sqrt(v) + epsilon)
    """

    def _rule(self, variables: Variables) -> Rule:
        return adam.adam(adam.Moments(**prepared_hypers(self)), adam_powers(self))


@twin_of(stock.RMSPropOptimizer)
class RMSPropOptimizer(FusedV1, stock.RMSPropOptimizer):
    """RMSProp. Rows without a gradient do not change.

    rms = decay * rms + (1 - decay) * grad**2
    mom = momentum * mom + learning_rate * grad / sqrt(rms + epsilon)
    var -= mom

    With `centered`, the root is of `rms - mg**2 + epsilon`, where `mg` averages the gradient.
    """

    _stored_as = {"ms": "rms", "mom": "momentum"}

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.rmsprop(
            **prepared_hypers(self), centered="mg" in self.get_slot_names()
        ).lazy()


@twin_of(stock.GradientDescentOptimizer)
class GradientDescentOptimizer(FusedV1, stock.GradientDescentOptimizer):
    """Gradient descent. Rows without a gradient do not change.

    var -= learning_rate * grad
    """

    def _rule(self, variables: Variables) -> Rule:
        return descent.gradient_descent(**prepared_hypers(self)).lazy()


@twin_of(stock.MomentumOptimizer)
class MomentumOptimizer(FusedV1, stock.MomentumOptimizer):
    """Momentum. Rows without a gradient do not change.

    accum = momentum * accum + grad
    var -= learning_rate * accum, or with `use_nesterov`, learning_rate * (grad + momentum * accum)
    """

    _stored_as = {"accum": "momentum"}

    def _rule(self, variables: Variables) -> Rule:
        return descent.momentum(**prepared_hypers(self), nesterov=uses_nesterov(self)).lazy()


@twin_of(stock.AdagradOptimizer)
class AdagradOptimizer(FusedV1, stock.AdagradOptimizer):
    """Adagrad. Rows without a gradient do not change.

    accum += grad**2
    var -= learning_rate * grad / sqrt(accum)
    """

    _stored_as = {"accum": "accumulator"}

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.adagrad(**prepared_hypers(self)).lazy()


@twin_of(stock.AdagradDAOptimizer)
class AdagradDAOptimizer(FusedV1, stock.AdagradDAOptimizer):
    """Adagrad by dual averaging. Rows without a gradient do not change.

    sum += grad
    squares += grad**2
    var = -learning_rate * shrink(sum, t * l1) / (t * learning_rate * l2 + sqrt(squares))

    `t` is `global_step + 1`, and `shrink(x, c)` moves x towards zero by c.
    """

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.adagrad_da(**prepared_hypers(self)).lazy()


@twin_of(stock.AdadeltaOptimizer)
class AdadeltaOptimizer(FusedV1, stock.AdadeltaOptimizer):
    """Adadelta. Rows without a gradient do not change.

    accum = rho * accum + (1 - rho) * grad**2
    update = grad * sqrt(accum_update + epsilon) / sqrt(accum + epsilon)
    accum_update = rho * accum_update + (1 - rho) * update**2
    var -= learning_rate * update
    """

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.adadelta(**prepared_hypers(self)).lazy()


@twin_of(stock.FtrlOptimizer)
class FtrlOptimizer(FusedV1, stock.FtrlOptimizer):
    """Follow the regularized leader. Rows without a gradient do not change.

    With p = -learning_rate_power:

    growth = (accum + grad**2)**p - accum**p
    linear += grad + 2 * l2_shrinkage * var - growth / learning_rate * var
    accum += grad**2
    var = -shrink(linear, l1) / ((accum**p + beta) / learning_rate + 2 * l2)
    """

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.ftrl(**prepared_hypers(self)).lazy()


@twin_of(stock.ProximalGradientDescentOptimizer)
class ProximalGradientDescentOptimizer(FusedV1, stock.ProximalGradientDescentOptimizer):
    """Gradient descent with L1 and L2 penalties. Rows without a gradient do not change.

    var = shrink(var - learning_rate * grad, learning_rate * l1) / (1 + learning_rate * l2)
    """

    def _rule(self, variables: Variables) -> Rule:
        return descent.proximal_gradient_descent(**prepared_hypers(self)).lazy()


@twin_of(stock.ProximalAdagradOptimizer)
class ProximalAdagradOptimizer(FusedV1, stock.ProximalAdagradOptimizer):
    """Adagrad with L1 and L2 penalties. Rows without a gradient do not change.

    accum += grad**2
    rate = learning_rate / sqrt(accum)
    var = shrink(var - rate * grad, rate * l1) / (1 + rate * l2)
    """

    _stored_as = {"accum": "accumulator"}

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.proximal_adagrad(**prepared_hypers(self)).lazy()
