"""What makes a tf_keras `OptimizerV2` run on our ops."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import tensorflow as tf
import tf_keras

from tf_ops.python.compat.overrides import overridden
from tf_ops.python.compat.private_tf_keras import WholeStep
from tf_ops.python.optim import clipping, noise, step
from tf_ops.python.optim.constraints import constrain
from tf_ops.python.optim.options import NO_OPTIONS, Options
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.step import Update, checked
from tf_ops.python.optim.stock_step import RESOURCE_HOOKS, needs_stock_step
from tf_ops.python.runtime import gradients, keyed
from tf_ops.python.runtime.distribute import by_device, local_values
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.threads import one_at_a_time
from tf_ops.python.runtime.types import Config, Gradient, Shape, Variables, Write

register = tf_keras.saving.register_keras_serializable(package="tf_ops.legacy")

Values: TypeAlias = Config  # What `_prepare_local` made for one device and dtype.
ApplyState: TypeAlias = dict[tuple[str, tf.DType], Values]


class WideState(tf_keras.optimizers.legacy.Optimizer):
    """Gives 16-bit variables float32 slots."""

    def add_weight(
        self,
        name: str,
        shape: Shape,
        dtype: tf.DType | None = None,
        *args: object,
        **kwargs: object,
    ) -> tf.Variable:
        dtype = None if dtype is None else compute_dtype(dtype)
        return super().add_weight(name, shape, dtype, *args, **kwargs)

    def add_slot(
        self,
        var: tf.Variable,
        slot_name: str,
        initializer: Any = "zeros",
        shape: Shape | None = None,
    ) -> tf.Variable:
        if compute_dtype(var.dtype) == var.dtype:
            return super().add_slot(var, slot_name, initializer, shape)
        with tf.variable_creator_scope(_create_in_float32):
            return super().add_slot(var, slot_name, initializer, shape)


class FusedLegacy(WideState, WholeStep):
    """A subclass calls its algorithm in `_rule`, and creates that rule's slots as usual.

    Each hook updates its one variable at once. `apply_gradients` instead updates all variables in
    one op, unless a user's subclass has replaced a hook.
    """

    _follows_stock = False
    _stored_as: Mapping[str, str] = {}  # Keras's name for each slot that the rule names otherwise.

    def _rule(self, values: Values, variables: Variables) -> Rule:
        raise NotImplementedError

    def _prepare_local(self, var_device: str, var_dtype: tf.DType, apply_state: ApplyState) -> None:
        """16-bit variables get float32 hyperparameters."""
        key = var_device, compute_dtype(var_dtype)
        state = {key: apply_state[var_device, var_dtype]}
        super()._prepare_local(*key, state)
        apply_state[var_device, var_dtype] = state[key]

    # The hooks for one variable.

    def _resource_apply_dense(
        self, grad: tf.Tensor, var: tf.Variable, apply_state: ApplyState | None = None
    ) -> Write:
        if needs_stock_step(self, var):
            return super()._resource_apply_dense(grad, var, apply_state)
        return self._update([grad], [var], apply_state)[0]

    def _resource_apply_sparse(
        self,
        grad: tf.Tensor,
        var: tf.Variable,
        indices: tf.Tensor,
        apply_state: ApplyState | None = None,
    ) -> Write:
        if needs_stock_step(self, var, sparse=True):
            return super()._resource_apply_sparse(grad, var, indices, apply_state)
        return self._update([tf.IndexedSlices(grad, indices)], [var], apply_state)[0]

    def _resource_apply_sparse_duplicate_indices(
        self, grad: tf.Tensor, handle: tf.Variable, indices: tf.Tensor, **kwargs: Any
    ) -> Write:
        """Our kernels sum repeated ids themselves, but any other hook is promised unique ones."""
        if needs_stock_step(self, handle, sparse=True):
            return super()._resource_apply_sparse_duplicate_indices(grad, handle, indices, **kwargs)
        if overridden(self, ["_resource_apply_sparse"]):
            return WholeStep._resource_apply_sparse_duplicate_indices(  # noqa: SLF001
                self, grad, handle, indices, **kwargs
            )
        return self._resource_apply_sparse(grad, handle, indices, **kwargs)

    # The step for all variables.

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Gradient | None, tf.Variable]],
        name: str | None = None,
        experimental_aggregate_gradients: bool = True,
    ) -> Write:
        """As `tf_keras.optimizers.legacy.Optimizer.apply_gradients`."""
        given = list(grads_and_vars)
        pairs = [(grad, var) for grad, var in given if grad is not None]
        for _, var in pairs:
            if not isinstance(var, tf.Variable):
                raise NotImplementedError(f"Only a tf.Variable can be updated, not {var!r}.")
            needs_stock_step(self, var)  # So that a refusal comes before any write.
        with one_at_a_time(self), self._before_prepare(pairs):
            return super().apply_gradients(given, name, experimental_aggregate_gradients)

    def _before_prepare(
        self, pairs: list[tuple[Gradient, tf.Variable]]
    ) -> AbstractContextManager[None]:
        """The context of the whole call, for a class whose `_prepare_local` writes."""
        return nullcontext()

    def _before_updates(
        self, pairs: list[tuple[Gradient, tf.Variable]]
    ) -> AbstractContextManager[None]:
        """Checks the gradients, unless a user's hook may take what ours would not."""
        if overridden(self, RESOURCE_HOOKS):
            return nullcontext()
        return checked([grad for grad, _ in pairs], [var for _, var in pairs])

    def _takes_whole_step(self, pairs: Iterable[tuple[Gradient, tf.Variable]]) -> bool:
        by_stock = (needs_stock_step(self, var, gradients.is_sparse(grad)) for grad, var in pairs)
        return not overridden(self, RESOURCE_HOOKS) and not any(by_stock)

    def _clips_in_step(self, pairs: Iterable[tuple[Gradient, tf.Variable]]) -> bool:
        """Whether clipping by norm is all that happens to the gradients, and so can be fused."""
        by_one_norm = (self.clipnorm is None) != (self.global_clipnorm is None)
        others = self.clipvalue is not None or self.gradient_transformers
        own = overridden(self, ["_transform_gradients"])
        return by_one_norm and not others and not own and self._takes_whole_step(pairs)

    def _transform_gradients(self, grads_and_vars: Any) -> Any:
        pairs = list(grads_and_vars)
        return pairs if self._clips_in_step(pairs) else super()._transform_gradients(pairs)

    def _take_step(
        self, pairs: list[tuple[Gradient, tf.Variable]], apply_state: ApplyState
    ) -> list[Write]:
        grads, variables = zip(*pairs, strict=True)
        for grad, var in pairs:
            keyed.refuse_if_it_evicts(var)
            if var.constraint is not None and gradients.is_sparse(grad):
                raise RuntimeError(f"{var.name} has a constraint, so its gradient must be dense.")
        options = NO_OPTIONS
        if self._clips_in_step(pairs):
            # As in stock, the norm is of the slices as they come, without summing repeats.
            values = [gradients.values_of(local_values(grad)[0]) for grad in grads]
            squares = clipping.squared_norms(values, variables, 1.0)
            options = Options(
                grad_scale=clipping.scale_all(squares, self.global_clipnorm, 1.0)
                if self.clipnorm is None
                else clipping.scale_each(squares, self.clipnorm, 1.0)
            )
        return constrain(variables, self._update(grads, variables, apply_state, options))

    def _update(
        self,
        grads: Sequence[Gradient],
        variables: Variables,
        apply_state: ApplyState | None,
        options: Options = NO_OPTIONS,
    ) -> list[Write]:
        """Each device computes its own hyperparameters, so each gets a `Rule` of its own."""
        copies = [
            (position, copy, grad)
            for position, var in enumerate(variables)
            for copy, (grad,) in by_device(var, grads[position])
        ]
        keys = [(copy.device, copy.dtype.base_dtype) for _, copy, _ in copies]
        rules = {}
        for key in dict.fromkeys(keys):
            values = (apply_state or {}).get(key) or self._fallback_apply_state(*key)
            with tf.device(key[0]):
                rules[key] = self._rule(values, [variables[i] for i, _, _ in copies])

        def slots(var: tf.Variable, names: Sequence[str], device: str) -> list[tf.Variable]:
            stored = [self.get_slot(var, self._stored_as.get(name, name)) for name in names]
            found = by_device(var, *stored)
            return next(own for copy, own in found if copy.device == device)

        updates = [
            Update(rules[key], copy, grad, slots(variables[i], rules[key].slots, key[0]))
            for key, (i, copy, grad) in zip(keys, copies, strict=True)
        ]
        if noise.narrow(variables):
            options |= noise.options(["var"], 0, range(len(variables)), self.iterations)
        return step.apply(updates, options.at([i for i, _, _ in copies]))


def _create_in_float32(create: Callable[..., tf.Variable], **kwargs: Any) -> tf.Variable:
    initial = kwargs["initial_value"]

    def widened(**arguments: Any) -> Any:
        return initial(**arguments, dtype=tf.float32)

    value = widened if callable(initial) else tf.cast(initial, tf.float32)
    return create(**kwargs | {"dtype": tf.float32, "initial_value": value})
