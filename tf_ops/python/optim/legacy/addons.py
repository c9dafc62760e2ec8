"""TensorFlow Addons' optimizers, with its arguments, slots and checkpoint keys."""

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf
from tf_keras.optimizers import schedules

from tf_ops.python.compat.private_tf_keras import prepared_hypers
from tf_ops.python.optim.algorithms import adam
from tf_ops.python.optim.algorithms.schedules import decoupled_decay, warm_up_and_decay
from tf_ops.python.optim.decay_choice import DecayVarList, unmatched
from tf_ops.python.optim.legacy.base import FusedLegacy, Values, register
from tf_ops.python.optim.legacy.twins import SGD, Adam, moments, powers
from tf_ops.python.optim.options import masked
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.ranges import in_range
from tf_ops.python.runtime.types import Setting, Variables


@register
@in_range()
class LazyAdam(Adam):
    """Adam in which rows without a gradient do not change, nor do their moments."""

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: Setting = 0.9,
        beta_2: Setting = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        name: str = "LazyAdam",
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, amsgrad, name, **kwargs)

    def _rule(self, values: Values, variables: Variables) -> Rule:
        return super()._rule(values, variables).lazy()


class _WithDecay(FusedLegacy):
    """Has the hyperparameter `weight_decay`, which may be a schedule, as `values["wd_t"]`."""

    _more_hypers: tuple[str, ...] = ()
    _more_arguments: tuple[str, ...] = ()

    def _set_weight_decay(self, weight_decay: Setting) -> None:
        if isinstance(weight_decay, dict):
            weight_decay = schedules.deserialize(weight_decay)
        self._set_hyper("weight_decay", weight_decay)

    def _prepare_local(self, var_device: str, var_dtype: tf.DType, apply_state: Any) -> None:
        super()._prepare_local(var_device, var_dtype, apply_state)
        decay = self._get_hyper("weight_decay")
        if isinstance(decay, schedules.LearningRateSchedule):
            decay = decay(self.iterations)
        apply_state[var_device, var_dtype]["wd_t"] = tf.cast(decay, compute_dtype(var_dtype))

    def get_config(self) -> dict[str, Any]:
        hypers = ("weight_decay", *self._more_hypers)
        config = super().get_config() | {
            name: self._serialize_hyperparameter(name) for name in hypers
        }
        return config | {name: getattr(self, name) for name in self._more_arguments}


class _DecoupledDecay(_WithDecay):
    _more_arguments = ("exclude_from_weight_decay",)

    def __init__(self, weight_decay: Setting, *args: Any, **kwargs: Any) -> None:
        exclusions = kwargs.pop("exclude_from_weight_decay", None)
        super().__init__(*args, **kwargs)
        self._set_weight_decay(weight_decay)
        self.exclude_from_weight_decay = exclusions
        self._decay_list = DecayVarList()

    def minimize(
        self,
        loss: Any,
        var_list: Any,
        grad_loss: Any = None,
        name: str | None = None,
        decay_var_list: Variables | None = None,
        tape: tf.GradientTape | None = None,
    ) -> Any:
        """As the base class's. `decay_var_list`, if given, replaces the exclusions."""
        with self._decay_list.given(self, decay_var_list or None):
            return super().minimize(loss, var_list, grad_loss, name, tape)

    def apply_gradients(  # type: ignore[override]
        self,
        grads_and_vars: Iterable[Any],
        name: str | None = None,
        decay_var_list: Variables | None = None,
        **kwargs: Any,
    ) -> Any:
        """As the base class's. `decay_var_list`, if given, replaces the exclusions."""
        with self._decay_list.given(self, decay_var_list or None):
            return super().apply_gradients(grads_and_vars, name, **kwargs)

    def _rule(self, values: Values, variables: Variables) -> Rule:
        if self._decay_list.keys is None:
            decayed = unmatched((var.name for var in variables), self.exclude_from_weight_decay)
        else:
            decayed = [self._decay_list.allows(var) for var in variables]
        return super()._rule(values, variables).decaying_named_rows(masked(values["wd_t"], decayed))


@register
@in_range()
class AdamW(_DecoupledDecay, Adam):
    """Adam after `var -= weight_decay * var`. The learning rate plays no part in the decay.

    Rows without a gradient do not decay, but Adam's momentum moves them. The keyword
    `exclude_from_weight_decay` takes regular expressions, searched in variables' names.
    """

    def __init__(
        self,
        weight_decay: Setting,
        learning_rate: Setting = 0.001,
        beta_1: Setting = 0.9,
        beta_2: Setting = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        name: str = "AdamW",
        **kwargs: Any,
    ) -> None:
        super().__init__(
            weight_decay, learning_rate, beta_1, beta_2, epsilon, amsgrad, name, **kwargs
        )


@register
@in_range()
class SGDW(_DecoupledDecay, SGD):
    """SGD after `var -= weight_decay * var`. The learning rate plays no part in the decay.

    Rows without a gradient do not change. The keyword `exclude_from_weight_decay` takes regular
    expressions, searched in variables' names.
    """

    def __init__(
        self,
        weight_decay: Setting,
        learning_rate: Setting = 0.001,
        momentum: Setting = 0.0,
        nesterov: bool = False,
        name: str = "SGDW",
        **kwargs: Any,
    ) -> None:
        super().__init__(weight_decay, learning_rate, momentum, nesterov, name, **kwargs)


@register
@in_range()
class LAMB(_WithDecay, Adam):
    """`tf_ops.optimizers.LAMB`, which has the formula, for Keras 2.

    The exclusions are regular expressions, searched in variables' names; without any from
    adaptation, those from decay count.
    """

    _more_arguments = ("exclude_from_weight_decay", "exclude_from_layer_adaptation")

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: Setting = 0.9,
        beta_2: Setting = 0.999,
        epsilon: float = 1e-6,
        weight_decay: Setting = 0.0,
        exclude_from_weight_decay: Sequence[str] | None = None,
        exclude_from_layer_adaptation: Sequence[str] | None = None,
        name: str = "LAMB",
        **kwargs: Any,
    ) -> None:
        weight_decay = kwargs.pop("weight_decay_rate", weight_decay)  # Its older name.
        super().__init__(learning_rate, beta_1, beta_2, epsilon, False, name, **kwargs)
        self._set_weight_decay(weight_decay)
        self.exclude_from_weight_decay = exclude_from_weight_decay
        self.exclude_from_layer_adaptation = (
            exclude_from_layer_adaptation or exclude_from_weight_decay
        )

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if name != "amsgrad"}

    def _rule(self, values: Values, variables: Variables) -> Rule:
        hypers, names = prepared_hypers(self, values), [var.name for var in variables]
        return adam.lamb(
            moments(hypers),
            powers(hypers),
            weight_decay=values["wd_t"],
            decayed=unmatched(names, self.exclude_from_weight_decay),
            adapted=unmatched(names, self.exclude_from_layer_adaptation),
        )


@register
@in_range()
class RectifiedAdam(_WithDecay, Adam):
    """`tf_ops.optimizers.RectifiedAdam`, which has the formula, for Keras 2."""

    _more_hypers = ("sma_threshold", "warmup_proportion", "min_lr")

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: Setting = 0.9,
        beta_2: Setting = 0.999,
        epsilon: float = 1e-7,
        weight_decay: Setting = 0.0,
        amsgrad: bool = False,
        sma_threshold: Setting = 5.0,
        total_steps: int = 0,
        warmup_proportion: Setting = 0.1,
        min_lr: Setting = 0.0,
        name: str = "RectifiedAdam",
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, amsgrad, name, **kwargs)
        self._set_weight_decay(weight_decay)
        self._set_hyper("sma_threshold", sma_threshold)
        self._set_hyper("total_steps", float(total_steps))
        self._set_hyper("warmup_proportion", warmup_proportion)
        self._set_hyper("min_lr", min_lr)
        self._warms_up = total_steps > 0

    def get_config(self) -> dict[str, Any]:
        total_steps = int(self._serialize_hyperparameter("total_steps"))
        return super().get_config() | {"total_steps": total_steps}

    def _rule(self, values: Values, variables: Variables) -> Rule:
        hypers, step = prepared_hypers(self, values), self.iterations + 1
        if self._warms_up:
            schedule = map(self._get_hyper, ("total_steps", "warmup_proportion", "min_lr"))
            hypers["lr"] = warm_up_and_decay(hypers["lr"], step, *schedule)
        threshold = self._get_hyper("sma_threshold")
        rule = adam.radam(moments(hypers), step=step, amsgrad=self.amsgrad, sma_threshold=threshold)
        return rule.decaying(decoupled_decay(hypers["lr"], values["wd_t"]))
