"""What makes a Keras 3 optimizer take its whole step in one op."""

import numbers
import warnings
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python import clipping, distribute, private_keras, step
from tf_ops.python.keras3 import rounding
from tf_ops.python.keras3.exclusions import unwrap
from tf_ops.python.keras3.state import OptimizerState
from tf_ops.python.overrides import overridden
from tf_ops.python.step import Gradient, Rule, Update

register = keras.saving.register_keras_serializable(package="tf_ops")


class FusedOptimizer(OptimizerState):
    """A subclass creates its slots in `build` as usual, and says which rule it is in `_rule`.

    A twin lists its stock class before this one, and so inherits arguments, slots and config.
    """

    _zero_gradient_changes_nothing = False

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        """The rule and its values for this step, for arithmetic in `dtype`."""
        raise NotImplementedError

    def _learning_rate_now(self) -> Any:
        return unwrap(self.learning_rate)

    def _step(self, dtype: tf.DType) -> tf.Tensor:
        """The number of this update, counted from 1."""
        return tf.cast(unwrap(self.iterations) + 1, dtype)

    def apply(self, grads: Sequence[Any], trainable_variables: Sequence[Any] | None = None) -> None:
        """As `keras.optimizers.Optimizer.apply`."""
        if self._has_own_step():
            super().apply(grads, trainable_variables)
        elif len(grads) > 0:
            grads, variables = self._pair(grads, trainable_variables)
            with private_keras.name_scope(self):
                grads, variables = private_keras.overwrite_with_gradients(self, grads, variables)
                distribute.with_summed_gradients(self._take_step, *self._unwrap(grads, variables))

    def update_step(self, gradient: Gradient, variable: Any, learning_rate: Any) -> None:
        """The rule alone, for one variable."""
        var = self._own_variable(variable)
        (rule,) = self._rules(unwrap(learning_rate), [var])
        slots = [self._slot(var, name) for name in rule.slots]
        step.apply([Update(rule, var, gradient, slots)], self._rounding_options([var]))

    def _has_own_step(self) -> bool:
        hooks = overridden(self, private_keras.STEP_HOOKS)
        for option in ("lazy", "state_dtype", "stochastic_rounding"):
            if hooks and getattr(self, option):
                setting = f"{option}={getattr(self, option)!r}"
                raise ValueError(
                    f"`{setting}` needs the fused step, which cannot call your {hooks[0]}."
                )
        if hooks:
            self._warn_once(
                f"{type(self).__name__} overrides {hooks[0]}, so it takes Keras's own, slower step "
                "instead of tf_ops' fused one."
            )
        return bool(hooks)

    def _pair(self, grads: Sequence[Any], variables: Any) -> tuple[list[Any], list[Any]]:
        """Builds if need be, and returns the gradients that exist and their variables."""
        if variables is None and not self.built:
            raise ValueError("Pass `trainable_variables`, or build the optimizer first.")
        variables = list(private_keras.built_variables(self) if variables is None else variables)
        if len(grads) != len(variables):
            raise ValueError(f"Received {len(grads)} gradients for {len(variables)} variables.")
        if not self.built:
            with private_keras.name_scope(self):
                self.build(variables)
            self.built = True
        private_keras.check_known(self, variables)
        return private_keras.drop_missing_gradients(self, grads, variables)

    def _own_variable(self, variable: Any) -> tf.Variable:
        """The tf.Variable that the optimizer was built with, given any handle on it."""
        return unwrap(private_keras.built_variables(self)[private_keras.position(self, variable)])

    def _unwrap(
        self, grads: Sequence[Any], variables: Sequence[Any]
    ) -> tuple[list[Any], list[Any]]:
        for grad, variable in zip(grads, variables, strict=True):
            if self.lazy and variable.name == "embeddings" and not step.is_sparse(grad):
                self._warn_once(
                    f"The gradient of {variable.path} is dense, so `lazy=True` gains nothing: "
                    "every row is updated. The usual causes are tied weights, a mixed-precision "
                    "table, Keras's LossScaleOptimizer (use ours) and an `embeddings_regularizer` "
                    "(`weight_decay` with `lazy=True` regularizes only the rows in use)."
                )
        built = [self._own_variable(variable) for variable in variables]
        return [_convert(grad, var.dtype) for grad, var in zip(grads, built, strict=True)], built

    def _take_step(self, grads: list[Gradient], variables: list[tf.Variable]) -> None:
        """One call's work, given the gradients summed over replicas."""
        scale = None if self.loss_scale_factor is None else 1 / step.float64(self.loss_scale_factor)
        self._take_scaled_step(grads, variables, scale)

    def _take_scaled_step(
        self, grads: list[Gradient], variables: list[tf.Variable], scale: Any, squares: Any = None
    ) -> None:
        """`squares` are the squared norms of the scaled gradients, if the caller has them."""
        if grads and self.gradient_accumulation_steps:
            self._accumulate(grads, variables, scale)
        elif grads:
            self._update(grads, variables, scale, squares)
        for var in variables:
            constraint = self._keras_variable(var).constraint
            if constraint is not None:
                for copy in step.local_values(var):
                    copy.assign(constraint(copy))
        private_keras.calls(self).value.assign_add(1, read_value=False)

    def _keras_variable(self, var: tf.Variable) -> Any:
        return private_keras.built_variables(self)[private_keras.position(self, var)]

    def _accumulate(self, grads: list[Gradient], variables: list[tf.Variable], scale: Any) -> None:
        steps = self.gradient_accumulation_steps
        add, zero = Rule("add", absent_rows="skip"), Rule("zero")
        sums = [self._slot(var, "gradient_accumulator") for var in variables]
        step.apply(
            [Update(add, total, grad) for total, grad in zip(sums, grads, strict=True)],
            {} if scale is None else {"grad_scale": scale},
        )

        def update() -> None:
            ops = self._update(sums, variables, 1 / steps)
            everything = map(unwrap, private_keras.built_variables(self))
            with tf.control_dependencies(ops):  # Or the sums would be copied, being still in use.
                step.apply(
                    [Update(zero, self._slot(v, "gradient_accumulator")) for v in everything]
                )

        is_last = tf.equal((private_keras.calls(self).value + 1) % steps, 0)
        tf.cond(is_last, update, lambda: self._average_others([]))

    def _update(
        self, grads: list[Gradient], variables: list[tf.Variable], scale: Any, squares: Any = None
    ) -> list[Any]:
        """Scales, clips, decays, applies the rule and averages, in one pass."""
        lr = self._learning_rate_now()
        options = self._gradient_options(grads, variables, scale, squares)
        options |= self._decay_options(lr, variables) | self._average_options()
        options |= self._rounding_options(variables)
        ops = self._apply_rules(lr, grads, variables, options)
        self._average_others(variables)
        return ops

    def _apply_rules(
        self, lr: Any, grads: list[Gradient], variables: list[tf.Variable], options: dict[str, Any]
    ) -> list[Any]:
        rules = self._rules(lr, variables)
        if self._skips_absent_rows(grads, variables):
            for rule in rules:
                rule.absent_rows = "skip"
        updates = [self._make_update(*parts) for parts in zip(rules, variables, grads, strict=True)]
        return step.apply(updates, options)

    def _rules(self, lr: Any, variables: list[tf.Variable]) -> list[Rule]:
        """One for each variable, and the same object for all that compute in one dtype."""
        dtypes = [step.compute_dtype(var.dtype) for var in variables]
        rules = {dtype: self._rule(lr, dtype) for dtype in dict.fromkeys(dtypes)}
        return [rules[dtype] for dtype in dtypes]

    def _make_update(self, rule: Rule, var: tf.Variable, grad: Gradient | None) -> Update:
        average = self._slot(var, "average") if self.use_ema else None
        return Update(rule, var, grad, [self._slot(var, name) for name in rule.slots], average)

    def _skips_absent_rows(self, grads: list[Gradient], variables: list[tf.Variable]) -> bool:
        if self.lazy or self.use_ema or not self._zero_gradient_changes_nothing:
            return self.lazy
        tables = [v for g, v in zip(grads, variables, strict=True) if step.is_sparse(g)]
        return not self._has_decay() or not any(map(self._decays, tables))

    def _gradient_options(
        self, grads: list[Gradient], variables: list[tf.Variable], scale: Any, squares: Any
    ) -> dict[str, Any]:
        options = {} if scale is None else {"grad_scale": scale}
        scale = 1.0 if scale is None else scale
        for limit, clip in (
            (self.clipnorm, clipping.scale_each),
            (self.global_clipnorm, clipping.scale_all),
        ):
            if limit and limit > 0:
                if squares is None:
                    squares = clipping.squared_norms(grads, variables, scale)
                return {"grad_scale": clip(squares, limit, scale)}
        if self.clipvalue and self.clipvalue > 0:
            options["clip_value"] = unwrap(self.clipvalue)
        return options

    def _has_decay(self) -> bool:
        decay = self.weight_decay
        return decay != 0 if isinstance(decay, numbers.Real) else decay is not None

    def _decays(self, var: tf.Variable) -> bool:
        if private_keras.decay_is_refused(self, var):
            return False
        return private_keras.position(self, var) not in self._private.exclusions["decay"].positions

    def _now(self, value: Any) -> Any:
        """This step's value of a number, a variable, a schedule or a callable."""
        if isinstance(value, keras.optimizers.schedules.LearningRateSchedule):
            return value(private_keras.calls(self).value)
        return unwrap(value() if callable(value) else value)

    def _weight_decay_now(self) -> tf.Tensor:
        # A Python float rounds to float32, as in stock.
        return tf.cast(self._now(self.weight_decay), tf.float64)

    def _decay_options(self, lr: Any, variables: list[tf.Variable]) -> dict[str, Any]:
        if not self._has_decay():
            return {}
        decay = self._weight_decay_now() * tf.cast(lr, tf.float64)
        return {"decay": step.masked(decay, [self._decays(var) for var in variables])}

    def _rounding_options(self, variables: list[tf.Variable]) -> dict[str, Any]:
        parts = ["var"] * bool(self.stochastic_rounding) + ["slots"] * bool(self.state_dtype)
        if not parts:
            return {}
        positions = [private_keras.position(self, var) for var in variables]
        return rounding.options(parts, self.rounding_seed, positions, unwrap(self.iterations))

    def _average_options(self) -> dict[str, Any]:
        if not self.use_ema:
            return {}
        iterations = unwrap(self.iterations)
        momentum = tf.cast(tf.not_equal(iterations, 0), tf.float64) * step.float64(
            self.ema_momentum
        )
        options = {"average_weight": 1 - momentum}
        if self.ema_overwrite_frequency:
            due = tf.equal((iterations + 1) % self.ema_overwrite_frequency, 0)
            options["overwrite_average"] = tf.cast(due, tf.float32)
        return options

    def _average_others(self, updated: list[tf.Variable]) -> None:
        """Advances the moving average of the variables that took no step."""
        if not self.use_ema:
            return
        done, keep = set(map(id, updated)), Rule("keep")
        others = [
            var
            for var in map(unwrap, private_keras.built_variables(self))
            if id(var) not in done and (id(var), "average") in self._private.slots
        ]
        if others:
            step.apply(
                [self._make_update(keep, var, None) for var in others], self._average_options()
            )

    def _warn_once(self, message: str) -> None:
        if message not in self._private.warned:
            self._private.warned.add(message)
            warnings.warn(message, stacklevel=3)


def _convert(grad: Any, dtype: tf.DType) -> Gradient:
    """A tensor or slices in the variable's dtype, or in that of its arithmetic."""
    if not isinstance(grad, tf.IndexedSlices | tf.distribute.DistributedValues):
        grad = tf.convert_to_tensor(unwrap(grad), dtype_hint=step.compute_dtype(dtype))
    return grad if grad.dtype == dtype else tf.cast(grad, step.compute_dtype(dtype))
