"""One call of an optimizer: all that the engine's parts need to know of it."""

from dataclasses import dataclass

import tensorflow as tf

from tf_ops.python.optim import noise
from tf_ops.python.optim.algorithms.schedules import decoupled_decay
from tf_ops.python.optim.engine import penalty
from tf_ops.python.optim.engine.algorithm import Algorithm, Step
from tf_ops.python.optim.engine.roster import Roster
from tf_ops.python.optim.engine.settings import Settings
from tf_ops.python.optim.engine.slots import SlotTable, Start
from tf_ops.python.optim.options import NO_OPTIONS, Hyper, Options, Rounded
from tf_ops.python.optim.starts import start_at_weights
from tf_ops.python.runtime.types import Gradient, Scalar, Variables


@dataclass(frozen=True)
class Call:
    algorithm: Algorithm
    settings: Settings
    roster: Roster
    slots: SlotTable

    def is_lazy(self, var: tf.Variable) -> bool:
        return bool(self.roster.group(var).is_lazy(self.settings.lazy))

    def skips_absent_rows(self, var: tf.Variable, has_l2: bool = False) -> bool:
        return self.algorithm.skips_absent_rows(self.settings, self.roster.group(var), var, has_l2)

    def separated(self, grads: list[Gradient], variables: Variables) -> list[Gradient]:
        """With each table's L2 penalty taken out of its gradient, where the update can add it."""
        algorithm, clip = self.algorithm, self.settings.clip
        clips_values = clip is not None and clip.kind == "clipvalue"

        def can_add(var: tf.Variable) -> bool:
            """The op has one penalty, which comes either before its clip or after."""
            has_unclipped = algorithm.couples_variables or self.roster.group(var).l2
            return not (algorithm.apply or (clips_values and has_unclipped))

        if tf.executing_eagerly():
            return grads
        return [
            penalty.separated(g, var, can_add(var)) for g, var in zip(grads, variables, strict=True)
        ]

    def scheduled(self, lr: Scalar) -> Scalar:
        schedule = self.algorithm.schedule
        return lr if schedule is None else schedule(lr, self.settings.steps + 1)

    def decay(self, lr: Scalar, variables: Variables) -> Hyper | None:
        """The share that each variable loses before the rule."""
        settings = self.settings
        if self.algorithm.decay:
            return self.algorithm.decay(settings, lr, variables)
        if self.algorithm.decays_in_rule or settings.weight_decay is None:
            return None
        decayed = list(map(settings.decays, variables))
        return decoupled_decay(tf.cast(lr, tf.float64), settings.weight_decay, decayed)

    def rounding(self, variables: Variables) -> Options:
        """The options that make 16-bit weights and slots round stochastically."""
        settings = self.settings
        parts: list[Rounded] = []
        if settings.stochastic_rounding is not False and noise.narrow(variables):
            parts.append("var")
        if settings.compact_state:
            parts.append("slots")
        if not parts:
            return NO_OPTIONS
        positions = list(map(self.roster.position, variables))
        return noise.options(parts, settings.rounding_seed, positions, settings.steps)

    def start_slots(self) -> None:
        """In the first step, gives the weights to the rule's slots that start at them."""
        names = [x.name for x in self.algorithm.slots.values() if isinstance(x.first, Start)]
        pairs = [
            (self.slots.get(var, name), var)
            for name in names
            for var in self.roster.variables()
            if self.slots.has(var, name)
        ]
        if pairs:
            start_at_weights(tf.equal(self.settings.steps, 0), pairs)

    def group_step(
        self, lr: Scalar, variables: Variables, options: Options, decays: bool = True
    ) -> tuple[Step, Options]:
        """For variables of one group, with that group's settings added."""
        group = self.roster.group(variables[0])
        if group.rate_multiplier != 1:
            lr = lr * group.rate_multiplier
        if decays and group.decay_multiplier != 0:
            scaled = lr if group.decay_multiplier == 1 else lr * group.decay_multiplier
            options |= Options(decay=self.decay(scaled, variables))
        if group.l2:
            options |= Options(l2_penalty=group.l2)
        return Step(self.algorithm, self.settings, self.slots, lr, variables, group), options
