"""From a stock optimizer to its twin."""

import contextlib
import copy
import inspect
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.compat.private_tf import SavedAside
from tf_ops.python.optim import twins
from tf_ops.python.optim.engine.exclusions import Exclusions
from tf_ops.python.optim.engine.variables import AnyVariable
from tf_ops.python.optim.keras3.base import FusedKeras3
from tf_ops.python.optim.keras3.loss_scale import LossScaleOptimizer, is_multi
from tf_ops.python.optim.keras3.state import BASE_OPTIONS
from tf_ops.python.optim.keras3.wrappers import Wrapper, within


def fuse(optimizer: Any, **options: Any) -> Any:
    """`tf_ops.optimizers.fuse`, for Keras 3."""
    optimizer = keras.optimizers.get(optimizer)
    if optimizer is None:
        raise TypeError("Expected an optimizer, its name or its config, but received None.")
    if _is_ours(optimizer) and not options:
        return optimizer
    strategy = private_keras.strategy(optimizer)
    with contextlib.nullcontext() if strategy is tf.distribute.get_strategy() else strategy.scope():
        twin = unbuilt_twin(optimizer, **options)
        if optimizer.built:
            twin.build(private_keras.built_variables(optimizer))
        # An optimizer that is not built still has a counter and a learning rate.
        for ours, theirs in zip(_state(twin), _state(optimizer), strict=True):
            ours.assign(tf.cast(theirs.value, ours.dtype))
        for ours, theirs in zip(within(twin), within(optimizer), strict=True):
            if isinstance(theirs, SavedAside):
                ours._aside().assign(theirs._aside())
    return twin


def get(identifier: Any) -> Any:
    """As `keras.optimizers.get`, but a name, class or config gives our twin, if there is one."""
    if isinstance(identifier, keras.optimizers.Optimizer):
        return identifier
    return _twin_if_any(keras.optimizers.get(identifier))


def deserialize(config: Any, custom_objects: Any = None) -> Any:
    """As `keras.optimizers.deserialize`, but it gives our twin, if there is one."""
    return _twin_if_any(keras.optimizers.deserialize(config, custom_objects))


def _twin_if_any(optimizer: Any) -> Any:
    if isinstance(optimizer, keras.optimizers.Optimizer):
        with contextlib.suppress(TypeError):
            return fuse(optimizer)
    return optimizer


def _is_ours(optimizer: Any) -> bool:
    if isinstance(optimizer, LossScaleOptimizer | Wrapper):
        return _is_ours(optimizer.inner_optimizer)
    if is_multi(optimizer):
        return bool(optimizer.optimizers) and all(map(_is_ours, optimizer.optimizers))
    return isinstance(optimizer, FusedKeras3)


def stock_twin(optimizer: Any) -> Any:
    """A fresh stock optimizer with the settings of a stock one, or of one of ours.

    For one of ours that has no twin, it is of the nearest stock class, with the base options.
    """
    if isinstance(optimizer, Wrapper):
        return stock_twin(optimizer.inner_optimizer)
    if hasattr(optimizer, "inner_optimizer"):
        inner, scale = stock_twin(optimizer.inner_optimizer), optimizer.initial_scale
        return keras.optimizers.LossScaleOptimizer(inner, scale, optimizer.dynamic_growth_steps)
    if is_multi(optimizer):
        return _map_members(optimizer, stock_twin)
    cls, config = type(optimizer), _config(optimizer)
    if isinstance(optimizer, FusedKeras3):
        stock = next((base for base in cls.__mro__ if twins.ours_for(base)), None)
        cls = stock or getattr(keras.optimizers, optimizer._nearest_stock)
        known = inspect.signature(cls).parameters.keys() if stock else BASE_OPTIONS
        config = {k: v for k, v in config.items() if k in known - optimizer._rule_arguments()}
        # Stock cannot take a schedule of decay, and would spend a pass on a decay of zero.
        if "weight_decay" in config and not (stock and optimizer.weight_decay == 0):
            has_decay = optimizer._has_decay()
            config["weight_decay"] = float(optimizer._weight_decay_now()) if has_decay else None
    return cls.from_config(config | {"loss_scale_factor": None})  # It cannot scale slices.


def _config(optimizer: Any) -> dict[str, Any]:
    rate = private_keras.learning_rate_source(optimizer)
    # A function would not survive serialization.
    return optimizer.get_config() | ({"learning_rate": rate} if callable(rate) else {})


def _state(optimizer: Any) -> list[Any]:
    """Its variables, and Nadam's product, which Keras omits from them inside another optimizer."""
    found = []
    for each in within(optimizer):
        is_nadam = isinstance(each, keras.optimizers.Nadam) and each.built
        found += [*each.variables, *([private_keras.nadam_product(each)] if is_nadam else [])]
    return list({id(variable): variable for variable in found}.values())


def unbuilt_twin(optimizer: Any, **changes: Any) -> Any:
    """A fresh optimizer of ours with the settings of a stock one, or of one of ours."""
    cls = type(optimizer)
    if cls in (keras.optimizers.LossScaleOptimizer, LossScaleOptimizer):
        inner = unbuilt_twin(optimizer.inner_optimizer, **changes)
        return LossScaleOptimizer(
            inner, optimizer.initial_scale, optimizer.dynamic_growth_steps, name=optimizer.name
        )
    if isinstance(optimizer, Wrapper):
        return optimizer._around(unbuilt_twin(optimizer.inner_optimizer, **changes))
    if cls is getattr(keras.optimizers, "MultiOptimizer", None):
        return _map_members(optimizer, lambda each: unbuilt_twin(each, **changes))
    ours = (
        None if isinstance(optimizer, FusedKeras3) else twins.twin_for(optimizer, keras.Optimizer)
    )
    config = _config(optimizer)
    if config.pop("variable_groups", None):  # Only the groups themselves know single variables.
        config["groups"] = optimizer._private.grouping.groups
    cls = ours or cls
    if changes.get("lazy") and cls._why_not_lazy:  # `from_config` may be lenient, for old files.
        raise cls._lazy_refusal()
    twin = cls.from_config(config | changes)
    if ours:
        keys, patterns = private_keras.decay_exclusions(optimizer)
        twin._private.exclusions["decay"] = Exclusions(None, patterns, keys)
    else:  # A config has only the paths of single variables.
        twin._private.exclusions = {
            k: copy.copy(v) for k, v in optimizer._private.exclusions.items()
        }
    return twin


def _map_members(multi_optimizer: Any, convert: Callable[[Any], Any]) -> Any:
    """A MultiOptimizer that routes each variable as this one does, but to converted optimizers."""
    routes, converted = private_keras.optimizer_map(multi_optimizer), {}

    def member(optimizer: Any) -> Any:
        if id(optimizer) not in converted:
            converted[id(optimizer)] = convert(optimizer)
        return converted[id(optimizer)]

    def route(variable: AnyVariable) -> Any:
        return member(routes(variable))

    new_routes: Any = route
    if isinstance(routes, keras.optimizers.OptimizerMap):
        by_pattern = {pattern: member(each) for pattern, each in routes.items()}
        new_routes = keras.optimizers.OptimizerMap(member(routes.default_optimizer), by_pattern)
    return type(multi_optimizer)(
        new_routes, multi_optimizer.loss_scale_factor, name=multi_optimizer.name
    )
