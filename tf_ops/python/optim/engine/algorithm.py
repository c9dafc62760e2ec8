"""How an optimizer tells the engine what it computes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import tensorflow as tf

from tf_ops.python.optim.engine.groups import Group
from tf_ops.python.optim.engine.settings import Settings
from tf_ops.python.optim.engine.slots import AVERAGE, Slot, SlotTable
from tf_ops.python.optim.engine.variables import unwrap
from tf_ops.python.optim.options import Hyper, Options, masked
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.step import Update
from tf_ops.python.runtime import gradients
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.types import Gradient, Scalar, Variables, Write


@dataclass(frozen=True)
class Algorithm:
    """Most optimizers need only the first two.

    Attributes:
        rule: Chooses the kernel's rule and its values.
        slots: By the rule's name for each.
        schedule: Changes the learning rate, given the step's number.
        decays_in_rule: Whether `rule` passes `Step.weight_decay()` on. Otherwise the weights decay
            before the rule.
        decay_damping: Momentum makes such a rule lose more than `lr * weight_decay` in a step.
            This is what that is divided by.
        decays_as_l2: Whether such a rule adds `weight_decay * var` to its gradient instead.
        decay: Replaces that decay: the share that each variable loses, given the rate.
        zero_gradient_changes_nothing: Then a step need not visit the rows without a gradient.
        begin: Advances state that the rule only reads, once for each update.
        apply: Replaces the one op that runs the rule.
        couples_variables: Whether each variable's step depends on the gradients of all.
        own_arguments: The names of Keras's options that a user's rule has taken for its own.
    """

    rule: Callable[["Step"], Rule]
    slots: Mapping[str, Slot]
    schedule: Callable[[Scalar, tf.Tensor], Scalar] | None = None
    decays_in_rule: bool = False
    decay_damping: Scalar = 1.0
    decays_as_l2: bool = False
    decay: Callable[[Settings, Scalar, Variables], Hyper] | None = None
    zero_gradient_changes_nothing: bool = False
    begin: Callable[[Iterator["Part"]], None] | None = None
    apply: Callable[["Step", list[Gradient], Options], list[Write]] | None = None
    couples_variables: bool = False
    own_arguments: frozenset[str] = frozenset()

    def skips_absent_rows(
        self, settings: Settings, group: Group, var: tf.Variable, has_l2: bool = False
    ) -> bool:
        """Whether a step passes over the rows that a sparse gradient does not name."""
        if group.is_lazy(settings.lazy):
            return True
        moves_all = settings.moving_average or has_l2 or group.l2 or group.decays(settings, var)
        return self.zero_gradient_changes_nothing and not moves_all


@dataclass(frozen=True)
class Step:
    """One update of the variables of one group.

    Attributes:
        lr: With the group's multiplier.
        variables: In the order that a `PerVariable` must have.
        dtype: That of the arithmetic.
        by_row: Whether a slot of the extent "row" has one value for many of these weights.
        stands_for_dense: Whether the slices came out of dense gradients, and must act as those.
    """

    algorithm: Algorithm
    settings: Settings
    slots: SlotTable
    lr: Scalar
    variables: Variables
    group: Group
    dtype: tf.DType = tf.float32
    by_row: bool = False
    stands_for_dense: bool = False

    @property
    def number(self) -> tf.Tensor:
        """Counted from 1."""
        return self.settings.steps + 1

    def rounded(self, value: Scalar) -> tf.Tensor:
        """The value as `keras.ops.cast` gives it: a Python float passes through float32."""
        return tf.cast(unwrap(value), self.dtype)

    def powers(self, *betas: Scalar) -> tuple[tf.Tensor, ...]:
        """Each beta**number, rounded as in stock. The bias correction magnifies that rounding."""
        number = self.rounded(self.number)
        return tuple(tf.pow(self.rounded(beta), number) for beta in betas)

    def weight_decay(self) -> Hyper:
        """For each variable, with the exclusions and the group's multiplier."""
        if self.settings.weight_decay is None:
            return 0.0
        decay = self.settings.weight_decay * self.group.decay_multiplier
        return masked(decay, list(map(self.settings.decays, self.variables)))

    def rules(self) -> list[Rule]:
        """One for each variable. Variables that can share an op get the same object."""
        has_row_slot = any(slot.extent == "row" for slot in self.algorithm.slots.values())
        kinds = [
            (compute_dtype(var.dtype), has_row_slot and var.shape.rank >= 2)
            for var in self.variables
        ]
        rules = {
            (dtype, by_row): self.algorithm.rule(replace(self, dtype=dtype, by_row=by_row))
            for dtype, by_row in dict.fromkeys(kinds)
        }
        return [rules[kind] for kind in kinds]

    def update(self, rule: Rule, var: tf.Variable, grad: Gradient, options: Options) -> Update:
        """One variable's part in the op, with its slots."""
        slots = [self.slots.get(var, self.algorithm.slots[name].name) for name in rule.slots]
        average = None if options.average_weight is None else self.slots.get(var, AVERAGE.name)
        return Update(rule, var, grad, slots, average)

    def updates(self, grads: Sequence[Gradient], options: Options) -> list[Update]:
        rules, pairs = self.rules(), list(zip(self.variables, grads, strict=True))
        tables = [var for var, grad in pairs if gradients.is_sparse(grad)]
        has_l2 = options.l2_penalty is not None  # Then every row has a gradient.
        skips = all(
            self.algorithm.skips_absent_rows(self.settings, self.group, x, has_l2) for x in tables
        )
        if tables and (skips or has_l2 or self.stands_for_dense):
            changed = {r: replace(r, absent_rows="skip" if skips else "update") for r in set(rules)}
            rules = [changed[rule] for rule in rules]
        return [self.update(rule, *pair, options) for rule, pair in zip(rules, pairs, strict=True)]


class Part(NamedTuple):
    """One group's share of an update. `counts` says for each variable whether it takes a step."""

    step: Step
    grads: list[Gradient]
    options: Options
    counts: list[tf.Tensor | bool]
