"""Will it help my model?"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.convert.keras3 import stock_twin, unbuilt_twin
from tf_ops.python.convert.losses import both_twins
from tf_ops.python.convert.optimizers import is_keras_2
from tf_ops.python.convert.tables import Tables
from tf_ops.python.nn.head.layers import CannotFuse
from tf_ops.python.optim.keras3.base import FusedKeras3
from tf_ops.python.optim.keras3.wrappers import Wrapper
from tf_ops.python.runtime import copy_on_read
from tf_ops.python.runtime.twins import is_twin
from tf_ops.python.tools.comparison import HEAD, LAZY, OURS, STOCK, Comparison, wrapped_as
from tf_ops.python.tools.timing import Step, time_in_turns


def compare(
    model: Any, x: Any, y: Any = None, *, batch_size: int | None = None, seconds: float = 3
) -> Comparison:
    """Times a compiled model's training step with stock Keras and with tf_ops.

    "tf_ops" is the model after `accelerate`. Where they apply, `lazy=True` and `fuse_head` are
    timed too. The model, with its weights, metrics and optimizer, is left as it was. All optimizers
    start afresh.

    Args:
        model: Of Keras 3 or Keras 2, compiled with one of our optimizers or with a stock one that
            has a twin.
        x: Inputs as for `fit`. Only the first batch is used.
        y: Targets as for `fit`.
        batch_size: As for `fit`, so 32 by default. Give the one that you train with.
        seconds: About how long to keep timing.
    """
    is_model = isinstance(model, keras.Model) or is_keras_2(model)
    if not is_model or getattr(model, "optimizer", None) is None:
        raise ValueError("`model` must be a Keras model that was compiled with an optimizer.")
    if model.distribute_strategy.num_replicas_in_sync > 1:
        raise ValueError("Compare a model that was made outside a distribution strategy.")
    if is_keras_2(model):
        from tf_ops.python.tools import compare_keras2

        return compare_keras2.compare(model, x, y, batch_size, seconds)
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

    stock.apply, (stock_loss, our_loss) = apply, both_twins(model.loss) or (None, None)
    copied = [var for var in model.trainable_variables if copy_on_read.is_on(var.value)]
    with _restoring(model):
        steps = {
            STOCK: _step(model, data, stock, stock_loss, STOCK),
            OURS: _step(model, data, unbuilt_twin(model.optimizer), our_loss),
        }
        if model.run_eagerly:  # Nothing was traced, so only a step shows the gradients.
            steps[STOCK]()
        if (sparse or Tables(model).moves_a_penalty()) and not getattr(
            model.optimizer, "lazy", False
        ):
            with suppress(ValueError):  # Not every optimizer or option goes with it.
                steps[LAZY] = _step(model, data, unbuilt_twin(model.optimizer, lazy=True), our_loss)
        with suppress(CannotFuse):
            step = _step(model, data, unbuilt_twin(model.optimizer), our_loss, HEAD)
            if model.run_eagerly:  # Only a step shows whether a subclass's head can be fused.
                step()
            steps[HEAD] = step
        # Stock's sparse updates switch the mode on, which would slow the others, and then the user.
        others = [var for var in model.trainable_variables if not any(var is x for x in copied)]
        switched = [var.value for var in others if var.path in sparse]
        steps[STOCK] = functools.partial(_then_switch_off, steps[STOCK], switched)
        timings = time_in_turns(steps, seconds)
    tables = [var.path for var in model.trainable_variables if "embedding" in var.name]
    return Comparison(
        {name: timing.median for name, timing in timings.items()},
        sparse,
        [path for path in tables if path not in sparse],
        tf.nest.flatten(inputs)[0].shape[0],
        type(model.optimizer) is keras.optimizers.LossScaleOptimizer,
        _stand_in(model.optimizer, stock),
        [var.path for var in copied if var.path in sparse],
    )


def _then_switch_off(step: Step, variables: list[tf.Variable]) -> None:
    step()
    for var in variables:
        copy_on_read.switch_off(var)


def _stand_in(optimizer: Any, stock: Any) -> str | None:
    optimizer, stock = (
        x.inner_optimizer if isinstance(x, keras.optimizers.LossScaleOptimizer) else x
        for x in (optimizer, stock)
    )
    lacks_twin = isinstance(optimizer, FusedKeras3 | Wrapper) and not is_twin(optimizer)
    return type(stock).__name__ if lacks_twin else None


def _step(model: keras.Model, data: Any, optimizer: Any, loss: Any, name: str = OURS) -> Step:
    optimizer.build(model.trainable_variables)

    def train_step(batch: Any) -> Any:
        with private_keras.compiled_with(model, optimizer, loss), wrapped_as(model, name):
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
