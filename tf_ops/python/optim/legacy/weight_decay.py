"""Decoupled weight decay as TensorFlow Addons had it, for any legacy optimizer."""

import inspect
from collections.abc import Iterable
from typing import Any

import tensorflow as tf
from tf_keras.optimizers import schedules
from tf_keras.optimizers.legacy import Optimizer

from tf_ops.python.compat.overrides import overridden
from tf_ops.python.optim import step
from tf_ops.python.optim.decay_choice import DecayVarList, unmatched
from tf_ops.python.optim.legacy import twins  # noqa: F401 (registers them)
from tf_ops.python.optim.legacy.base import ApplyState, FusedLegacy, Values
from tf_ops.python.optim.options import masked
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.stock_step import RESOURCE_HOOKS
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.ranges import FINITE
from tf_ops.python.runtime.twins import ours_for
from tf_ops.python.runtime.types import Config, Gradient, Setting, Variables, Write


class WithDecay(Optimizer):
    """Has the hyperparameter `weight_decay`, which may be a schedule, as `values["wd_t"]`."""

    _more_hypers: tuple[str, ...] = ()
    _more_arguments: tuple[str, ...] = ()

    def _set_weight_decay(self, weight_decay: Setting) -> None:
        if isinstance(weight_decay, dict):
            weight_decay = schedules.deserialize(weight_decay)
        self._set_hyper("weight_decay", weight_decay)

    def _prepare_local(self, var_device: str, var_dtype: tf.DType, apply_state: ApplyState) -> None:
        super()._prepare_local(var_device, var_dtype, apply_state)
        decay = self._get_hyper("weight_decay")
        if isinstance(decay, schedules.LearningRateSchedule):
            decay = decay(self.iterations)
        apply_state[var_device, var_dtype]["wd_t"] = tf.cast(decay, compute_dtype(var_dtype))

    def get_config(self) -> Config:
        hypers = ("weight_decay", *self._more_hypers)
        config = super().get_config() | {
            name: self._serialize_hyperparameter(name) for name in hypers
        }
        return config | {name: getattr(self, name) for name in self._more_arguments}


class _DecoupledDecay(WithDecay):
    _more_arguments = ("exclude_from_weight_decay",)

    def __init__(self, weight_decay: Setting, *args: object, **kwargs: Any) -> None:
        FINITE.check("weight_decay", weight_decay)
        exclusions = kwargs.pop("exclude_from_weight_decay", None)
        super().__init__(*args, **kwargs)
        self._set_weight_decay(weight_decay)
        self.exclude_from_weight_decay = exclusions
        self._decay_list = DecayVarList()

    def minimize(
        self,
        loss: Any,
        var_list: Any,
        grad_loss: tf.Tensor | None = None,
        name: str | None = None,
        decay_var_list: Variables | None = None,
        tape: tf.GradientTape | None = None,
    ) -> Write:
        """As the base class's. `decay_var_list`, if given, replaces the exclusions."""
        with self._decay_list.given(self, decay_var_list or None):
            return super().minimize(loss, var_list, grad_loss, name, tape)

    def apply_gradients(
        self,
        grads_and_vars: Iterable[Any],
        name: str | None = None,
        decay_var_list: Variables | None = None,
        **kwargs: object,
    ) -> Write:
        """As the base class's. `decay_var_list`, if given, replaces the exclusions."""
        with self._decay_list.given(self, decay_var_list or None):
            return super().apply_gradients(grads_and_vars, name, **kwargs)

    def _decayed(self, variables: Variables) -> list[bool]:
        if self._decay_list.keys is None:
            return unmatched((var.name for var in variables), self.exclude_from_weight_decay)
        return [self._decay_list.allows(var) for var in variables]


class FusedDecay(_DecoupledDecay):
    """Decays in the same pass as the rule."""

    def _rule(self, values: Values, variables: Variables) -> Rule:
        decay = masked(values["wd_t"], self._decayed(variables))
        return super()._rule(values, variables).decaying_named_rows(decay)


class _SeparateDecay(_DecoupledDecay):
    """Decays in an op of its own, before each of the base class's hooks."""

    def _after_decay(self, grad: Gradient, var: tf.Variable, apply_state: ApplyState | None) -> Any:
        """The context for the base class's hook."""
        key = var.device, var.dtype.base_dtype
        values = (apply_state or {}).get(key) or self._fallback_apply_state(*key)
        rule = Rule("keep").decaying(values["wd_t"]).lazy()
        updates = [step.Update(rule, var, grad)] if self._decayed([var])[0] else []
        return tf.control_dependencies(step.apply(updates))

    def _resource_apply_dense(
        self, grad: tf.Tensor, var: tf.Variable, apply_state: ApplyState | None = None
    ) -> Write:
        hook = super()._resource_apply_dense
        takes_state = "apply_state" in inspect.signature(hook).parameters
        with self._after_decay(grad, var, apply_state):
            return hook(grad, var, apply_state=apply_state) if takes_state else hook(grad, var)

    def _resource_apply_sparse_duplicate_indices(
        self, grad: tf.Tensor, handle: tf.Variable, indices: tf.Tensor, **kwargs: Any
    ) -> Write:
        with self._after_decay(tf.IndexedSlices(grad, indices), handle, kwargs.get("apply_state")):
            return super()._resource_apply_sparse_duplicate_indices(grad, handle, indices, **kwargs)


def extend_with_decoupled_weight_decay(base_optimizer: type) -> type:
    """A subclass of a legacy Keras 2 optimizer that decays the weights before each step.

    var -= weight_decay * var

    The learning rate plays no part in this. Rows without a gradient do not decay. The new class
    takes `weight_decay` as its first argument and `exclude_from_weight_decay` as a keyword, and its
    `minimize` and `apply_gradients` take `decay_var_list`. A stock class is replaced by its twin.
    To load a model, pass the new class in `custom_objects`.
    """
    if not (isinstance(base_optimizer, type) and issubclass(base_optimizer, Optimizer)):
        raise TypeError(
            f"Expected a subclass of tf_keras.optimizers.legacy.Optimizer: {base_optimizer!r}"
        )
    base = ours_for(base_optimizer) or base_optimizer
    if issubclass(base, WithDecay):
        raise TypeError(f"{base.__name__} has weight decay of its own.")
    if "optimizer" in inspect.signature(base).parameters:
        raise TypeError(f"{base.__name__} wraps an optimizer. Extend the class of that one.")
    fused = issubclass(base, FusedLegacy) and not overridden(base, RESOURCE_HOOKS)
    bases = (FusedDecay if fused else _SeparateDecay, base)
    return type("OptimizerWithDecoupledWeightDecay", bases, {"__module__": __name__})
