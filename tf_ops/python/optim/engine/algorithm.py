"""From an optimizer's settings to the updates of a group of its variables."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from tf_ops.python.optim import clipping, step
from tf_ops.python.optim.algorithms.schedules import decoupled_decay
from tf_ops.python.optim.engine.groups import Group
from tf_ops.python.optim.engine.variables import unwrap
from tf_ops.python.optim.keras.optimizer import Settings
from tf_ops.python.optim.options import Hyper, Options, masked
from tf_ops.python.optim.rule import AbsentRows, Rule
from tf_ops.python.optim.starts import start_at_weights
from tf_ops.python.optim.step import Update
from tf_ops.python.runtime import gradients
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.types import Gradient, Scalar, Setting, Variables, Write

if TYPE_CHECKING:
    from tf_ops.python.optim.engine.update import PreparedUpdate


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


class Fused(Settings):
    """A class creates its slots in `build` as usual, and calls its algorithm in `_rule`."""

    iterations: Any
    learning_rate: Any
    weight_decay: Any
    _stored_as: Mapping[
        str, str
    ] = {}  # The stored name of each slot that the rule names otherwise.
    _zero_gradient_changes_nothing = False
    _writes_before_rule = False  # Then the gradients must be checked first.
    _decays_in_rule = False  # Then `_rule` passes on `_rule_decay`.

    def _rule(self, step: Step) -> Rule:
        raise NotImplementedError

    def _begin_update(self, update: "PreparedUpdate") -> None:
        """Advances any state that the rule only reads."""
        self._start_at_weights(self._starts_at_weights)

    def _scheduled(self, lr: Scalar) -> Scalar:
        """This step's rate, for a class that has a schedule of its own."""
        return lr

    def _slots_to_build(self) -> list[str]:
        return list(self._stored_as.values())

    # What a front end provides.

    def _slot(self, var: tf.Variable, name: str) -> tf.Variable:
        raise NotImplementedError

    def _with_slot(self, name: str) -> list[tf.Variable]:
        """The variables that have one of this name."""
        raise NotImplementedError

    def _decays(self, var: tf.Variable) -> bool:
        raise NotImplementedError

    def _constraint(self, var: tf.Variable) -> Any:
        raise NotImplementedError

    def _now(self, value: Setting) -> Scalar:
        """This step's value of a number, a variable, a schedule or a callable."""
        raise NotImplementedError

    def _averaging(self) -> Options:
        """Those of `use_ema`."""
        raise NotImplementedError

    # Clipping and decay.

    def _scale_and_clip(
        self,
        grads: list[Gradient],
        variables: Variables,
        scale: Scalar | None,
        squares: tf.Tensor | None,
    ) -> Options:
        """The last two arguments are those of `PreparedUpdate`."""
        by_norm = {"clipnorm": clipping.scale_each, "global_clipnorm": clipping.scale_all}
        for name, clip in by_norm.items():
            limit = self._option(name)
            if limit and limit > 0:
                factor = 1.0 if scale is None else scale
                if squares is None:
                    squares = clipping.squared_norms(grads, variables, factor)
                return Options(grad_scale=clip(squares, limit, factor))
        limit = self._option("clipvalue")
        return Options(grad_scale=scale, clip_value=unwrap(limit) if limit and limit > 0 else None)

    def _has_decay(self) -> bool:
        decay = self._option("weight_decay")
        return decay != 0 if isinstance(decay, numbers.Real) else decay is not None

    def _weight_decay_now(self) -> tf.Tensor:
        # A Python float rounds to float32, as in stock.
        return tf.cast(self._now(self.weight_decay), tf.float64)

    def _decay(self, lr: Scalar, variables: Variables) -> Hyper | None:
        """The share that each variable loses before the rule."""
        if self._decays_in_rule or not self._has_decay():
            return None
        decayed = [self._decays(var) for var in variables]
        return decoupled_decay(tf.cast(lr, tf.float64), self._weight_decay_now(), decayed)

    def _rule_decay(self, step: Step) -> Hyper:
        """`weight_decay` for each variable, with the exclusions and the group's multiplier."""
        if not self._has_decay():
            return 0.0
        decay = self._weight_decay_now() * step.group.decay_multiplier
        return masked(decay, [self._decays(var) for var in step.variables])

    def _start_at_weights(self, slots: Any) -> None:
        pairs = [(self._slot(var, name), var) for name in slots for var in self._with_slot(name)]
        if pairs:
            start_at_weights(tf.equal(unwrap(self.iterations), 0), pairs)

    # The update of one group.

    def _group_step(
        self, lr: Scalar, variables: list[tf.Variable], options: Options, decays: bool = True
    ) -> tuple[Step, Options]:
        group = self._group(variables[0])
        if group.rate_multiplier != 1:
            lr = lr * group.rate_multiplier
        if decays and group.decay_multiplier != 0:
            scaled = lr if group.decay_multiplier == 1 else lr * group.decay_multiplier
            options |= Options(decay=self._decay(scaled, variables))
        if group.l2:
            options |= Options(l2_penalty=group.l2)
        return Step(lr, variables, unwrap(self.iterations), group), options

    def _apply_rules(self, whole: Step, grads: list[Gradient], options: Options) -> list[Write]:
        return step.apply(self._updates(whole, grads, options), options)

    def _updates(self, whole: Step, grads: list[Gradient], options: Options) -> list[Update]:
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
        return [self._make_update(*each, options) for each in parts]

    def _rules(self, whole: Step) -> list[Rule]:
        """One for each variable, and the same object for all that compute in one dtype."""
        dtypes = [compute_dtype(var.dtype) for var in whole.variables]
        rules = {dtype: self._rule(replace(whole, dtype=dtype)) for dtype in dict.fromkeys(dtypes)}
        return [rules[dtype] for dtype in dtypes]

    def _make_update(
        self, rule: Rule, var: tf.Variable, grad: Gradient, options: Options
    ) -> Update:
        slots = [self._slot(var, self._stored_as.get(name, name)) for name in rule.slots]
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
