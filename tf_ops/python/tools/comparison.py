"""What `compare` returns."""

from dataclasses import dataclass

STOCK, OURS, LAZY, HEAD = "stock", "tf_ops", "tf_ops, lazy=True", "tf_ops, fuse_head"


@dataclass(frozen=True)
class Comparison:
    """Attributes:
    seconds: The median time of a training step, by contestant.
    sparse: The paths of the variables whose gradients arrive as slices.
    dense_tables: Those of the embedding tables whose gradients do not.
    batch_size: Of the step that was timed.
    has_stock_loss_scale: Whether Keras's LossScaleOptimizer was replaced by ours for the timing.
    stand_in: The stock class that was timed for an optimizer that has no twin.
    """

    seconds: dict[str, float]
    sparse: list[str]
    dense_tables: list[str]
    batch_size: int
    has_stock_loss_scale: bool
    stand_in: str | None = None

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
                "are tied weights and a regularizer."
            )
        if self.has_stock_loss_scale:
            lines.append(
                "Keras's LossScaleOptimizer adds passes over the gradients. These times need ours: "
                "compile with tf_ops.optimizers.fuse(model.optimizer)."
            )
        if self.stand_in:
            lines.append(f"Keras lacks this optimizer, so stock is {self.stand_in}, the nearest.")
        return "\n".join(lines)
