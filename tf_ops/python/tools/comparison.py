"""The contestants of `compare`, and what it returns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import keras

from tf_ops.python.convert import steps
from tf_ops.python.convert.head import fuse_head
from tf_ops.python.convert.model import wrap_steps
from tf_ops.python.convert.report import Report

STOCK, OURS, LAZY, HEAD = "stock", "tf_ops", "tf_ops, lazy=True", "tf_ops, fuse_head"


@contextmanager
def wrapped_as(model: keras.Model, contestant: str) -> Iterator[None]:
    """Meanwhile the model's steps are stock's, or those of `accelerate`."""
    restore = steps.snapshot(model)
    try:
        for name in steps.wrappings_of(model):
            steps.wrap(model, name, None)
        if contestant != STOCK:
            wrap_steps(model, Report())
        if contestant == HEAD:
            fuse_head(model)
        yield
    finally:
        restore()


@dataclass(frozen=True)
class Comparison:
    """Attributes:
    seconds: The median time of a training step, by contestant.
    sparse: The paths of the variables whose gradients arrive as slices in stock.
    dense_tables: Those of the embedding tables whose gradients do not.
    batch_size: Of the step that was timed.
    has_stock_loss_scale: Whether Keras's LossScaleOptimizer was replaced by ours for the timing.
    stand_in: The stock class that was timed for an optimizer that has no twin.
    copied_tables: The paths of the tables that were in copy-on-read mode.
    """

    seconds: dict[str, float]
    sparse: list[str]
    dense_tables: list[str]
    batch_size: int
    has_stock_loss_scale: bool
    stand_in: str | None = None
    copied_tables: Sequence[str] = ()

    @property
    def speedup(self) -> float:
        return self.seconds[STOCK] / self.seconds[OURS]

    def __repr__(self) -> str:
        lines = [
            f"{name:<18}{time * 1e3:>10.2f} ms a step{self.seconds[STOCK] / time:>8.2f}x"
            for name, time in self.seconds.items()
        ]
        lines.append(
            f"Batch of {self.batch_size}. Sparse gradients: {', '.join(self.sparse) or 'none'}"
        )
        if self.dense_tables:
            lines.append(
                f"Tables with a dense gradient: {', '.join(self.dense_tables)}. The usual causes "
                "are tied weights and a regularizer. tf_ops.accelerate cures an L2 regularizer."
            )
        if self.copied_tables:
            lines.append(
                f"Tables in copy-on-read mode: {', '.join(self.copied_tables)}. Keras's Embedding "
                "copies such a table in each step. A `tf.gather` or a stock sparse op on the "
                "variable itself causes that."
            )
        if self.has_stock_loss_scale:
            lines.append(
                "Keras's LossScaleOptimizer adds passes over the gradients. These times need ours: "
                "call tf_ops.accelerate(model)."
            )
        if self.stand_in:
            lines.append(f"Keras lacks this optimizer, so stock is {self.stand_in}, the nearest.")
        return "\n".join(lines)
