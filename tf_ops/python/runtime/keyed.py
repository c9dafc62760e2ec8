"""What an optimizer knows of a table whose rows change their ids.

A layer cannot see the optimizer, so the table's variables lead the optimizer to the table.
"""

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_ops.python.runtime.nesting import within
from tf_ops.python.runtime.types import Write

_LINK = "tf_ops_keyed_table"
_AVERAGING = ("Lookahead", "MovingAverage", "SWA", "ScheduleFreeAdamW")


class NewRows(NamedTuple):
    """One shard's rows that have new ids, in ascending order.

    Attributes:
        write_vectors: Gives those that lack it their first vector, in all copies of the shard.
    """

    shard: tf.Variable
    rows: tf.Tensor
    write_vectors: Callable[[], list[Write]]


class Keyed(abc.ABC):
    """Attributes:
    reuses_rows: Whether it evicts by itself, and so needs an optimizer that resets rows.
    why_not_reset: What kept the last of our optimizers that stepped it from doing that in full.
    """

    name: str
    shards: list[tf.Variable]
    reuses_rows: bool
    why_not_reset: str | None = None

    def attach(self) -> None:
        for shard in self.shards:
            setattr(shard, _LINK, self)

    @abc.abstractmethod
    def new_rows(self, stamp: Sequence[tf.Tensor]) -> tuple[tf.Tensor, list[NewRows]]:
        """Those of the whole table, and of each shard. `stamp` holds the optimizer's counter."""

    @abc.abstractmethod
    def end_step(
        self,
        reset: tf.Tensor,
        changed: Sequence[tf.Tensor | None],
        stamp: Sequence[tf.Tensor],
        sweeps: bool,
        lag: int,
    ) -> Write:
        """As the op IdMapEndStep, with any rows that have changed in each shard."""


def tables_of(variables: Sequence[tf.Variable]) -> list[Keyed]:
    """Those that these variables are shards of, each once."""
    return list(dict.fromkeys(filter(None, (getattr(var, _LINK, None) for var in variables))))


class NeedsReset(keras.constraints.Constraint):
    """The constraint of a table that evicts. Only an optimizer that cannot reset rows calls it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, _: object) -> tf.Tensor:
        raise refusal(self._name, "This one is stock's or a legacy one, or takes Keras's own step.")


def constraint_of(variable: Any) -> Callable[[tf.Tensor], tf.Tensor] | None:
    """For an optimizer that resets rows."""
    return None if isinstance(variable.constraint, NeedsReset) else variable.constraint


def refuse_if_it_evicts(variable: object) -> None:
    """For an optimizer that does not."""
    constraint = getattr(variable, "constraint", None)
    if isinstance(constraint, NeedsReset):
        constraint(variable)


def check_can_reset(name: str, optimizer: object, by_callback: bool = False) -> None:
    """By its class, as far as that tells before it is built."""
    every = list(within(optimizer))
    if not any(
        hasattr(each, "engine") or getattr(each, "optimizers", None) == [] for each in every
    ):
        cls = type(every[-1])
        package = "legacy" if "legacy" in cls.__module__ else cls.__module__.partition(".")[0]
        raise refusal(name, f"The {package} {cls.__name__} cannot.", by_callback)


def check_keeps_no_copy(name: str, optimizer: object) -> None:
    """For a table that does not evict. An average of a row must start at its id's first vector."""
    every = list(within(optimizer))
    copying = [
        each
        for each in every
        if getattr(each, "use_ema", False) or type(each).__name__ in _AVERAGING
    ]
    if copying and not any(hasattr(each, "engine") for each in every):
        raise ValueError(
            f"{type(copying[0]).__name__} averages the rows of {name}, and would mix a new id's "
            "vector with the zeros that its row held before. Call `tf_ops.accelerate(model)` after "
            "`compile`, or use the optimizer's twin from tf_ops.optimizers or tf_ops.keras2."
        )


def refusal(name: str, problem: str, by_callback: bool = False) -> ValueError:
    last = "do without the Evict callback" if by_callback else "pass `evict=None` and no `max_age`"
    return ValueError(
        f"{name} evicts ids, so its optimizer must reset the rows that get new ids. {problem} Call "
        "`tf_ops.accelerate(model)` after `compile`, or use the optimizer's twin from "
        f"tf_ops.optimizers or tf_ops.keras2 (a legacy one has none that can), or {last}."
    )
