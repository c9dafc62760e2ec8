"""From a Keras 3 loss to its twin, and back."""

import inspect
from collections.abc import Callable

import keras

from tf_ops.python.compat import private_keras
from tf_ops.python.nn.cross_entropy import keras3  # noqa: F401 (registers the twins)
from tf_ops.python.runtime import twins
from tf_ops.python.runtime.types import Config


def get(identifier: Callable[..., object] | str | Config) -> Callable[..., object]:
    """As `keras.losses.get`, but a name, class or config gives our twin, if there is one."""
    if isinstance(identifier, keras.losses.Loss):
        return identifier
    return _twin_if_any(keras.losses.get(identifier))


def deserialize(name: str | Config, custom_objects: Config | None = None) -> Callable[..., object]:
    """As `keras.losses.deserialize`, but it gives our twin, if there is one."""
    return _twin_if_any(keras.losses.deserialize(name, custom_objects))


def both_twins(loss: object) -> tuple[keras.Loss, keras.Loss] | None:
    """Stock's and ours, fresh. None unless `compile` got a loss that has a twin, or its name."""
    loss = private_keras.function_of(loss)
    name = getattr(loss, "__name__", "")
    if inspect.isfunction(loss) and getattr(keras.losses, name, None) is loss:
        loss = name
    if isinstance(loss, str):
        named = (getattr(keras.losses, name) for name in dir(keras.losses))
        classes = {cls.__name__.lower(): cls for cls in filter(inspect.isclass, named)}
        cls = classes.get(loss.replace("_", "").lower(), object)
        loss = cls() if twins.ours_for(cls) else loss
    stock = twins.stock_for(type(loss))
    if stock is None or type(loss) not in (stock, twins.ours_for(stock)):
        return None
    config = private_keras.cross_entropy_config(loss)
    taken = inspect.signature(stock).parameters  # Keras 3.12's sparse one cannot smooth.
    theirs = stock.from_config({name: value for name, value in config.items() if name in taken})
    return theirs, twins.ours_for(stock).from_config(config)


def twin_or_same(loss: object) -> object:
    """For a loss in any form that `compile` takes."""
    pair = None if twins.stock_for(type(loss)) not in (None, type(loss)) else both_twins(loss)
    return pair[1] if pair else loss


def is_sparse_cross_entropy(loss: object) -> bool:
    return isinstance(twin_or_same(loss), keras.losses.SparseCategoricalCrossentropy)


def _twin_if_any(loss: Callable[..., object]) -> Callable[..., object]:
    ours = twins.ours_for(type(loss))
    return ours.from_config(private_keras.cross_entropy_config(loss)) if ours else loss
