"""What makes a Keras 3 optimizer take its whole step in one op."""

import numbers
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.optim import clipping, step
from tf_ops.python.optim.keras3 import accumulation, averaging, rounding
from tf_ops.python.optim.keras3.exclusions import unwrap
from tf_ops.python.optim.keras3.state import OptimizerState
from tf_ops.python.optim.step import Gradient, Rule, Update, checked
from tf_ops.python.runtime import distribute, warn
from tf_ops.python.runtime.errors import ArgumentError
from tf_ops.python.runtime.overrides import is_twin, needs_stock_step, overridden
from tf_ops.python.runtime.threads import one_at_a_time

register = keras.saving.register_keras_serializable(package="tf_ops")


class FusedOptimizer(OptimizerState):
    """A subclass creates its slots in `build` as usual, and says which rule it is in `_rule`.

    A twin lists its stock class before this one, and so inherits arguments, slots and config.
    """

    _zero_gradient_changes_nothing = False
    _writes_before_rule = False  # Then the gradients must be checked first.
    _nearest_stock = "Adam"  # What `compare` times beside a class that has no twin.

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        """The rule and its values for this step, for arithmetic in `dtype`."""
        raise NotImplementedError

    def _rule_options(self, variables: list[tf.Variable]) -> dict[str, Any]:
        """The rule's hyperparameters that may differ from variable to variable."""
        return {}

    def _scheduled(self, lr: Any) -> Any:
        """This step's rate, for a class that has a schedule of its own."""
        return lr

    def _begin_update(self) -> None:
        """Advances any state that the rule only reads."""

    def _step(self, dtype: tf.DType) -> tf.Tensor:
        """The number of this update, counted from 1."""
        return tf.cast(unwrap(self.iterations) + 1, dtype)

    def apply(self, grads: Sequence[Any], trainable_variables: Sequence[Any] | None = None) -> None:
        """As `keras.optimizers.Optimizer.apply`."""
        with one_at_a_time(self):
            if self._has_own_step():
                super().apply(grads, trainable_variables)
            elif len(grads) > 0:
                self._apply_pairs(*self._pair(grads, trainable_variables))

    def _apply_pairs(self, grads: list[Any], variables: list[Any]) -> None:
        if self._needs_stock_step(variables):
            with checked(*self._unwrap(grads, variables)):
                super().apply(list(map(step.densify, grads, variables)), variables)
            return
        with private_keras.name_scope(self):
            if any(getattr(var, "overwrite_with_gradient", False) for var in variables):
                with checked(*self._unwrap(grads, variables)):
                    grads, variables = private_keras.overwrite_with_gradients(
                        self, grads, variables
                    )
            distribute.with_summed_gradients(self._take_step, *self._unwrap(grads, variables))

    def update_step(self, gradient: Gradient, variable: Any, learning_rate: Any) -> None:
        """The rule alone, for one variable."""
        own = [self._own_variable(variable)]
        options = self._rule_options(own) | self._rounding_options(own)
        self._apply_rules(self._scheduled(unwrap(learning_rate)), [gradient], own, options)

    def _has_own_step(self) -> bool:
        hooks = overridden(self, private_keras.STEP_HOOKS)
        if hooks:
            self._require_plain_options(f"which cannot call your {hooks[0]}")
            warn.once(
                self,
                f"{type(self).__name__} overrides {hooks[0]}, so it takes Keras's own, slower step "
                "instead of tf_ops' fused one.",
            )
        return bool(hooks)

    def _needs_stock_step(self, variables: list[Any]) -> bool:
        for var in map(unwrap, variables):
            if not var.dtype.is_floating:
                self._require_plain_options(f"which lacks {var.name}'s dtype {var.dtype.name}")
                return needs_stock_step(self, var)
        return False

    def _require_plain_options(self, obstacle: str) -> None:
        for option in ("lazy", "state_dtype", "stochastic_rounding"):
            if value := getattr(self, option):
                raise ArgumentError.saying(
                    f"`{option}={value!r}` needs the fused step, {obstacle}."
                )

    def _pair(self, grads: Sequence[Any], variables: Any) -> tuple[list[Any], list[Any]]:
        """Builds if need be, and returns the gradients that exist and their variables."""
        grads, variables = pair_up(self, grads, variables)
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
                warn.once(
                    self,
                    f"The gradient of {variable.path} is dense, so `lazy=True` gains nothing: "
                    "every row is updated. The usual causes are tied weights and an "
                    "`embeddings_regularizer` (`weight_decay` with `lazy=True` regularizes only "
                    "the rows in use).",
                )
        built = [self._own_variable(variable) for variable in variables]
        return [_convert(grad, var.dtype) for grad, var in zip(grads, built, strict=True)], built

    def _take_step(self, grads: list[Gradient], variables: list[tf.Variable]) -> None:
        """One call's work, given the gradients summed over replicas."""
        scale = None if self.loss_scale_factor is None else 1 / step.float64(self.loss_scale_factor)
        with checked(grads, variables) if self._writes_before_rule else nullcontext():
            self._take_scaled_step(grads, variables, scale)

    def _take_scaled_step(
        self, grads: list[Gradient], variables: list[tf.Variable], scale: Any, squares: Any = None
    ) -> None:
        """`squares` are the squared norms of the scaled gradients, if the caller has them."""
        if grads and self.gradient_accumulation_steps:
            ops = accumulation.accumulate(self, grads, variables, scale)
        else:
            everyone = list(range(len(grads)))
            ops = self._prepare_update(grads, variables, scale, squares)(everyone) if grads else []
            with tf.control_dependencies(ops):
                averaging.advance(self, self._built_variables(but=variables))
        with tf.control_dependencies(ops):
            self._constrain(variables)
            private_keras.calls(self).value.assign_add(1, read_value=False)

    def _constrain(self, variables: list[tf.Variable]) -> None:
        for var in variables:
            constraint = self._keras_variable(var).constraint
            if constraint is not None:
                for copy in step.local_values(var):
                    copy.assign(constraint(copy))

    def _keras_variable(self, var: tf.Variable) -> Any:
        return private_keras.built_variables(self)[private_keras.position(self, var)]

    def _built_variables(self, but: Sequence[tf.Variable] = ()) -> list[tf.Variable]:
        omitted = set(map(id, but))
        everything = map(unwrap, private_keras.built_variables(self))
        return [var for var in everything if id(var) not in omitted]

    def _prepare_update(
        self, grads: list[Gradient], variables: list[tf.Variable], scale: Any, squares: Any = None
    ) -> Callable[[list[int]], list[Any]]:
        """Returns what scales, clips, decays, updates and averages some positions, in one pass."""
        lr = self._scheduled(unwrap(self.learning_rate))
        options = self._gradient_options(grads, variables, scale, squares)
        options |= self._decay_options(lr, variables) | self._rule_options(variables)
        options |= averaging.options(self) | self._rounding_options(variables)
        self._begin_update()

        def update(positions: list[int]) -> list[Any]:
            if len(positions) == len(grads):
                return self._apply_rules(lr, grads, variables, options)
            chosen = [grads[i] for i in positions], [variables[i] for i in positions]
            return self._apply_rules(lr, *chosen, step.options_of(options, positions))

        return update

    def _apply_rules(
        self, lr: Any, grads: list[Gradient], variables: list[tf.Variable], options: dict[str, Any]
    ) -> list[Any]:
        rules = self._rules(lr, variables)
        if self._skips_absent_rows(grads, variables):
            for rule in rules:
                rule.absent_rows = "skip"
        parts = zip(rules, variables, grads, strict=True)
        updates = [self._make_update(rule, var, grad, options) for rule, var, grad in parts]
        return step.apply(updates, options)

    def _rules(self, lr: Any, variables: list[tf.Variable]) -> list[Rule]:
        """One for each variable, and the same object for all that compute in one dtype."""
        dtypes = [step.compute_dtype(var.dtype) for var in variables]
        rules = {dtype: self._rule(lr, dtype) for dtype in dict.fromkeys(dtypes)}
        return [rules[dtype] for dtype in dtypes]

    def _make_update(
        self, rule: Rule, var: tf.Variable, grad: Gradient, options: dict[str, Any]
    ) -> Update:
        average = self._slot(var, "average") if "average_weight" in options else None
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
            (self._option("clipnorm"), clipping.scale_each),
            (self._option("global_clipnorm"), clipping.scale_all),
        ):
            if limit and limit > 0:
                if squares is None:
                    squares = clipping.squared_norms(grads, variables, scale)
                return {"grad_scale": clip(squares, limit, scale)}
        limit = self._option("clipvalue")
        if limit and limit > 0:
            options["clip_value"] = unwrap(limit)
        return options

    def _rule_arguments(self) -> frozenset[str]:
        """The names that a user's rule has taken for its own arguments."""
        return frozenset()

    def _option(self, name: str) -> Any:
        """One of Keras's options for clipping and decay."""
        return None if name in self._rule_arguments() else getattr(self, name)

    def _has_decay(self) -> bool:
        decay = self._option("weight_decay")
        return decay != 0 if isinstance(decay, numbers.Real) else decay is not None

    def _decays(self, var: tf.Variable) -> bool:
        return private_keras.decays(self, var)

    def _decay_alone(self, variables: list[Any], as_stock: Callable[[list[Any]], None]) -> None:
        own = list(map(self._own_variable, variables))
        if is_twin(self) and not callable(self.weight_decay):
            as_stock(variables)
            return

        def decay(*_: Any) -> None:
            options = self._decay_options(self._scheduled(unwrap(self.learning_rate)), own)
            keep = Rule("keep")
            if options:
                step.apply([Update(keep, var) for var in own], options)

        distribute.with_summed_gradients(decay, [], [])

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


def pair_up(optimizer: Any, grads: Sequence[Any], variables: Any) -> tuple[list[Any], list[Any]]:
    """Without `variables`, the gradients are for those that the optimizer was built with."""
    if variables is None and not optimizer.built:
        raise ValueError("Pass `trainable_variables`, or build the optimizer first.")
    variables = list(private_keras.built_variables(optimizer) if variables is None else variables)
    if len(grads) != len(variables):
        raise ValueError(f"Received {len(grads)} gradients for {len(variables)} variables.")
    return list(grads), variables


def _convert(grad: Any, dtype: tf.DType) -> Gradient:
    """A tensor or slices in a dtype that the ops take for such a variable."""
    wide = step.compute_dtype(dtype)
    if not isinstance(grad, tf.IndexedSlices | tf.distribute.DistributedValues):
        grad = tf.convert_to_tensor(unwrap(grad), dtype_hint=wide)
    # The sum over replicas would round to a narrow gradient's dtype.
    alone = tf.distribute.get_strategy().num_replicas_in_sync == 1
    as_it_is = grad.dtype == dtype or (alone and step.takes(dtype, grad.dtype))
    return grad if as_it_is else tf.cast(grad, wide)
