"""Decoupled weight decay (Loshchilov and Hutter, 2019) for any v1 optimizer."""

from collections.abc import Callable, Iterable
from functools import partial

import tensorflow as tf

from tf_ops.python.compat.overrides import overridden
from tf_ops.python.optim import step
from tf_ops.python.optim.decay_choice import DecayVarList
from tf_ops.python.optim.options import masked
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.step import Update
from tf_ops.python.optim.stock_step import RESOURCE_HOOKS
from tf_ops.python.optim.v1 import twins
from tf_ops.python.optim.v1.adam_family import RAdamOptimizer
from tf_ops.python.optim.v1.base import REF_HOOKS, FusedV1, StockOptimizer
from tf_ops.python.optim.v1.bert import AdamWeightDecayOptimizer, LAMBOptimizer
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.ranges import FINITE, in_range
from tf_ops.python.runtime.twins import ours_for
from tf_ops.python.runtime.types import Gradient, Setting, Variables, Write


class _Decay(StockOptimizer):
    """The arguments. It goes before an optimizer class, through one of the two subclasses."""

    def __init__(self, weight_decay: Setting, *args: object, **kwargs: object) -> None:
        FINITE.check("weight_decay", weight_decay)
        super().__init__(*args, **kwargs)
        self._weight_decay = weight_decay
        self._decay_list = DecayVarList()

    def minimize(
        self, *args: object, decay_var_list: Variables | None = None, **kwargs: object
    ) -> Write:
        """As the base class's. Only `decay_var_list` decays, if it is given."""
        with self._decay_list.given(self, decay_var_list):
            return super().minimize(*args, **kwargs)

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Gradient | None, tf.Variable]],
        global_step: tf.Variable | None = None,
        name: str | None = None,
        decay_var_list: Variables | None = None,
        **kwargs: object,
    ) -> Write:
        """As the base class's. Only `decay_var_list` decays, if it is given."""
        with self._decay_list.given(self, decay_var_list):
            return super().apply_gradients(grads_and_vars, global_step, name, **kwargs)

    def _prepare(self) -> None:
        super()._prepare()
        self._decay_value = float64(self._call_if_callable(self._weight_decay))


class _FusedDecay(_Decay):
    """Decays in the same pass as the rule."""

    def _rule(self, variables: Variables) -> Rule:
        decay = masked(self._decay_value, [self._decay_list.allows(var) for var in variables])
        return super()._rule(variables).decaying_named_rows(decay)


class _SeparateDecay(_Decay):
    """Decays in an op of its own, before each of the base class's hooks."""

    def _after_decay(self, grad: Gradient, var: tf.Variable, update: Callable[[], Write]) -> Write:
        if not self._decay_list.allows(var):
            return update()
        rule = Rule("keep").decaying(self._decay_value).lazy()
        with tf.control_dependencies(step.apply([Update(rule, var, grad)])):
            return update()

    def _apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> Write:
        return self._after_decay(grad, var, partial(super()._apply_dense, grad, var))

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> Write:
        return self._after_decay(grad, var, partial(super()._resource_apply_dense, grad, var))

    def _apply_sparse_duplicate_indices(self, grad: tf.IndexedSlices, var: tf.Variable) -> Write:
        update = partial(super()._apply_sparse_duplicate_indices, grad, var)
        return self._after_decay(grad, var, update)

    def _resource_apply_sparse_duplicate_indices(
        self, grad: tf.Tensor, handle: tf.Variable, indices: tf.Tensor
    ) -> Write:
        update = partial(super()._resource_apply_sparse_duplicate_indices, grad, handle, indices)
        return self._after_decay(tf.IndexedSlices(grad, indices), handle, update)


def extend_with_decoupled_weight_decay(base_optimizer: type) -> type:
    """A subclass of a v1 optimizer that decays the weights before each step.

    var -= weight_decay * var

    The learning rate plays no part in this. Rows without a gradient do not decay, and otherwise
    behave as in the base class. The new class takes `weight_decay` as its first argument, and its
    `minimize` and `apply_gradients` take `decay_var_list`. A stock class is replaced by its twin.
    """
    if not (isinstance(base_optimizer, type) and issubclass(base_optimizer, StockOptimizer)):
        raise TypeError(f"Expected a subclass of tf.compat.v1.train.Optimizer: {base_optimizer!r}")
    name = base_optimizer.__name__
    base_optimizer = ours_for(base_optimizer) or base_optimizer
    decaying = _Decay | RAdamOptimizer | AdamWeightDecayOptimizer | LAMBOptimizer
    definition = getattr(base_optimizer, "_definition", None)  # Of a Python rule.
    rule_decays = definition is not None and "weight_decay" in definition.defaults
    if issubclass(base_optimizer, decaying) or rule_decays:
        raise TypeError(f"{name} has weight decay of its own.")
    fused = issubclass(base_optimizer, FusedV1) and not overridden(
        base_optimizer, RESOURCE_HOOKS + REF_HOOKS
    )
    bases = (_FusedDecay if fused else _SeparateDecay, base_optimizer)
    return type(f"{name}WithDecay", bases, {"__module__": __name__})


@in_range()
class AdamWOptimizer(_FusedDecay, twins.AdamOptimizer):  # type: ignore[misc]
    """Adam after `var -= weight_decay * var`. The learning rate plays no part in the decay.

    Rows without a gradient do not decay, but Adam's momentum moves them.

    Formula, with t counting steps from 1:
        var -= weight_decay * var
        m = beta1 * m + (1 - beta1) * grad
        v = beta2 * v + (1 - beta2) * grad**2
        rate = learning_rate * sqrt(1 - beta2**t) / (1 - beta1**t) / (sqrt(v) + epsilon)
        var -= rate * m

    Args:
        weight_decay: How strongly the weights decay, as in the formula.
        learning_rate: The step size.
        beta1: How much of m each step keeps.
        beta2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        use_locking: It has no effect on the fused step.
        name: The optimizer's name.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.AdamWOptimizer(weight_decay=0.01)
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
        beta1: Setting = 0.9,
        beta2: Setting = 0.999,
        epsilon: Setting = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        super().__init__(weight_decay, learning_rate, beta1, beta2, epsilon, use_locking, name)


@in_range()
class MomentumWOptimizer(_FusedDecay, twins.MomentumOptimizer):  # type: ignore[misc]
    """Momentum after `var -= weight_decay * var`. The learning rate plays no part in the decay.

    Rows without a gradient do not change.

    Formula, with t counting steps from 1:
        var -= weight_decay * var
        accum = momentum * accum + grad
        var -= learning_rate * (grad + momentum * accum if use_nesterov else accum)

    Args:
        weight_decay: How strongly the weights decay, as in the formula.
        learning_rate: The step size.
        momentum: How much of the momentum each step keeps.
        use_locking: It has no effect on the fused step.
        name: The optimizer's name.
        use_nesterov: Whether to look one step of momentum ahead.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.MomentumWOptimizer(0.01, learning_rate=0.1, momentum=0.9)
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Loshchilov and Hutter, Decoupled Weight Decay Regularization, 2019.
    """

    def __init__(
        self,
        weight_decay: Setting,
        learning_rate: Setting,
        momentum: Setting,
        use_locking: bool = False,
        name: str = "MomentumW",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(weight_decay, learning_rate, momentum, use_locking, name, use_nesterov)
