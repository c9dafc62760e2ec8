"""AddSign and PowerSign, as tf.contrib had them."""

import math
from collections.abc import Callable, Iterable

import tensorflow as tf

from tf_ops.python.compat.private_tf import call_users_code
from tf_ops.python.optim.algorithms import descent
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.v1.standalone import StandaloneOptimizer
from tf_ops.python.runtime.ranges import in_range
from tf_ops.python.runtime.threads import one_at_a_time
from tf_ops.python.runtime.types import Gradient, Scalar, Setting, Variables, Write

SignDecay = Callable[[tf.Tensor], Scalar]


class _SignOptimizer(StandaloneOptimizer):
    def __init__(
        self, use_locking: bool, name: str, sign_decay_fn: SignDecay | None, **hypers: object
    ) -> None:
        super().__init__(use_locking, name, ["m"], sign_decay=1.0, **hypers)
        self._sign_decay_fn = sign_decay_fn

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Gradient | None, tf.Variable]],
        global_step: tf.Variable | None = None,
        name: str | None = None,
        skip_gradients_aggregation: bool = False,
    ) -> Write:
        """As `tf.compat.v1.train.Optimizer.apply_gradients`."""
        decay = self._sign_decay_fn
        if decay is not None and global_step is None:
            raise ValueError("`sign_decay_fn` is a function of `global_step`, so pass that.")
        with one_at_a_time(self):
            if decay is not None:
                self._hypers["sign_decay"] = lambda: call_users_code(decay, global_step)
            return super().apply_gradients(
                grads_and_vars, global_step, name, skip_gradients_aggregation
            )


@in_range()
class AddSignOptimizer(_SignOptimizer):
    """AddSign. No weight decay. In rows without a gradient m decays and the weights stay.

    Formula, with t counting steps from 1:
        m = beta * m + (1 - beta) * grad
        agreement = (sign_decay_fn(global_step) if sign_decay_fn else 1) * sign(grad) * sign(m)
        var -= learning_rate * (alpha + agreement) * grad

    Args:
        learning_rate: The step size.
        alpha: The factor without any agreement.
        beta: How much of the momentum each step keeps.
        sign_decay_fn: A function of `global_step` that scales the agreement.
        use_locking: It has no effect on the fused step.
        name: The optimizer's name.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.AddSignOptimizer()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Bello et al., Neural Optimizer Search with Reinforcement Learning, 2017.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.1,
        alpha: Setting = 1.0,
        beta: Setting = 0.9,
        sign_decay_fn: SignDecay | None = None,
        use_locking: bool = False,
        name: str = "AddSignOptimizer",
    ) -> None:
        super().__init__(use_locking, name, sign_decay_fn, lr=learning_rate, alpha=alpha, beta=beta)

    def _rule(self, variables: Variables) -> Rule:
        return descent.add_sign(**self._values)


@in_range()
class PowerSignOptimizer(_SignOptimizer):
    """PowerSign. No weight decay. In rows without a gradient m decays and the weights stay.

    Formula, with t counting steps from 1:
        m = beta * m + (1 - beta) * grad
        agreement = (sign_decay_fn(global_step) if sign_decay_fn else 1) * sign(grad) * sign(m)
        var -= learning_rate * base**agreement * grad

    Args:
        learning_rate: The step size.
        base: The factor at full agreement.
        beta: How much of the momentum each step keeps.
        sign_decay_fn: A function of `global_step` that scales the agreement.
        use_locking: It has no effect on the fused step.
        name: The optimizer's name.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.PowerSignOptimizer()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Bello et al., Neural Optimizer Search with Reinforcement Learning, 2017.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.1,
        base: float = math.e,
        beta: Setting = 0.9,
        sign_decay_fn: SignDecay | None = None,
        use_locking: bool = False,
        name: str = "PowerSignOptimizer",
    ) -> None:
        hypers = {"lr": learning_rate, "logbase": math.log(base), "beta": beta}
        super().__init__(use_locking, name, sign_decay_fn, **hypers)

    def _rule(self, variables: Variables) -> Rule:
        return descent.power_sign(**self._values)
