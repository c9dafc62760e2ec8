"""A row of the benchmark."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tf_ops.python.tools.timing import Step

OURS = "tf_ops"
TENTH = "ours, a tenth"  # The peer in a row on scaling.
WITHOUT = "ours, without"  # The same step without the part that the row is about.


@dataclass(frozen=True)
class Row:
    """Attributes:
    name: What is timed, and on which workload.
    contestants: Makes the steps to time, by name. One is OURS.
    targets: How many times as fast as each peer ours must be.
    first_targets: The same for the first step, which includes tracing.
    brief: One of many like rows, which get a tenth of the time each.
    memory_share: How much of each peer's extra peak memory ours may take.
    memory_limit: How many bytes of extra peak memory ours may take.
    memory_apart: Whether that is measured in a new process, as a share always is.
    traffic: The bytes that our step must move to and from memory, in all its passes.
    bandwidth_share: How much of the memory's bandwidth that must come to.
    """

    name: str
    contestants: Callable[[], dict[str, Step]]
    targets: dict[str, float]
    brief: bool = False
    memory_share: float | None = None
    memory_limit: float | None = None
    memory_apart: bool = False
    traffic: float | None = None
    bandwidth_share: float | None = None
    first_targets: dict[str, float] = field(default_factory=dict)
