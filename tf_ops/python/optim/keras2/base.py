"""What makes a default Keras 2 optimizer take its whole step in one op."""

import math
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf_keras
from tf_ops.python.compat.private_tf import call_users_code
from tf_ops.python.optim import clipping
from tf_ops.python.optim.engine import dense_tables
from tf_ops.python.optim.engine.constraints import constrain
from tf_ops.python.optim.engine.update import PreparedUpdate
from tf_ops.python.optim.keras import rounding
from tf_ops.python.optim.keras2.state import OptimizerState
from tf_ops.python.optim.options import Options, PerVariable
from tf_ops.python.optim.step import checked
from tf_ops.python.optim.twins import needs_stock_step
from tf_ops.python.runtime import distribute, gradients, warn
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.errors import ArgumentError
from tf_ops.python.runtime.overrides import overridden
from tf_ops.python.runtime.threads import one_at_a_time
from tf_ops.python.runtime.types import Gradient, Scalar, Variables


class FusedKeras2(OptimizerState):
    """A twin lists its stock class before this one, and so inherits arguments, slots and config."""

    _follows_stock = True
    _nearest_stock = "Adam"  # What `compare` times beside a class that has no twin.

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Gradient | None, tf.Variable]],
        name: str | None = None,
        skip_gradients_aggregation: bool = False,
        **kwargs: Any,
    ) -> tf.Variable:
        """As `tf_keras.optimizers.Optimizer.apply_gradients`."""
        pairs = list(grads_and_vars)
        with one_at_a_time(self):
            self._private.fresh_averages.begin_training()
            if not pairs or self._needs_stock_step(pairs):
                return super().apply_gradients(pairs, name, skip_gradients_aggregation, **kwargs)
            with tf.name_scope(name or self.name or "optimizer"):
                with tf.init_scope():
                    self.build([var for _, var in pairs])
                self._private.fresh_averages.begin_training()
                private_tf_keras.list_state_anew(self)
                self._meet([var for _, var in pairs])
                if (
                    kwargs.get("experimental_aggregate_gradients", True)
                    and not skip_gradients_aggregation
                ):
                    pairs = call_users_code(self.aggregate_gradients, pairs)
                pairs = private_tf_keras.drop_missing_gradients(pairs)
                grads = [self._prepared(grad, var) for grad, var in pairs]
                variables = [var for _, var in pairs]
                dense_tables.warn_if_lazy(self, grads, variables)
                private_tf_keras.refresh_learning_rate(self)
                return distribute.once_for_all_replicas(
                    lambda merged: self._take_step(merged, variables), grads
                )

    def update_step(self, gradient: Gradient, variable: tf.Variable) -> None:
        """The rule alone, for one variable. A twin has stock's instead."""
        options = rounding.options_for(self, [variable])
        step, options = self._group_step(self.learning_rate, [variable], options, decays=False)
        self._apply_rules(step, [gradient], options)

    def _needs_stock_step(self, pairs: list[tuple[Any, tf.Variable]]) -> bool:
        hooks = overridden(self, private_tf_keras.STEP_HOOKS)
        others = [var for _, var in pairs if not isinstance(var, tf.Variable)]
        problem = None
        if hooks:
            problem = f"{type(self).__name__} overrides {hooks[0]}"
        elif private_tf_keras.uses_dtensor(self):
            problem = "the variables are DTensors"
        elif others:
            problem = f"a {type(others[0]).__name__} is no tf.Variable"
        elif not any(needs_stock_step(self, var) for _, var in pairs):
            return False
        if self._option_in_use():
            obstacle = problem or "a variable is complex or an integer"
            raise ArgumentError.saying(
                f"`{self._option_in_use()}` needs the fused step, but {obstacle}."
            )
        if problem:
            warn.once(self, f"{problem}, so Keras's own, slower step runs.")
        return True

    def _prepared(self, grad: Any, var: tf.Variable) -> Gradient:
        """As in stock, slices are clipped before their repeats are summed."""
        if not isinstance(grad, tf.IndexedSlices):
            return tf.convert_to_tensor(grad, dtype_hint=var.dtype)
        limit = self._clip_in_use().get("clipvalue")
        return grad if limit is None else tf.clip_by_value(grad, -limit, limit)

    def _clip_in_use(self) -> dict[str, Any]:
        """The first that is set, and its limit."""
        limits = {name: self._option(name) for name in ("clipnorm", "global_clipnorm", "clipvalue")}
        return next(({name: limit} for name, limit in limits.items() if limit and limit > 0), {})

    def _scale_and_clip(
        self,
        grads: list[Gradient],
        variables: Variables,
        scale: Scalar | None,
        squares: tf.Tensor | None,
    ) -> Options:
        """Likewise, a norm is that of the slices as they come."""
        if self._clip_in_use().keys() - {"clipvalue"}:
            values = [gradients.values_of(distribute.local_values(grad)[0]) for grad in grads]
            squares = clipping.squared_norms(values, variables, 1.0)
        options = super()._scale_and_clip(grads, variables, scale, squares)
        sparse = list(map(gradients.is_sparse, grads))
        if options.clip_value is None or not any(sparse):
            return options
        limits = tf.where(sparse, float64(math.inf), float64(options.clip_value))
        return replace(options, clip_value=PerVariable(limits))

    def _take_step(self, grads: list[Gradient], variables: list[tf.Variable]) -> tf.Variable:
        with checked(grads, variables) if self._writes_before_rule else nullcontext():
            writes = PreparedUpdate(self, grads, variables, None).run()
        with tf.control_dependencies(writes):
            constrain(self, variables, grads)
            return self.iterations.assign_add(1)
