"""Optimizers that Keras 3 lacks: three from TensorFlow Addons, and AdaBound.

All take Keras's base options as keywords. In the formulas t counts steps from 1, and m and v are
Adam's moments:

    m = beta_1 * m + (1 - beta_1) * grad
    v = beta_2 * v + (1 - beta_2) * grad**2
"""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.optim.algorithms.schedules import warm_up_and_decay
from tf_ops.python.optim.keras3.base import FusedOptimizer, register
from tf_ops.python.optim.keras3.exclusions import Exclusions
from tf_ops.python.optim.keras3.twins import Adam
from tf_ops.python.optim.step import Rule, float64, masked
from tf_ops.python.runtime.ranges import in_range


@register
@in_range()
class LazyAdam(Adam):
    """`Adam(lazy=True)`: rows without a gradient do not change, nor do their moments."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("lazy", True)
        super().__init__(learning_rate, beta_1, beta_2, epsilon, amsgrad, name=name, **kwargs)


class _WithMoments(FusedOptimizer):
    """Has m and v, and perhaps the largest v so far."""

    def _slot_names(self) -> list[str]:
        keeps_largest = getattr(self, "amsgrad", False) or getattr(self, "amsbound", False)
        return ["momentum", "velocity", "velocity_hat"][: 3 if keeps_largest else 2]

    def build(self, var_list: Sequence[Any]) -> None:
        if not self.built:
            super().build(var_list)
            self._moments = list(self.add_optimizer_variables(var_list, self._slot_names()))

    def _adam_hypers(self, lr: Any) -> dict[str, Any]:
        return {"lr": lr, "beta1": self.beta_1, "beta2": self.beta_2, "epsilon": self.epsilon}


@register
@in_range()
class RectifiedAdam(_WithMoments):
    """Rectified Adam (Liu et al., 2020), as TensorFlow Addons had it.

    limit = 2 / (1 - beta_2) - 1
    length = limit - 2 * t * beta_2**t / (1 - beta_2**t)
    r = sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
    adaptive = r / (sqrt(v / (1 - beta_2**t)) + epsilon) if length >= sma_threshold else 1
    var -= learning_rate * (adaptive * m / (1 - beta_1**t) + weight_decay * var)

    In rows without a gradient the moments decay, unless `lazy=True`, and the weights stay. With
    `total_steps`, the rate rises from zero over `warmup_proportion` of them and then falls in a
    line to `min_lr`. `amsgrad` uses the largest v so far.
    """

    _own_arguments = (
        "beta_1",
        "beta_2",
        "epsilon",
        "amsgrad",
        "sma_threshold",
        "total_steps",
        "warmup_proportion",
        "min_lr",
    )

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        weight_decay: Any = 0.0,
        amsgrad: bool = False,
        sma_threshold: float = 5.0,
        total_steps: int = 0,
        warmup_proportion: float = 0.1,
        min_lr: float = 0.0,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        self._initialize(locals())

    def _scheduled(self, lr: Any) -> Any:
        schedule = self.total_steps, self.warmup_proportion, self.min_lr
        return warm_up_and_decay(lr, self._step(tf.float64), *schedule)

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        hypers = {"sma_threshold": self.sma_threshold, "step": self._step(tf.float64)}
        name = "radam_amsgrad" if self.amsgrad else "radam"
        return Rule(name, self._slot_names(), self._adam_hypers(lr) | hypers, "slots_only")


@register
@in_range()
class LAMB(_WithMoments):
    """LAMB (You et al., 2020), as TensorFlow Addons had it: the decay is inside the trust ratio.

    u = m / (1 - beta_1**t) / (sqrt(v / (1 - beta_2**t)) + epsilon) + weight_decay * var
    var -= learning_rate * norm(var) / norm(u) * u

    The ratio is 1 where either norm is zero, and for variables excluded from layer adaptation. The
    exclusions are patterns as for `exclude_from_weight_decay`, the method; without any from
    adaptation, those from decay count. Rows without a gradient decay and move too.
    """

    _elementwise = False
    _nearest_stock = "Lamb"
    _own_arguments = ("beta_1", "beta_2", "epsilon")

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-6,
        weight_decay: Any = 0.0,
        exclude_from_weight_decay: Sequence[str] | None = None,
        exclude_from_layer_adaptation: Sequence[str] | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        arguments = {k: v for k, v in locals().items() if not k.startswith("exclude_from")}
        self._initialize(arguments)
        self.exclude_from_weight_decay(var_names=exclude_from_weight_decay)
        if exclude_from_layer_adaptation:
            self._private.exclusions["adaptation"] = Exclusions(
                patterns=exclude_from_layer_adaptation
            )

    def _decay_options(self, lr: Any, variables: list[tf.Variable]) -> dict[str, Any]:
        return {}

    def _rule_options(self, variables: list[tf.Variable]) -> dict[str, Any]:
        exclusions = self._private.exclusions
        fixed = exclusions.get("adaptation", exclusions["decay"]).positions
        adapted = [private_keras.position(self, var) not in fixed for var in variables]
        decay = 0.0 if self.weight_decay is None else self._weight_decay_now()
        decayed = [self._decays(var) for var in variables]
        return {"weight_decay": masked(decay, decayed), "adapt": masked(1.0, adapted)}

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        t = self._step(tf.float64)
        powers = {
            "beta1_power": float64(self.beta_1) ** t,
            "beta2_power": float64(self.beta_2) ** t,
        }
        return Rule("lamb", self._slot_names(), self._adam_hypers(lr) | powers)


@register
@in_range()
class AdaBound(_WithMoments):
    """AdaBound (Luo et al., 2019): Adam whose rates close in on `final_lr`.

    rate = learning_rate * sqrt(1 - beta_2**t) / (1 - beta_1**t) / (sqrt(v) + epsilon)
    final = final_lr * learning_rate / base_lr
    var -= clip(rate, final * (1 - 1 / (gamma * t + 1)), final * (1 + 1 / (gamma * t))) * m

    `base_lr` defaults to the first `learning_rate`; under a schedule without it, `final` is
    `final_lr`. `amsbound` uses the largest v so far. `weight_decay` is decoupled, as everywhere in
    Keras. Rows without a gradient move too, unless `lazy=True`.
    """

    _own_arguments = ("final_lr", "beta_1", "beta_2", "gamma", "epsilon", "amsbound", "base_lr")

    def __init__(
        self,
        learning_rate: Any = 0.001,
        final_lr: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        gamma: float = 1e-3,
        epsilon: float = 1e-8,
        amsbound: bool = False,
        base_lr: float | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        if base_lr is None and isinstance(learning_rate, float):
            base_lr = learning_rate
        self._initialize(locals())

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        final_lr = (
            float64(self.final_lr) * float64(lr) / self.base_lr if self.base_lr else self.final_lr
        )
        hypers = {"final_lr": final_lr, "gamma": self.gamma, "step": self._step(tf.float64)}
        name = "amsbound" if self.amsbound else "adabound"
        return Rule(name, self._slot_names(), self._adam_hypers(lr) | hypers)
