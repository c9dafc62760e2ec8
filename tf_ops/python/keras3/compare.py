"""Will it help my model?"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python import private_keras
from tf_ops.python.keras3 import losses
from tf_ops.python.keras3.fuse import fuse, stock_twin
from tf_ops.python.timing import Step, time_in_turns

_STOCK, _OURS, _LAZY = "stock", "tf_ops", "tf_ops, lazy=True"


@dataclass(frozen=True)
class Comparison:
    """Attributes:
    seconds: The median time of a training step, by contestant.
    sparse: The paths of the variables whose gradients arrive as slices.
    dense_tables: Those of the embedding tables whose gradients do not.
    """

    seconds: dict[str, float]
    sparse: list[str]
    dense_tables: list[str]

    @property
    def speedup(self) -> float:
        return self.seconds[_STOCK] / self.seconds[_OURS]

    def __repr__(self) -> str:
        lines = [
            f"{name:<18}{time * 1e3:>10.2f} ms a step{self.seconds[_STOCK] / time:>8.2f}x"
            for name, time in self.seconds.items()
        ]
        lines.append(f"Sparse gradients: {', '.join(self.sparse) or 'none'}")
        if self.dense_tables:
            lines.append(
                f"Tables with a dense gradient: {', '.join(self.dense_tables)}. The usual causes "
                "are tied weights, a regularizer and a mixed-precision policy."
            )
        return "\n".join(lines)


def compare(
    model: keras.Model, x: Any, y: Any = None, *, batch_size: int | None = None, seconds: float = 3
) -> Comparison:
    """Times a compiled model's training step with stock Keras and with tf_ops.

    Our optimizer is timed and, if the model's one loss is a cross-entropy, our loss. The model's
    weights, metrics and optimizer are left as they were. Both optimizers start afresh.

    Args:
        model: Compiled, with an optimizer that has a twin, or with that twin.
        x: One batch of inputs, or a dataset whose first batch is taken.
        y: The batch's targets.
        batch_size: If given, only this many of the examples are used.
        seconds: About how long to keep timing.
    """
    if not isinstance(model, keras.Model) or getattr(model, "optimizer", None) is None:
        raise ValueError("`model` must be a Keras 3 model that was compiled with an optimizer.")
    if model.distribute_strategy.num_replicas_in_sync > 1:
        raise ValueError("Compare a model that was made outside a distribution strategy.")
    data = next(iter(x)) if isinstance(x, tf.data.Dataset) else (x,) if y is None else (x, y)
    data = tf.nest.map_structure(lambda array: _to_tensor(array[:batch_size]), data)
    if not model.built:
        model(keras.utils.unpack_x_y_sample_weight(data)[0])
    stock = stock_twin(model.optimizer)
    sparse: list[str] = []

    def apply(grads: Any, variables: Any = None) -> None:
        pairs = zip(grads, variables or model.trainable_variables, strict=True)
        sparse[:] = [var.path for grad, var in pairs if isinstance(grad, tf.IndexedSlices)]
        type(stock).apply(stock, grads, variables)

    ours, stock.apply = fuse(stock), apply
    with _restoring(model):
        steps = {
            _STOCK: _step(model, data, stock, _loss_twin(model.loss, keras.losses)),
            _OURS: _step(model, data, ours, _loss_twin(model.loss, losses)),
        }
        if sparse and (lazy := _lazy_twin(ours)):
            steps[_LAZY] = _step(model, data, lazy, _loss_twin(model.loss, losses))
        timings = time_in_turns(steps, seconds)
    tables = [var.path for var in model.trainable_variables if var.name == "embeddings"]
    return Comparison(
        {name: timing.median for name, timing in timings.items()},
        sparse,
        [path for path in tables if path not in sparse],
    )


def _to_tensor(array: Any) -> tf.Tensor:
    tensor = tf.convert_to_tensor(array)
    return tf.cast(tensor, keras.config.floatx()) if tensor.dtype == tf.float64 else tensor


def _lazy_twin(optimizer: Any) -> Any:
    """None where there is no such thing."""
    if hasattr(optimizer, "inner_optimizer") or not hasattr(optimizer, "lazy"):
        return None
    try:
        return type(optimizer).from_config(optimizer.get_config() | {"lazy": True})
    except ValueError:
        return None


def _loss_twin(loss: Any, module: Any) -> Any:
    """A cross-entropy in the module's version, and None for any other loss."""
    for name in ("CategoricalCrossentropy", "SparseCategoricalCrossentropy"):
        if type(loss) in (getattr(keras.losses, name), getattr(losses, name)):
            return getattr(module, name).from_config(loss.get_config())
        if isinstance(loss, str) and loss.replace("_", "").lower() == name.lower():
            return getattr(module, name)()
    return None


def _step(model: keras.Model, data: Any, optimizer: Any, loss: Any) -> Step:
    optimizer.build(model.trainable_variables)
    function = tf.function(
        lambda batch: model.train_step(batch), jit_compile=bool(model.jit_compile)
    )
    with private_keras.compiled_with(model, optimizer, loss):
        traced = function.get_concrete_function(data)
    # Reading the results waits for a GPU.
    return lambda: [result.numpy() for result in tf.nest.flatten(traced(data))]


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
