"""From a default Keras 2 optimizer to its twin, and back."""

import contextlib
import copy
import inspect
from typing import Any

import tensorflow as tf
import tf_keras

from tf_ops.python.compat import private_tf_keras
from tf_ops.python.optim import twins
from tf_ops.python.optim.engine.exclusions import Exclusions
from tf_ops.python.optim.keras2.base import FusedKeras2
from tf_ops.python.optim.keras2.twins import Nadam

BASE_OPTIONS = inspect.signature(tf_keras.optimizers.Optimizer).parameters.keys()


def fuse(optimizer: Any, **options: Any) -> Any:
    """`tf_ops.optimizers.fuse`, for these."""
    if isinstance(optimizer, FusedKeras2) and not options:
        return optimizer
    strategy = private_tf_keras.strategy(optimizer)
    with contextlib.nullcontext() if strategy is tf.distribute.get_strategy() else strategy.scope():
        twin = unbuilt_twin(optimizer, **options)
        if private_tf_keras.is_built(optimizer):
            twin._build_like(optimizer)
        pairs = list(
            zip(*(tf.nest.flatten(list(x.variables), True) for x in (twin, optimizer)), strict=True)
        )
        if isinstance(twin, Nadam) and private_tf_keras.is_built(twin):
            pairs.append(tuple(map(private_tf_keras.nadam_product, (twin, optimizer))))
        for ours, theirs in pairs:
            ours.assign(tf.cast(theirs, ours.dtype))
    return twin


def unbuilt_twin(optimizer: Any, **changes: Any) -> Any:
    """A fresh optimizer of ours with the settings of a stock one, or of one of ours."""
    is_ours = isinstance(optimizer, FusedKeras2)
    cls = type(optimizer) if is_ours else twins.twin_for(optimizer, tf_keras.optimizers.Optimizer)
    config = _config(optimizer)
    if config.pop("variable_groups", None):  # Only the groups themselves know single variables.
        config["groups"] = optimizer._private.grouping.groups
    twin = cls.from_config(config | changes)
    keys, patterns = private_tf_keras.copy_exclusions(optimizer, twin)
    own = optimizer._private.exclusions["decay"] if is_ours else Exclusions(None, patterns, keys)
    twin._private.exclusions["decay"] = copy.copy(own)
    return twin


def stock_twin(optimizer: Any) -> Any:
    """A fresh stock optimizer: the twin of this one, or the nearest."""
    cls, config = type(optimizer), _config(optimizer)
    if isinstance(optimizer, FusedKeras2):
        stock = next((base for base in cls.__mro__ if twins.ours_for(base)), None)
        cls = stock or getattr(tf_keras.optimizers, optimizer._nearest_stock)
        known = inspect.signature(cls).parameters.keys() if stock else BASE_OPTIONS
        config = {k: v for k, v in config.items() if k in known - optimizer._rule_arguments()}
    return cls.from_config(config)


def get(identifier: Any, **kwargs: Any) -> Any:
    """As `tf_keras.optimizers.get`, but a name or config gives our twin, if there is one."""
    found = tf_keras.optimizers.get(identifier, **kwargs)
    return _twin_if_any(found) if isinstance(identifier, str | dict) else found


def deserialize(config: Any, custom_objects: Any = None, **kwargs: Any) -> Any:
    """As `tf_keras.optimizers.deserialize`, but it gives our twin, if there is one."""
    name, settings = config["class_name"], config["config"]
    ours = twins.ours_for(getattr(tf_keras.optimizers, name, object))
    if ours and settings.get("is_legacy_optimizer") is False:  # Stock does not know all its own.
        return ours.from_config(settings, custom_objects)
    return _twin_if_any(tf_keras.optimizers.deserialize(config, custom_objects, **kwargs))


def _twin_if_any(optimizer: Any) -> Any:
    ours = twins.ours_for(type(optimizer))
    return ours.from_config(optimizer.get_config()) if ours else optimizer


def _config(optimizer: Any) -> dict[str, Any]:
    config, rate = optimizer.get_config(), private_tf_keras.learning_rate_source(optimizer)
    if callable(rate):  # A schedule need not survive serialization.
        config["learning_rate"] = rate
    if hasattr(optimizer, "adaptive_epsilon"):
        config["adaptive_epsilon"] = optimizer.adaptive_epsilon
    return config
