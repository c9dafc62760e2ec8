"""Variants of Adam that tf.contrib had, or that TensorFlow 1 projects carry as pasted code.

In the formulas t counts steps from 1, and m and v are Adam's moments:

    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
"""

from dataclasses import replace

import tensorflow as tf

from tf_ops.python.compat.private_tf import adam_powers, prepared_hypers
from tf_ops.python.optim.algorithms import adam
from tf_ops.python.optim.algorithms.schedules import decoupled_decay, warm_up_and_decay
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.v1.standalone import STEP, StandaloneOptimizer
from tf_ops.python.optim.v1.twins import AdamOptimizer
from tf_ops.python.runtime.ranges import FRACTION, in_range
from tf_ops.python.runtime.types import Config, Setting, Variables, Write


@in_range()
class LazyAdamOptimizer(AdamOptimizer):
    """Adam in which rows without a gradient do not change, nor do their moments. No weight decay.

    t counts the optimizer's steps, not the row's. Checkpoints are Adam's.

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
        >>> optimizer = tf_ops.train.LazyAdamOptimizer()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Kingma and Ba, Adam: A Method for Stochastic Optimization, 2015.
    """

    def _rule(self, variables: Variables) -> Rule:
        return super()._rule(variables).lazy()


@in_range()
class NadamOptimizer(AdamOptimizer):
    """Adam with Nesterov momentum. No weight decay.

    In rows without a gradient the moments decay and the weights stay. Checkpoints are Adam's.

    Formula, with t counting steps from 1:
        m = beta1 * m + (1 - beta1) * grad
        v = beta2 * v + (1 - beta2) * grad**2
        rate = learning_rate * sqrt(1 - beta2**t) / (1 - beta1**t) / (sqrt(v) + epsilon)
        var -= rate * (beta1 * m + (1 - beta1) * grad)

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
        >>> optimizer = tf_ops.train.NadamOptimizer()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Dozat, Incorporating Nesterov Momentum into Adam, 2016.
    """

    def _rule(self, variables: Variables) -> Rule:
        return adam.nesterov_adam(adam.Moments(**prepared_hypers(self)), adam_powers(self))


@in_range()
class AMSGradOptimizer(AdamOptimizer):
    """Adam over the largest v so far. No weight decay. Rows without a gradient move too.

    Formula, with t counting steps from 1:
        m = beta1 * m + (1 - beta1) * grad
        v = beta2 * v + (1 - beta2) * grad**2
        vhat = maximum(vhat, v)
        rate = learning_rate * sqrt(1 - beta2**t) / (1 - beta1**t) / (sqrt(vhat) + epsilon)
        var -= rate * m

    Args:
        learning_rate: The step size.
        beta1: How much of m each step keeps.
        beta2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        use_locking: It has no effect on the fused step.
        name: The optimizer's name.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.AMSGradOptimizer()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Reddi, Kale and Kumar, On the Convergence of Adam and Beyond, 2018.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta1: Setting = 0.9,
        beta2: Setting = 0.999,
        epsilon: Setting = 1e-8,
        use_locking: bool = False,
        name: str = "AMSGrad",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name)

    def _create_slots(self, var_list: Variables) -> None:
        super()._create_slots(var_list)
        for var in var_list:
            self._zeros_slot(var, "vhat", self.get_name())

    def _rule(self, variables: Variables) -> Rule:
        return adam.adam(adam.Moments(**prepared_hypers(self)), adam_powers(self), amsgrad=True)


@in_range(beta2=FRACTION)
class AdaMaxOptimizer(StandaloneOptimizer):
    """Adam with the infinity norm. No weight decay. Rows without a gradient do not change.

    Formula, with t counting steps from 1:
        m = beta1 * m + (1 - beta1) * grad
        v = maximum(beta2 * v, abs(grad))
        var -= learning_rate / (1 - beta1**t) * m / (v + epsilon)

    Args:
        learning_rate: The step size.
        beta1: How much of m each step keeps.
        beta2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        use_locking: It has no effect on the fused step.
        name: The optimizer's name.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.AdaMaxOptimizer()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Kingma and Ba, Adam: A Method for Stochastic Optimization, 2015.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta1: Setting = 0.9,
        beta2: Setting = 0.999,
        epsilon: Setting = 1e-8,
        use_locking: bool = False,
        name: str = "AdaMax",
    ) -> None:
        super().__init__(
            use_locking,
            name,
            ["m", "v"],
            lr=learning_rate,
            beta1=beta1,
            beta2=beta2,
            epsilon=epsilon,
        )

    def _counters(self) -> Config:
        return {"beta1_power": self._call_if_callable(self._hypers["beta1"])}

    def _advance(self, counter: tf.Variable) -> Write:
        return counter.assign(counter * tf.cast(self._values["beta1"], counter.dtype.base_dtype))

    def _rule(self, variables: Variables) -> Rule:
        return adam.adamax(self._moments(), beta1_power=self._values["beta1_power"]).lazy()


@in_range()
class AdaBoundOptimizer(StandaloneOptimizer):
    """Adam whose rates close in on `final_lr`. No weight decay. Rows without a gradient move too.

    `amsbound` uses the largest v so far. If `learning_rate` follows a schedule, give its first
    value as `base_lr`, and `final_lr` then follows in proportion.

    Formula, with t counting steps from 1:
        m = beta1 * m + (1 - beta1) * grad
        v = beta2 * v + (1 - beta2) * grad**2
        rate = learning_rate * sqrt(1 - beta2**t) / (1 - beta1**t) / (sqrt(v) + epsilon)
        final = final_lr * learning_rate / base_lr if base_lr else final_lr
        var -= clip(rate, final * (1 - 1 / (gamma * t + 1)), final * (1 + 1 / (gamma * t))) * m

    Args:
        learning_rate: The step size.
        final_lr: The rate that all elements close in on.
        beta1: How much of m each step keeps.
        beta2: How much of v each step keeps.
        gamma: How quickly they do.
        epsilon: Keeps the divisor away from zero.
        amsbound: Whether to use the largest v so far in place of v.
        use_locking: It has no effect on the fused step.
        name: The optimizer's name.
        base_lr: The first value of a schedule, so that `final` follows it in proportion.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.AdaBoundOptimizer()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Luo et al., Adaptive Gradient Methods with Dynamic Bound of Learning Rate, 2019.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        final_lr: Setting = 0.1,
        beta1: Setting = 0.9,
        beta2: Setting = 0.999,
        gamma: Setting = 1e-3,
        epsilon: Setting = 1e-8,
        amsbound: bool = False,
        use_locking: bool = False,
        name: str = "AdaBound",
        base_lr: float | None = None,
    ) -> None:
        slots = ["m", "v", "vhat"] if amsbound else ["m", "v"]
        hypers = {"beta1": beta1, "beta2": beta2, "gamma": gamma, "epsilon": epsilon}
        super().__init__(use_locking, name, slots, lr=learning_rate, final_lr=final_lr, **hypers)
        self._base_lr = base_lr

    def _counters(self) -> Config:
        return STEP

    def _rule(self, variables: Variables) -> Rule:
        values = self._values
        return adam.adabound(
            self._moments(),
            step=values["step"],
            final_lr=values["final_lr"],
            base_lr=self._base_lr,
            gamma=values["gamma"],
            amsbound="vhat" in self._slot_order,
        )


@in_range()
class RAdamOptimizer(StandaloneOptimizer):
    """Rectified Adam.

    In rows without a gradient the moments decay; the weights neither move nor decay. With
    `total_steps`, the rate rises from zero over `warmup_proportion` of them and then falls in a
    line to `min_lr`. `amsgrad` uses the largest v so far.

    Formula, with t counting steps from 1:
        m = beta1 * m + (1 - beta1) * grad
        v = beta2 * v + (1 - beta2) * grad**2
        limit = 2 / (1 - beta2) - 1
        length = limit - 2 * t * beta2**t / (1 - beta2**t)
        r = sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
        adaptive = r / (sqrt(v / (1 - beta2**t)) + epsilon) if length >= 5 else 1
        var -= learning_rate * (adaptive * m / (1 - beta1**t) + weight_decay * var)

    Args:
        learning_rate: The step size.
        beta1: How much of m each step keeps.
        beta2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        weight_decay: How strongly the weights decay, as in the formula.
        amsgrad: Whether to use the largest v so far in place of v.
        total_steps: If set, the rate rises from zero and then falls in a line until this step.
        warmup_proportion: The share of `total_steps` over which the rate rises.
        min_lr: The rate at `total_steps` and after.
        use_locking: It has no effect on the fused step.
        name: The optimizer's name.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.RAdamOptimizer()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Liu et al., On the Variance of the Adaptive Learning Rate and Beyond, 2020.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta1: Setting = 0.9,
        beta2: Setting = 0.999,
        epsilon: Setting = 1e-7,
        weight_decay: Setting = 0.0,
        amsgrad: bool = False,
        total_steps: int = 0,
        warmup_proportion: float = 0.1,
        min_lr: float = 0.0,
        use_locking: bool = False,
        name: str = "RAdam",
    ) -> None:
        slots = ["m", "v", "vhat"] if amsgrad else ["m", "v"]
        hypers = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "decay": weight_decay}
        super().__init__(use_locking, name, slots, lr=learning_rate, **hypers)
        self._schedule = (total_steps, warmup_proportion, min_lr)

    def _counters(self) -> Config:
        return STEP

    def _rule(self, variables: Variables) -> Rule:
        step = self._values["step"]
        lr = warm_up_and_decay(self._values["lr"], step, *self._schedule)
        moments = replace(self._moments(), lr=lr)
        rule = adam.radam(moments, step=step, amsgrad="vhat" in self._slot_order)
        return rule.decaying(decoupled_decay(lr, self._values["decay"]))
