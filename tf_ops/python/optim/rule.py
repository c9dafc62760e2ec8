"""What an algorithm returns: one of the library's rules, with its values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from tf_ops.python.optim.options import NO_OPTIONS, Hyper, Options
from tf_ops.python.runtime import library

AbsentRows: TypeAlias = Literal["update", "no_decay", "slots_only", "skip"]


@dataclass(frozen=True, eq=False)
class Rule:
    """A rule of tf_ops/kernels/update/rules, and its values for this step.

    Attributes:
        name: The rule's name.
        hypers: Its hyperparameters by name. Python floats are passed in float64.
        absent_rows: What happens to the rows that a sparse gradient does not name.
        options: Those that are part of the algorithm, such as its weight decay.
        program: The instructions of a user's rule, whose `name` then serves only in errors.
    """

    name: str
    hypers: Mapping[str, Hyper] = field(default_factory=dict)
    absent_rows: AbsentRows = "update"
    options: Options = NO_OPTIONS
    program: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.program or self.name == "check":
            return
        declared = library.RULES[self.name]
        if not set(declared.required) <= self.hypers.keys() <= set(declared.hypers):
            raise TypeError(
                f'The rule "{self.name}" takes {declared.hypers}, of which it needs '
                f"{declared.required}, but was given {list(self.hypers)}."
            )

    @property
    def slots(self) -> Sequence[str]:
        """The rule's own names for them, in its order."""
        if self.program:
            return [line.split()[1] for line in self.program if line.startswith("slot ")]
        return library.RULES[self.name].slots

    def lazy(self) -> "Rule":
        """The same, except that rows without a gradient do not change, nor does their state."""
        return replace(self, absent_rows="skip")

    def decaying(self, decay: Hyper) -> "Rule":
        """The same after `var -= decay * var`."""
        return replace(self, options=self.options | Options(decay=decay))

    def decaying_named_rows(self, decay: Hyper) -> "Rule":
        """As `decaying`, except that rows without a gradient do not decay."""
        rule = self.decaying(decay)
        return replace(rule, absent_rows="no_decay") if rule.absent_rows == "update" else rule
