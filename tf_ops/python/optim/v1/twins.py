"""The twins of `tf.compat.v1.train`. Each inherits its arguments and slots from stock."""

from tensorflow.compat.v1 import train as stock

from tf_ops.python.compat.private_tf import adam_powers, prepared_hypers, uses_nesterov
from tf_ops.python.optim.step import Rule
from tf_ops.python.optim.v1.base import FusedOptimizer, Variables


class AdamOptimizer(FusedOptimizer, stock.AdamOptimizer):
    """Adam. Rows without a gradient decay and move like the others.

    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
    var -= learning_rate * sqrt(1 - beta2**t) / (1 - beta1**t) * m / (sqrt(v) + epsilon)
    """

    def _rule(self, variables: Variables) -> Rule:
        return Rule("adam", ["m", "v"], prepared_hypers(self) | adam_powers(self))


class RMSPropOptimizer(FusedOptimizer, stock.RMSPropOptimizer):
    """RMSProp. Rows without a gradient do not change.

    rms = decay * rms + (1 - decay) * grad**2
    mom = momentum * mom + learning_rate * grad / sqrt(rms + epsilon)
    var -= mom

    With `centered`, the root is of `rms - mg**2 + epsilon`, where `mg` averages the gradient.
    """

    def _rule(self, variables: Variables) -> Rule:
        if "mg" in self.get_slot_names():
            return Rule(
                "centered_rmsprop", ["mg", "rms", "momentum"], prepared_hypers(self), "skip"
            )
        return Rule("rmsprop", ["rms", "momentum"], prepared_hypers(self), "skip")


class GradientDescentOptimizer(FusedOptimizer, stock.GradientDescentOptimizer):
    """Gradient descent. Rows without a gradient do not change.

    var -= learning_rate * grad
    """

    def _rule(self, variables: Variables) -> Rule:
        return Rule("gradient_descent", [], prepared_hypers(self), "skip")


class MomentumOptimizer(FusedOptimizer, stock.MomentumOptimizer):
    """Momentum. Rows without a gradient do not change.

    accum = momentum * accum + grad
    var -= learning_rate * accum, or with `use_nesterov`, learning_rate * (grad + momentum * accum)
    """

    def _rule(self, variables: Variables) -> Rule:
        name = "nesterov_momentum" if uses_nesterov(self) else "momentum"
        return Rule(name, ["momentum"], prepared_hypers(self), "skip")


class AdagradOptimizer(FusedOptimizer, stock.AdagradOptimizer):
    """Adagrad. Rows without a gradient do not change.

    accum += grad**2
    var -= learning_rate * grad / sqrt(accum)
    """

    def _rule(self, variables: Variables) -> Rule:
        return Rule("adagrad", ["accumulator"], prepared_hypers(self), "skip")


class AdagradDAOptimizer(FusedOptimizer, stock.AdagradDAOptimizer):
    """Adagrad by dual averaging. Rows without a gradient do not change.

    sum += grad
    squares += grad**2
    var = -learning_rate * shrink(sum, t * l1) / (t * learning_rate * l2 + sqrt(squares))

    `t` is `global_step + 1`, and `shrink(x, c)` moves x towards zero by c.
    """

    def _rule(self, variables: Variables) -> Rule:
        slots = ["gradient_accumulator", "gradient_squared_accumulator"]
        return Rule("adagrad_da", slots, prepared_hypers(self), "skip")


class AdadeltaOptimizer(FusedOptimizer, stock.AdadeltaOptimizer):
    """Adadelta. Rows without a gradient do not change.

    accum = rho * accum + (1 - rho) * grad**2
    update = grad * sqrt(accum_update + epsilon) / sqrt(accum + epsilon)
    accum_update = rho * accum_update + (1 - rho) * update**2
    var -= learning_rate * update
    """

    def _rule(self, variables: Variables) -> Rule:
        return Rule("adadelta", ["accum", "accum_update"], prepared_hypers(self), "skip")


class FtrlOptimizer(FusedOptimizer, stock.FtrlOptimizer):
    """Follow the regularized leader. Rows without a gradient do not change.

    With p = -learning_rate_power:

    growth = (accum + grad**2)**p - accum**p
    linear += grad + 2 * l2_shrinkage * var - growth / learning_rate * var
    accum += grad**2
    var = -shrink(linear, l1) / ((accum**p + beta) / learning_rate + 2 * l2)
    """

    def _rule(self, variables: Variables) -> Rule:
        return Rule("ftrl", ["accum", "linear"], prepared_hypers(self), "skip")


class ProximalGradientDescentOptimizer(FusedOptimizer, stock.ProximalGradientDescentOptimizer):
    """Gradient descent with L1 and L2 penalties. Rows without a gradient do not change.

    var = shrink(var - learning_rate * grad, learning_rate * l1) / (1 + learning_rate * l2)
    """

    def _rule(self, variables: Variables) -> Rule:
        return Rule("proximal_gradient_descent", [], prepared_hypers(self), "skip")


class ProximalAdagradOptimizer(FusedOptimizer, stock.ProximalAdagradOptimizer):
    """Adagrad with L1 and L2 penalties. Rows without a gradient do not change.

    accum += grad**2
    rate = learning_rate / sqrt(accum)
    var = shrink(var - rate * grad, rate * l1) / (1 + rate * l2)
    """

    def _rule(self, variables: Variables) -> Rule:
        return Rule("proximal_adagrad", ["accumulator"], prepared_hypers(self), "skip")
