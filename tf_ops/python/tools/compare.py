"""Will it help my model?"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.nn import fuse_head, losses
from tf_ops.python.nn.head_layers import CannotFuse
from tf_ops.python.optim.keras3.base import FusedKeras3
from tf_ops.python.optim.keras3.fuse import stock_twin, unbuilt_twin
from tf_ops.python.optim.twins import is_twin
from tf_ops.python.tools.timing import Step, time_in_turns

_STOCK, _OURS, _LAZY, _HEAD = "stock", "tf_ops", "tf_ops, lazy=True", "tf_ops, fuse_head"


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
        return self.seconds[_STOCK] / self.seconds[_OURS]

    def __repr__(self) -> str:
        lines = [
            f"{name:<18}{time * 1e3:>10.2f} ms a step{self.seconds[_STOCK] / time:>8.2f}x"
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


def compare(
    model: keras.Model, x: Any, y: Any = None, *, batch_size: int | None = None, seconds: float = 3
) -> Comparison:
    """Times a compiled model's training step with stock Keras and with tf_ops.

    Our optimizer is timed and, if the model's one loss is a cross-entropy, our loss. So are
    `lazy=True` and `fuse_head`, where they apply. The model's weights, metrics and optimizer are
    left as they were. All optimizers start afresh.

    Args:
        model: Compiled, with one of our optimizers, or a stock one that has a twin.
        x: Inputs as for `fit`. Only the first batch is used.
        y: Targets as for `fit`.
        batch_size: As for `fit`, so 32 by default. Give the one that you train with.
        seconds: About how long to keep timing.
    """
    if not isinstance(model, keras.Model) or getattr(model, "optimizer", None) is None:
        raise ValueError("`model` must be a Keras 3 model that was compiled with an optimizer.")
    if model.distribute_strategy.num_replicas_in_sync > 1:
        raise ValueError("Compare a model that was made outside a distribution strategy.")
    for name, value in vars(model).items():
        if isinstance(value, keras.optimizers.Optimizer) and name != "optimizer":
            raise ValueError(
                f"Only `model.optimizer` can be compared, but `model.{name}` is one too."
            )
    data = private_keras.first_batch(x, y, batch_size)
    inputs = keras.utils.unpack_x_y_sample_weight(data)[0]
    if not model.built:
        model(inputs)
    stock = stock_twin(model.optimizer)
    sparse: list[str] = []

    def apply(grads: Any, variables: Any = None) -> None:
        pairs = zip(grads, variables or model.trainable_variables, strict=True)
        sparse[:] = [var.path for grad, var in pairs if isinstance(grad, tf.IndexedSlices)]
        type(stock).apply(stock, grads, variables)

    stock.apply, our_loss = apply, _loss_twin(model.loss, losses)
    with _restoring(model):
        steps = {
            _STOCK: _step(model, data, stock, _loss_twin(model.loss, keras.losses)),
            _OURS: _step(model, data, unbuilt_twin(model.optimizer), our_loss),
        }
        if model.run_eagerly:  # Nothing was traced, so only a step shows the gradients.
            steps[_STOCK]()
        if sparse and not getattr(model.optimizer, "lazy", False):
            with suppress(ValueError):  # Not every optimizer or option goes with it.
                steps[_LAZY] = _step(
                    model, data, unbuilt_twin(model.optimizer, lazy=True), our_loss
                )
        with suppress(CannotFuse):
            step = _step(model, data, unbuilt_twin(model.optimizer), our_loss, fused=True)
            if model.run_eagerly:  # Only a step shows whether a subclass's head can be fused.
                step()
            steps[_HEAD] = step
        timings = time_in_turns(steps, seconds)
    tables = [var.path for var in model.trainable_variables if "embedding" in var.name]
    return Comparison(
        {name: timing.median for name, timing in timings.items()},
        sparse,
        [path for path in tables if path not in sparse],
        tf.nest.flatten(inputs)[0].shape[0],
        type(model.optimizer) is keras.optimizers.LossScaleOptimizer,
        _stand_in(model.optimizer, stock),
    )


def _stand_in(optimizer: Any, stock: Any) -> str | None:
    optimizer, stock = (getattr(each, "inner_optimizer", each) for each in (optimizer, stock))
    lacks_twin = isinstance(optimizer, FusedKeras3) and not is_twin(optimizer)
    return type(stock).__name__ if lacks_twin else None


def _loss_twin(loss: Any, module: Any) -> Any:
    """A cross-entropy in the module's version, and None for any other loss."""
    for name in ("CategoricalCrossentropy", "SparseCategoricalCrossentropy"):
        if type(loss) in (getattr(keras.losses, name), getattr(losses, name)):
            return getattr(module, name).from_config(loss.get_config())
        if isinstance(loss, str) and loss.replace("_", "").lower() == name.lower():
            return getattr(module, name)()
    return None


def _step(model: keras.Model, data: Any, optimizer: Any, loss: Any, fused: bool = False) -> Step:
    optimizer.build(model.trainable_variables)

    def train_step(batch: Any) -> Any:
        with (
            private_keras.compiled_with(model, optimizer, loss),
            fuse_head.for_a_while(model, fused),
        ):
            return model.train_step(batch)

    run = train_step
    if not model.run_eagerly:
        function = tf.function(
            run, jit_compile=bool(model.jit_compile), autograph=False
        )  # As `fit`.
        run = function.get_concrete_function(data)
    # Reading the results waits for a GPU.
    return lambda: [np.asarray(result) for result in tf.nest.flatten(run(data))]


@contextmanager
def _restoring(model: keras.Model) -> Iterator[None]:
    saved = {id(var): var.numpy() for var in [*model.variables, *model.metrics_variables]}
    try:
        yield
    finally:
        model.reset_metrics()  # Some may have been built only now.
        for var in [*model.variables, *model.metrics_variables]:
            if id(var) in saved:
                var.assign(saved[id(var)])
