"""What makes a `tf.compat.v1.train.Optimizer` run on our ops."""

import contextlib
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.compat.overrides import overridden
from tf_ops.python.optim import noise, step
from tf_ops.python.optim.constraints import constrain
from tf_ops.python.optim.options import NO_OPTIONS, Options
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.step import Update, checked
from tf_ops.python.optim.stock_step import RESOURCE_HOOKS, needs_stock_step
from tf_ops.python.runtime import distribute, gradients, keyed
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.threads import one_at_a_time
from tf_ops.python.runtime.types import Gradient, Scalar, Variables, Write

StockOptimizer = tf.compat.v1.train.Optimizer

REF_HOOKS = ("_apply_dense", "_apply_sparse", "_apply_sparse_duplicate_indices")


class FusedV1(StockOptimizer):  # type: ignore[misc, valid-type]
    """A subclass calls its algorithm in `_rule`, and creates that rule's slots as usual.

    Each hook updates its one variable at once. `apply_gradients` instead updates all variables in
    one op, unless they are ref variables or a user's subclass has replaced a hook.
    """

    _follows_stock = False
    _increments_global_step = True
    _global_step_for_rounding: tf.Variable | None = None  # That of the last call, if it needed one.
    _stored_as: Mapping[
        str, str
    ] = {}  # The stored name of each slot that the rule names otherwise.

    def _rule(self, variables: Variables) -> Rule:
        """The rule and its values for these variables, once `_prepare` has run."""
        raise NotImplementedError

    def _counts_steps(self) -> bool:
        return False

    def _step_count(self) -> Scalar:
        """Once `_prepare` has run."""
        return self._global_step_for_rounding

    def _check_countable(self, variables: Variables) -> None:
        if not self._counts_steps() and self._global_step_for_rounding is None:
            for var in noise.narrow(variables):
                raise ValueError(
                    f"{var.name} is {var.dtype.base_dtype.name}, so small updates add up only with "
                    f"noise that changes in each step, and {type(self).__name__} counts no steps. "
                    "Pass `global_step` to `minimize` or `apply_gradients`, or use float32 weights."
                )

    def _rounding(self, variables: Variables) -> Options:
        if not noise.narrow(variables):
            return NO_OPTIONS
        self._check_countable(variables)
        return noise.options(["var"], 0, range(len(variables)), self._step_count())

    def _update(self, grads: Sequence[Gradient], variables: Sequence[tf.Variable]) -> list[Write]:
        rule = self._rule(variables)
        names = [self._stored_as.get(name, name) for name in rule.slots]
        with tf.init_scope():  # In a tf.function, get_slot does not know a mirrored variable.
            slots = [[self.get_slot(var, name) for name in names] for var in variables]
        updates = [Update(rule, *parts) for parts in zip(variables, grads, slots, strict=True)]
        return step.apply(updates, self._rounding(variables))

    def _apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> Write:
        if needs_stock_step(self, var):
            return super()._apply_dense(grad, var)
        return self._update([grad], [var])[0]

    def _apply_sparse(self, grad: tf.IndexedSlices, var: tf.Variable) -> Write:
        if needs_stock_step(self, var, sparse=True):
            return super()._apply_sparse(grad, var)
        return self._update([grad], [var])[0]

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> Write:
        if needs_stock_step(self, var):
            return super()._resource_apply_dense(grad, var)
        return self._update([grad], [var])[0]

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor
    ) -> Write:
        if needs_stock_step(self, var, sparse=True):
            return super()._resource_apply_sparse(grad, var, indices)
        return self._update([tf.IndexedSlices(grad, indices)], [var])[0]

    # Our kernels sum repeated ids themselves, but any other hook is promised unique ones.

    def _apply_sparse_duplicate_indices(self, grad: tf.IndexedSlices, var: tf.Variable) -> Write:
        if needs_stock_step(self, var, sparse=True):
            return super()._apply_sparse_duplicate_indices(grad, var)
        if overridden(self, ["_apply_sparse"]):
            return StockOptimizer._apply_sparse_duplicate_indices(self, grad, var)  # noqa: SLF001
        return self._apply_sparse(grad, var)

    def _resource_apply_sparse_duplicate_indices(
        self, grad: tf.Tensor, handle: tf.Variable, indices: tf.Tensor
    ) -> Write:
        if needs_stock_step(self, handle, sparse=True):
            return super()._resource_apply_sparse_duplicate_indices(grad, handle, indices)
        if overridden(self, ["_resource_apply_sparse"]):
            return StockOptimizer._resource_apply_sparse_duplicate_indices(  # noqa: SLF001
                self, grad, handle, indices
            )
        return self._resource_apply_sparse(grad, handle, indices)

    # The three ways to make a slot, each with float32 for a 16-bit variable.

    def _zeros_slot(self, var: tf.Variable, slot_name: str, op_name: str) -> tf.Variable:
        if compute_dtype(var.dtype) == var.dtype.base_dtype:
            return super()._zeros_slot(var, slot_name, op_name)
        zeros = tf.compat.v1.zeros_initializer()
        return self._get_or_make_slot_with_initializer(
            var, zeros, var.shape, var.dtype, slot_name, op_name
        )

    def _get_or_make_slot(
        self, var: tf.Variable, val: tf.Tensor, slot_name: str, op_name: str
    ) -> tf.Variable:
        val = tf.cast(val, compute_dtype(val.dtype))
        return super()._get_or_make_slot(var, val, slot_name, op_name)

    def _get_or_make_slot_with_initializer(
        self,
        var: tf.Variable,
        initializer: Any,
        shape: tf.TensorShape,
        dtype: tf.DType,
        slot_name: str,
        op_name: str,
    ) -> tf.Variable:
        return super()._get_or_make_slot_with_initializer(
            var, initializer, shape, compute_dtype(dtype), slot_name, op_name
        )

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Gradient | None, tf.Variable]],
        global_step: tf.Variable | None = None,
        name: str | None = None,
        skip_gradients_aggregation: bool = False,
    ) -> Write:
        """As `tf.compat.v1.train.Optimizer.apply_gradients`."""
        given = list(grads_and_vars)
        pairs = [(_convert(grad), var) for grad, var in given if grad is not None]
        grads, variables = [grad for grad, _ in pairs], [var for _, var in pairs]
        for var in variables:
            if isinstance(var, tf.Variable):
                needs_stock_step(self, var)  # So that a refusal comes before any write.

        def take_step(grads: list[Gradient], variables: list[tf.Variable]) -> Write:
            with tf.init_scope():
                self._create_slots(variables)
            with tf.compat.v1.name_scope(name, self.get_name()) as scope:
                private_tf.call_users_code(self._prepare)
                ops = self._update(grads, variables)
                return self._end_step(constrain(variables, ops), variables, global_step, scope)

        with one_at_a_time(self):
            weights = [var for var in variables if isinstance(var, tf.Variable)]
            self._global_step_for_rounding = global_step if noise.narrow(weights) else None
            global_step = global_step if self._increments_global_step else None
            if self._can_fuse(pairs, skip_gradients_aggregation):
                return distribute.with_summed_gradients(take_step, grads, variables)
            # The base class calls the hooks, or raises the error that fits.
            with self._before_hooks(grads, variables):
                return super().apply_gradients(given, global_step, name, skip_gradients_aggregation)

    def _before_hooks(self, grads: list[Gradient], variables: list[Any]) -> Any:
        """Checks the gradients, unless a user's hook may take what ours would not."""
        for grad, var in zip(grads, variables, strict=True):
            keyed.refuse_if_it_evicts(var)
            if getattr(var, "constraint", None) is not None and gradients.is_sparse(grad):
                raise RuntimeError(
                    f"Cannot use a constraint function on a sparse variable: {var.name}."
                )
        all_variables = all(isinstance(var, tf.Variable) for var in variables)
        if not all_variables or overridden(self, RESOURCE_HOOKS + REF_HOOKS):
            return contextlib.nullcontext()
        self._check_countable(variables)
        return checked(grads, variables)

    def _can_fuse(self, pairs: Sequence[tuple[Gradient, Any]], already_summed: bool) -> bool:
        def is_plain(grad: Gradient, var: Any) -> bool:
            if not isinstance(var, tf.Variable) or private_tf.is_ref(var):
                return False
            sparse = isinstance(grad, tf.IndexedSlices)
            return not (sparse and var.constraint) and not needs_stock_step(self, var, sparse)

        if tf.distribute.has_strategy() and (
            already_summed
            or tf.distribute.in_cross_replica_context()
            or not private_tf.needs_merge_call()
        ):
            return False
        return (
            bool(pairs)
            and all(is_plain(grad, var) for grad, var in pairs)
            and not overridden(self, RESOURCE_HOOKS)
        )

    def _end_step(
        self,
        ops: list[Write],
        variables: list[tf.Variable],
        global_step: tf.Variable | None,
        name: str,
    ) -> Any:
        finish = functools.partial(private_tf.call_users_code, self._finish)
        finish_name = name if global_step is None else "update"
        if tf.distribute.has_strategy():
            extended = tf.distribute.get_strategy().extended
            devices = extended.non_slot_devices(variables)
            finished = extended.update_non_slot(devices, lambda: finish(ops, "update"), group=False)
            done = tf.group(finished, name=finish_name)
        else:
            done = finish(ops, finish_name)
        if global_step is not None:
            with tf.control_dependencies([done]):
                done = _increment(global_step, name)
        if not tf.executing_eagerly():
            train_ops = tf.compat.v1.get_collection_ref(tf.compat.v1.GraphKeys.TRAIN_OP)
            if done not in train_ops:
                train_ops.append(done)
        return done


def _convert(grad: Any) -> Gradient:
    try:
        return tf.compat.v1.convert_to_tensor_or_indexed_slices(grad)
    except TypeError as error:
        raise TypeError(f"A gradient must be a tensor, IndexedSlices or None: {grad!r}") from error


def _increment(counter: tf.Variable, name: str) -> Write:
    if private_tf.is_ref(counter):
        return tf.compat.v1.assign_add(counter, 1, name=name).op
    if tf.distribute.has_strategy():
        return tf.group(counter.assign_add(1, read_value=False), name=name)
    return counter.assign_add(1, name=name, read_value=False)
