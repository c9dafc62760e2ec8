"""`compare`, for a Keras 2 model."""

import inspect
from contextlib import suppress
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

from tf_ops.python.compat import private_keras
from tf_ops.python.compat.private_tf import call_users_code
from tf_ops.python.convert import keras2
from tf_ops.python.convert.optimizers import fuse, scaled_like
from tf_ops.python.convert.tables import Tables
from tf_ops.python.optim.legacy.base import WideState
from tf_ops.python.runtime import twins
from tf_ops.python.runtime.types import Config
from tf_ops.python.tools.comparison import LAZY, OURS, STOCK, Comparison, wrapped_as
from tf_ops.python.tools.timing import Step, time_in_turns


def compare(
    model: tf_keras.Model, x: Any, y: Any, batch_size: int | None, seconds: float
) -> Comparison:
    is_sequence = isinstance(x, tf_keras.utils.Sequence)
    data = x[0] if is_sequence else private_keras.first_batch(x, y, batch_size)
    data = tf.nest.map_structure(
        lambda each: tf.constant(each) if isinstance(each, np.ndarray) else each, data
    )
    inputs = tf_keras.utils.unpack_x_y_sample_weight(data)[0]
    if not model.built and type(model).call is not tf_keras.Model.call:
        model(inputs)
    elif not model.built:  # One that computes its own loss need not have a `call`.
        tf.function(model.test_step).get_concrete_function(data)
    given, sparse = model.optimizer, set[str]()
    scales = isinstance(given, tf_keras.mixed_precision.LossScaleOptimizer)
    inner = given.inner_optimizer if scales else given
    saved = [(var, var.numpy()) for var in [*model.variables, *_metric_variables(model)]]
    contestants = _contestants(inner)
    try:
        steps = {}
        for name, optimizer in contestants.items():
            if name != LAZY or sparse or Tables(model).moves_a_penalty():
                steps[name] = _step(
                    model,
                    data,
                    scaled_like(given, optimizer) if scales else optimizer,
                    name,
                    sparse,
                )
        timings = time_in_turns(steps, seconds)
    finally:
        model.optimizer = given
        model.reset_metrics()  # Some may have been built only now.
        for var, value in saved:
            var.assign(value)
    names = [var.name for var in model.trainable_variables]
    stand_in = None if twins.is_twin(contestants[OURS]) else type(contestants[STOCK]).__name__
    return Comparison(
        {name: timing.median for name, timing in timings.items()},
        [name for name in names if name in sparse],
        [name for name in names if "embedding" in name and name not in sparse],
        tf.nest.flatten(inputs)[0].shape[0],
        False,
        stand_in,
    )


def _metric_variables(model: tf_keras.Model) -> list[tf.Variable]:
    return [var for metric in model.metrics for var in metric.variables]


def _contestants(optimizer: Any) -> Config:
    """Fresh optimizers."""
    if isinstance(optimizer, tf_keras.optimizers.legacy.Optimizer):
        ours = type(fuse(optimizer)).from_config(optimizer.get_config())
        return {STOCK: _stock_legacy(optimizer), OURS: ours}
    found = {OURS: keras2.unbuilt_twin(optimizer)}
    if not found[OURS].lazy:
        with suppress(ValueError):  # Not every optimizer or option goes with it.
            found[LAZY] = keras2.unbuilt_twin(optimizer, lazy=True)
    return {STOCK: keras2.stock_twin(optimizer)} | found


def _stock_legacy(optimizer: Any) -> Any:
    """The twin, or the nearest stock class."""
    cls, config = type(optimizer), optimizer.get_config()
    if isinstance(optimizer, WideState):
        cls = twins.stock_for(cls) or tf_keras.optimizers.legacy.Adam
        known = {*inspect.signature(cls).parameters, "clipnorm", "clipvalue", "global_clipnorm"}
        config = {name: value for name, value in config.items() if name in known}
    return cls.from_config(config)


def _step(model: tf_keras.Model, data: Any, optimizer: Any, name: str, sparse: set[str]) -> Step:
    """It has run once. Stock's has added each variable with a sparse gradient to `sparse`."""
    apply_gradients = optimizer.apply_gradients

    def watch(grads_and_vars: Any, *args: object, **kwargs: object) -> Any:
        pairs = list(grads_and_vars)
        sparse.update(var.name for grad, var in pairs if isinstance(grad, tf.IndexedSlices))
        return apply_gradients(pairs, *args, **kwargs)

    def train_step(batch: Any) -> Any:
        model.optimizer = optimizer
        with wrapped_as(model, name):
            return call_users_code(model.train_step, batch)

    if name == STOCK:
        vars(optimizer)["apply_gradients"] = watch
    run = (
        train_step
        if model.run_eagerly
        else tf.function(train_step, jit_compile=bool(model.jit_compile))
    )
    run(data)
    # Reading the results waits for a GPU.
    return lambda: [np.asarray(result) for result in tf.nest.flatten(run(data))]
