"""From a stock optimizer to its twin."""

import contextlib
import inspect
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python import private_keras
from tf_ops.python.keras3 import layerwise, muon, schedule_free, twins
from tf_ops.python.keras3.base import FusedOptimizer
from tf_ops.python.keras3.exclusions import Exclusions
from tf_ops.python.keras3.loss_scale import LossScaleOptimizer
from tf_ops.python.keras3.state import OPTIONS


def _defaults(cls: type) -> dict[str, Any]:
    return {name: each.default for name, each in inspect.signature(cls).parameters.items()}


# The Muon of an older Keras is another algorithm, as its arguments show.
_TWINS: dict[type, Any] = {
    getattr(keras.optimizers, name): cls
    for module in (twins, layerwise, muon, schedule_free)
    for name, cls in vars(module).items()
    if isinstance(cls, type) and issubclass(cls, FusedOptimizer) and hasattr(keras.optimizers, name)
    if _defaults(cls) == _defaults(getattr(keras.optimizers, name))
}


def fuse(optimizer: Any) -> Any:
    """Our twin of a stock Keras optimizer, with its settings and, if it is built, its state.

    Args:
        optimizer: An instance, a name like `"adam"`, or what `keras.optimizers.serialize` gave.
            An instance is left as it is. One that is already ours is returned.
    """
    optimizer = keras.optimizers.get(optimizer)
    if isinstance(optimizer, FusedOptimizer | LossScaleOptimizer):
        return optimizer
    if optimizer is None:
        raise TypeError("Expected an optimizer, its name or its config, but received None.")
    strategy = private_keras.strategy(optimizer)
    with contextlib.nullcontext() if strategy is tf.distribute.get_strategy() else strategy.scope():
        twin = unbuilt_twin(optimizer)
        if optimizer.built:
            twin.build(private_keras.built_variables(optimizer))
        # An optimizer that is not built still has a counter and a learning rate.
        for ours, theirs in zip(_state(twin), _state(optimizer), strict=True):
            ours.assign(tf.cast(theirs.value, ours.dtype))
    return twin


def stock_twin(optimizer: Any) -> Any:
    """A fresh stock optimizer with the settings of a stock one, or of one of ours."""
    if hasattr(optimizer, "inner_optimizer"):
        inner, scale = stock_twin(optimizer.inner_optimizer), optimizer.initial_scale
        return keras.optimizers.LossScaleOptimizer(inner, scale, optimizer.dynamic_growth_steps)
    cls: Any = {ours: stock for stock, ours in _TWINS.items()}.get(type(optimizer), type(optimizer))
    if issubclass(cls, FusedOptimizer):
        raise TypeError(f"{cls.__name__} has no twin in Keras.")
    config = {k: v for k, v in _config(optimizer).items() if k not in (*OPTIONS, "exclusions")}
    # Stock cannot take a schedule of decay, nor scale a sparse gradient.
    if isinstance(config.get("weight_decay"), dict):
        config["weight_decay"] = float(optimizer._weight_decay_now())
    return cls.from_config(config | {"loss_scale_factor": None})


def _config(optimizer: Any) -> dict[str, Any]:
    rate = private_keras.learning_rate_source(optimizer)
    # A function would not survive serialization.
    return optimizer.get_config() | ({"learning_rate": rate} if callable(rate) else {})


def _state(optimizer: Any) -> list[Any]:
    """Its variables, and Nadam's product, which Keras omits from them inside another optimizer."""
    inner = [*getattr(optimizer, "optimizers", [])]
    inner += [optimizer.inner_optimizer] if hasattr(optimizer, "inner_optimizer") else []
    is_nadam = isinstance(optimizer, keras.optimizers.Nadam) and optimizer.built
    products = [private_keras.nadam_product(optimizer)] if is_nadam else []
    found = [*optimizer.variables, *products, *(v for each in inner for v in _state(each))]
    return list({id(variable): variable for variable in found}.values())


def unbuilt_twin(optimizer: Any, **changes: Any) -> Any:
    """A fresh optimizer of ours with the settings of a stock one, or of one of ours."""
    cls = type(optimizer)
    if cls in (keras.optimizers.LossScaleOptimizer, LossScaleOptimizer):
        inner = unbuilt_twin(optimizer.inner_optimizer, **changes)
        # Ours needs to see inside the step, which it cannot for a MultiOptimizer.
        wrapper = LossScaleOptimizer if isinstance(inner, FusedOptimizer) else cls
        return wrapper(
            inner, optimizer.initial_scale, optimizer.dynamic_growth_steps, name=optimizer.name
        )
    if cls is getattr(keras.optimizers, "MultiOptimizer", None):
        return _multi_twin(optimizer)
    if not isinstance(optimizer, FusedOptimizer) and cls not in _TWINS:
        names = ", ".join(sorted(stock.__name__ for stock in _TWINS))
        raise TypeError(f"{cls.__module__}.{cls.__name__} has no twin. These have: {names}.")
    twin = _TWINS.get(cls, cls).from_config(_config(optimizer) | changes)
    if cls in _TWINS:
        twin._private.exclusions["decay"] = Exclusions(*private_keras.decay_exclusions(optimizer))
    return twin


def _multi_twin(optimizer: Any) -> Any:
    routes = private_keras.optimizer_map(optimizer)
    if not isinstance(routes, keras.optimizers.OptimizerMap):
        raise TypeError("Only a MultiOptimizer with an OptimizerMap can be fused as a whole.")
    inner = {id(each): unbuilt_twin(each) for each in optimizer.optimizers}
    fused = keras.optimizers.OptimizerMap(
        inner[id(routes.default_optimizer)], {key: inner[id(each)] for key, each in routes.items()}
    )
    return type(optimizer)(fused, optimizer.loss_scale_factor, name=optimizer.name)
