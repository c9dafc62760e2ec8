"""Variants of Adam that tf.contrib had, or that TensorFlow 1 projects carry as pasted code.

In the formulas t counts steps from 1, and m and v are Adam's moments:

    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
"""

from dataclasses import replace
from typing import Any

import tensorflow as tf

from tf_ops.python.compat.private_tf import adam_powers, prepared_hypers
from tf_ops.python.optim.algorithms import adam
from tf_ops.python.optim.algorithms.schedules import decoupled_decay, warm_up_and_decay
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.v1.standalone import STEP, StandaloneOptimizer
from tf_ops.python.optim.v1.twins import AdamOptimizer
from tf_ops.python.runtime.ranges import FRACTION, in_range
from tf_ops.python.runtime.types import Setting, Variables


@in_range()
class LazyAdamOptimizer(AdamOptimizer):
    """Adam in which rows without a gradient do not change, nor do their moments. No weight decay.

    t counts the optimizer's steps, not the row's. Checkpoints are Adam's.
    """

    def _rule(self, variables: Variables) -> Rule:
        return super()._rule(variables).lazy()


@in_range()
class NadamOptimizer(AdamOptimizer):
    """Adam with Nesterov momentum. No weight decay.

    In rows without a gradient the moments decay and the weights stay. Checkpoints are Adam's.
    """

    def _rule(self, variables: Variables) -> Rule:
        return adam.nesterov_adam(adam.Moments(**prepared_hypers(self)), adam_powers(self))


@in_range()
class AMSGradOptimizer(AdamOptimizer):
    """Adam over the largest v so far. No weight decay. Rows without a gradient move too."""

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
    """Adam with the infinity norm. No weight decay. Rows without a gradient do not change."""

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

    def _counters(self) -> dict[str, Any]:
        return {"beta1_power": self._call_if_callable(self._hypers["beta1"])}

    def _advance(self, counter: tf.Variable) -> Any:
        return counter.assign(counter * tf.cast(self._values["beta1"], counter.dtype.base_dtype))

    def _rule(self, variables: Variables) -> Rule:
        return adam.adamax(self._moments(), beta1_power=self._values["beta1_power"]).lazy()


@in_range()
class AdaBoundOptimizer(StandaloneOptimizer):
    """Adam whose rates close in on `final_lr`. No weight decay. Rows without a gradient move too.

    `amsbound` uses the largest v so far. If `learning_rate` follows a schedule, give its first
    value as `base_lr`, and `final_lr` then follows in proportion.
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

    def _counters(self) -> dict[str, Any]:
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

    def _counters(self) -> dict[str, Any]:
        return STEP

    def _rule(self, variables: Variables) -> Rule:
        step = self._values["step"]
        lr = warm_up_and_decay(self._values["lr"], step, *self._schedule)
        moments = replace(self._moments(), lr=lr)
        rule = adam.radam(moments, step=step, amsgrad="vhat" in self._slot_order)
        return rule.decaying(decoupled_decay(lr, self._values["decay"]))
