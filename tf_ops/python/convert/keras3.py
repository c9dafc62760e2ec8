"""From a Keras 3 optimizer to its twin, and back."""

import contextlib
from collections.abc import Callable
from typing import TypeAlias

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.convert import configs
from tf_ops.python.optim.engine.exclusions import Exclusions
from tf_ops.python.optim.engine.variables import AnyVariable, unwrap
from tf_ops.python.optim.keras3.base import BASE_OPTIONS, FusedKeras3
from tf_ops.python.optim.keras3.loss_scale import LossScaleOptimizer
from tf_ops.python.optim.keras3.nesting import is_multi
from tf_ops.python.optim.keras3.wrappers import Wrapper
from tf_ops.python.runtime.nesting import within
from tf_ops.python.runtime.types import Config

Identifier: TypeAlias = keras.Optimizer | str | Config


def fuse(optimizer: Identifier, **options: object) -> keras.Optimizer:
    """`tf_ops.optimizers.fuse`, for Keras 3."""
    given = keras.optimizers.get(optimizer)
    if given is None:
        raise TypeError("Expected an optimizer, its name or its config, but received None.")
    if _is_ours(given) and not options:
        return given
    with configs.scope_of(private_keras.strategy(given)):
        twin = unbuilt_twin(given, **options)
        if given.built:
            twin.build(private_keras.built_variables(given))
        # An optimizer that is not built still has a counter and a learning rate.
        for ours, theirs in zip(within(twin), within(given), strict=True):
            pairs = [*zip(_state(ours), _state(theirs), strict=True)]
            if isinstance(theirs, FusedKeras3):
                pairs += zip(ours.engine.unlisted, theirs.engine.unlisted, strict=True)
            for target, source in pairs:
                target.assign(tf.cast(unwrap(source), target.dtype))
    return twin


def get(identifier: Identifier) -> keras.Optimizer:
    """As `keras.optimizers.get`, but a name, class or config gives our twin, if there is one."""
    if isinstance(identifier, keras.optimizers.Optimizer):
        return identifier
    return _twin_if_any(keras.optimizers.get(identifier))


def deserialize(config: Config, custom_objects: Config | None = None) -> keras.Optimizer:
    """As `keras.optimizers.deserialize`, but it gives our twin, if there is one."""
    return _twin_if_any(keras.optimizers.deserialize(config, custom_objects))


def unbuilt_twin(optimizer: keras.Optimizer, **changes: object) -> keras.Optimizer:
    """A fresh optimizer of ours with the settings of a stock one, or of one of ours."""
    cls = type(optimizer)
    if cls in (keras.optimizers.LossScaleOptimizer, LossScaleOptimizer):
        inner = unbuilt_twin(optimizer.inner_optimizer, **changes)
        return LossScaleOptimizer(
            inner, optimizer.initial_scale, optimizer.dynamic_growth_steps, name=optimizer.name
        )
    if isinstance(optimizer, Wrapper):
        return optimizer.around(unbuilt_twin(optimizer.inner_optimizer, **changes))
    if cls is getattr(keras.optimizers, "MultiOptimizer", None):
        return _map_members(optimizer, lambda each: unbuilt_twin(each, **changes))
    twin = configs.ours_like(optimizer, keras.Optimizer, _config(optimizer), changes)
    if not isinstance(optimizer, FusedKeras3):
        keys, patterns = private_keras.decay_exclusions(optimizer)
        twin.engine.roster.exclusions["decay"] = Exclusions(None, patterns, keys)
    return twin


def stock_twin(optimizer: keras.Optimizer) -> keras.Optimizer:
    """A fresh stock optimizer with the settings of a stock one, or of one of ours."""
    if isinstance(optimizer, Wrapper):
        return stock_twin(optimizer.inner_optimizer)
    if hasattr(optimizer, "inner_optimizer"):
        inner, scale = stock_twin(optimizer.inner_optimizer), optimizer.initial_scale
        return keras.optimizers.LossScaleOptimizer(inner, scale, optimizer.dynamic_growth_steps)
    if is_multi(optimizer):
        return _map_members(optimizer, stock_twin)
    cls, config = configs.nearest_stock(
        optimizer, _config(optimizer), keras.optimizers, BASE_OPTIONS
    )
    if isinstance(optimizer, FusedKeras3) and "weight_decay" in config:
        # Stock cannot take a schedule of decay, and would spend a pass on a decay of zero.
        decay = optimizer.engine.settings().weight_decay
        if decay is not None or not isinstance(optimizer, cls):
            config["weight_decay"] = None if decay is None else float(decay)
    return cls.from_config(config | {"loss_scale_factor": None})  # It cannot scale slices.


def _twin_if_any(optimizer: keras.Optimizer) -> keras.Optimizer:
    if isinstance(optimizer, keras.optimizers.Optimizer):
        with contextlib.suppress(TypeError):
            return fuse(optimizer)
    return optimizer


def _is_ours(optimizer: keras.Optimizer) -> bool:
    if isinstance(optimizer, LossScaleOptimizer | Wrapper):
        return _is_ours(optimizer.inner_optimizer)
    if is_multi(optimizer):
        return bool(optimizer.optimizers) and all(map(_is_ours, optimizer.optimizers))
    return isinstance(optimizer, FusedKeras3)


def _config(optimizer: keras.Optimizer) -> Config:
    return configs.with_rate(optimizer, private_keras.learning_rate_source(optimizer))


def _state(optimizer: keras.Optimizer) -> list[keras.Variable]:
    """Its variables, and Nadam's product, which Keras omits from them inside another optimizer."""
    is_nadam = isinstance(optimizer, keras.optimizers.Nadam) and optimizer.built
    found = [*optimizer.variables, *([private_keras.nadam_product(optimizer)] if is_nadam else [])]
    return list({id(variable): variable for variable in found}.values())


def _map_members(
    multi_optimizer: keras.Optimizer, convert: Callable[[keras.Optimizer], keras.Optimizer]
) -> keras.Optimizer:
    """A MultiOptimizer that routes each variable as this one does, but to converted optimizers."""
    routes, converted = private_keras.optimizer_map(multi_optimizer), {}

    def member(optimizer: keras.Optimizer) -> keras.Optimizer:
        if id(optimizer) not in converted:
            converted[id(optimizer)] = convert(optimizer)
        return converted[id(optimizer)]

    def route(variable: AnyVariable) -> keras.Optimizer:
        return member(routes(variable))

    new_routes: Callable[[AnyVariable], keras.Optimizer] = route
    if isinstance(routes, keras.optimizers.OptimizerMap):
        by_pattern = {pattern: member(each) for pattern, each in routes.items()}
        new_routes = keras.optimizers.OptimizerMap(member(routes.default_optimizer), by_pattern)
    return type(multi_optimizer)(
        new_routes, multi_optimizer.loss_scale_factor, name=multi_optimizer.name
    )
