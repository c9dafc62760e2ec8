"""What makes a Keras 3 optimizer take its whole step in one op."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.optim import step
from tf_ops.python.optim.keras3 import fused_step, pairs, rounding, stock_step
from tf_ops.python.optim.keras3.decay import WeightDecay
from tf_ops.python.optim.keras3.groups import Group
from tf_ops.python.optim.keras3.variables import AnyVariable, unwrap
from tf_ops.python.optim.options import Options
from tf_ops.python.optim.rule import AbsentRows, Rule
from tf_ops.python.optim.step import Update, checked
from tf_ops.python.runtime import distribute, gradients
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.threads import one_at_a_time
from tf_ops.python.runtime.types import Gradient, Scalar, Variables, Write

ADAM_SLOTS = {"m": "momentum", "v": "velocity", "vhat": "velocity_hat"}


@dataclass(frozen=True)
class Step:
    """What a class chooses its rule for: one update of the variables of one group.

    Attributes:
        lr: With the group's multiplier.
        variables: In the order that a `PerVariable` must have.
        dtype: That of the arithmetic.
    """

    lr: Scalar
    variables: Variables
    iterations: tf.Variable
    group: Group
    dtype: tf.DType = tf.float32

    @property
    def number(self) -> tf.Tensor:
        """Counted from 1."""
        return self.iterations + 1

    def rounded(self, value: Scalar) -> tf.Tensor:
        """The value as `keras.ops.cast` gives it: a Python float passes through float32."""
        return tf.cast(unwrap(value), self.dtype)

    def powers(self, *betas: Scalar) -> tuple[tf.Tensor, ...]:
        """Each beta**number, rounded as in stock. The bias correction magnifies that rounding."""
        number = self.rounded(self.number)
        return tuple(tf.pow(self.rounded(beta), number) for beta in betas)


class FusedKeras3(WeightDecay):
    """A subclass creates its slots in `build` as usual, and calls its algorithm in `_rule`.

    A twin lists its stock class before this one, and so inherits arguments, slots and config.
    """

    _follows_stock = True
    _stored_as: Mapping[str, str] = ADAM_SLOTS  # Keras's name for each slot of the rule.
    _zero_gradient_changes_nothing = False
    _writes_before_rule = False  # Then the gradients must be checked first.
    _nearest_stock = "Adam"  # What `compare` times beside a class that has no twin.

    def _rule(self, step: Step) -> Rule:
        raise NotImplementedError

    def _begin_update(self) -> None:
        """Advances any state that the rule only reads."""

    def apply(
        self,
        grads: Sequence[Gradient | None],
        trainable_variables: Sequence[AnyVariable] | None = None,
    ) -> None:
        """As `keras.optimizers.Optimizer.apply`."""
        with one_at_a_time(self):
            if stock_step.is_overridden(self):
                super().apply(grads, trainable_variables)
            elif len(grads) > 0:
                self._apply_pairs(*pairs.existing(self, grads, trainable_variables))

    def update_step(self, gradient: Gradient, variable: AnyVariable, learning_rate: Scalar) -> None:
        """The rule alone, for one variable."""
        own = [self._own_variable(variable)]
        lr = self._scheduled(unwrap(learning_rate))
        self._apply_group(lr, [gradient], own, rounding.options_for(self, own), decays=False)

    def _apply_pairs(self, grads: list[Gradient], variables: list[AnyVariable]) -> None:
        if stock_step.is_needed_for(self, variables):
            with checked(*pairs.unwrapped(self, grads, variables)):
                super().apply(list(map(gradients.densify, grads, variables)), variables)
            return
        with private_keras.name_scope(self):
            if any(getattr(var, "overwrite_with_gradient", False) for var in variables):
                with checked(*pairs.unwrapped(self, grads, variables)):
                    grads, variables = private_keras.overwrite_with_gradients(
                        self, grads, variables
                    )
            take_step = functools.partial(fused_step.take, self)
            distribute.with_summed_gradients(take_step, *pairs.unwrapped(self, grads, variables))

    def _apply_group(
        self,
        lr: Scalar,
        grads: list[Gradient],
        variables: list[tf.Variable],
        options: Options,
        decays: bool = True,
    ) -> list[Write]:
        """The variables are of one group."""
        group = self._group(variables[0])
        if group.rate_multiplier != 1:
            lr = lr * group.rate_multiplier
        if decays and group.decay_multiplier != 0:
            scaled = lr if group.decay_multiplier == 1 else lr * group.decay_multiplier
            options |= Options(decay=self._decay(scaled, variables))
        if group.l2:
            options |= Options(l2_penalty=group.l2)
        return self._apply_rules(
            Step(lr, variables, unwrap(self.iterations), group), grads, options
        )

    def _apply_rules(self, whole: Step, grads: list[Gradient], options: Options) -> list[Write]:
        rules = self._rules(whole)
        absent_rows = self._absent_rows(
            [
                var
                for grad, var in zip(grads, whole.variables, strict=True)
                if gradients.is_sparse(grad)
            ]
        )
        if absent_rows:
            changed = {rule: replace(rule, absent_rows=absent_rows) for rule in set(rules)}
            rules = [changed[rule] for rule in rules]
        parts = zip(rules, whole.variables, grads, strict=True)
        return step.apply([self._make_update(*each, options) for each in parts], options)

    def _rules(self, whole: Step) -> list[Rule]:
        """One for each variable, and the same object for all that compute in one dtype."""
        dtypes = [compute_dtype(var.dtype) for var in whole.variables]
        rules = {dtype: self._rule(replace(whole, dtype=dtype)) for dtype in dict.fromkeys(dtypes)}
        return [rules[dtype] for dtype in dtypes]

    def _make_update(
        self, rule: Rule, var: tf.Variable, grad: Gradient, options: Options
    ) -> Update:
        slots = [self._slot(var, self._stored_as[name]) for name in rule.slots]
        average = None if options.average_weight is None else self._slot(var, "average")
        return Update(rule, var, grad, slots, average)

    def _absent_rows(self, tables: Variables) -> AbsentRows | None:
        """For variables of one group. None leaves it to the rule."""
        if not tables:
            return None
        if all(map(self._skips_absent_rows, tables)):
            return "skip"
        return "update" if self._group(tables[0]).l2 else None  # Every row then has a gradient.

    def _skips_absent_rows(self, var: tf.Variable) -> bool:
        if self._is_lazy(var):
            return True
        group = self._group(var)
        decays = group.decay_multiplier != 0 and self._has_decay() and self._decays(var)
        return self._zero_gradient_changes_nothing and not (self.use_ema or group.l2 or decays)
