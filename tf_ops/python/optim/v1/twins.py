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
    """Adam. Rows without a gradient decay and move like the others."""

    def _rule(self, variables: Variables) -> Rule:
        return adam.adam(adam.Moments(**prepared_hypers(self)), adam_powers(self))


@twin_of(stock.RMSPropOptimizer)
class RMSPropOptimizer(FusedV1, stock.RMSPropOptimizer):
    """RMSProp. Rows without a gradient do not change."""

    _stored_as = {"ms": "rms", "mom": "momentum"}

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.rmsprop(
            **prepared_hypers(self), centered="mg" in self.get_slot_names()
        ).lazy()


@twin_of(stock.GradientDescentOptimizer)
class GradientDescentOptimizer(FusedV1, stock.GradientDescentOptimizer):
    """Gradient descent. Rows without a gradient do not change."""

    def _rule(self, variables: Variables) -> Rule:
        return descent.gradient_descent(**prepared_hypers(self)).lazy()


@twin_of(stock.MomentumOptimizer)
class MomentumOptimizer(FusedV1, stock.MomentumOptimizer):
    """Momentum. Rows without a gradient do not change."""

    _stored_as = {"accum": "momentum"}

    def _rule(self, variables: Variables) -> Rule:
        return descent.momentum(**prepared_hypers(self), nesterov=uses_nesterov(self)).lazy()


@twin_of(stock.AdagradOptimizer)
class AdagradOptimizer(FusedV1, stock.AdagradOptimizer):
    """Adagrad. Rows without a gradient do not change."""

    _stored_as = {"accum": "accumulator"}

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.adagrad(**prepared_hypers(self)).lazy()


@twin_of(stock.AdagradDAOptimizer)
class AdagradDAOptimizer(FusedV1, stock.AdagradDAOptimizer):
    """Adagrad by dual averaging. Rows without a gradient do not change."""

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.adagrad_da(**prepared_hypers(self)).lazy()


@twin_of(stock.AdadeltaOptimizer)
class AdadeltaOptimizer(FusedV1, stock.AdadeltaOptimizer):
    """Adadelta. Rows without a gradient do not change."""

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.adadelta(**prepared_hypers(self)).lazy()


@twin_of(stock.FtrlOptimizer)
class FtrlOptimizer(FusedV1, stock.FtrlOptimizer):
    """Follow the regularized leader. Rows without a gradient do not change."""

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.ftrl(**prepared_hypers(self)).lazy()


@twin_of(stock.ProximalGradientDescentOptimizer)
class ProximalGradientDescentOptimizer(FusedV1, stock.ProximalGradientDescentOptimizer):
    """Gradient descent with L1 and L2 penalties. Rows without a gradient do not change."""

    def _rule(self, variables: Variables) -> Rule:
        return descent.proximal_gradient_descent(**prepared_hypers(self)).lazy()


@twin_of(stock.ProximalAdagradOptimizer)
class ProximalAdagradOptimizer(FusedV1, stock.ProximalAdagradOptimizer):
    """Adagrad with L1 and L2 penalties. Rows without a gradient do not change."""

    _stored_as = {"accum": "accumulator"}

    def _rule(self, variables: Variables) -> Rule:
        return adaptive.proximal_adagrad(**prepared_hypers(self)).lazy()
