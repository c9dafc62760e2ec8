"""From one optimizer's config to another's, for either Keras."""

import contextlib
import copy
import inspect
from collections.abc import Collection
from types import ModuleType

import keras
import tensorflow as tf

from tf_ops.python.optim.engine.settings import checked_lazy, lazy_to_store
from tf_ops.python.optim.keras.optimizer import KerasOptimizer
from tf_ops.python.runtime import twins
from tf_ops.python.runtime.types import Config

# For the classes without a twin. For the others it is Adam.
_NEAREST = {"LAMB": "Lamb", "LARS": "SGD", "RowwiseAdagrad": "Adagrad"}


def with_rate(optimizer: keras.Optimizer, rate: object) -> Config:
    """Its config. A schedule or function stays as it is, since it need not survive saving."""
    return optimizer.get_config() | ({"learning_rate": rate} if callable(rate) else {})


def ours_like(
    optimizer: keras.Optimizer, base: type, config: Config, changes: Config
) -> keras.Optimizer:
    """A fresh twin of a stock optimizer of that base class, or a fresh copy of one of ours."""
    is_ours = isinstance(optimizer, KerasOptimizer)
    cls = type(optimizer) if is_ours else twins.twin_for(optimizer, base)
    if changes.get("lazy"):  # `from_config` may be lenient, for old files.
        cls.check_may_be_lazy()
        changes = changes | {"lazy": lazy_to_store(checked_lazy(changes["lazy"]))}
    if not is_ours:
        return cls.from_config(config | changes)
    roster = optimizer.engine.roster  # It knows the variables, and a config only their paths.
    if config.pop("variable_groups", None):
        config["groups"] = roster.grouping.groups
    twin = cls.from_config(config | changes)
    twin.engine.roster.exclusions = {k: copy.copy(v) for k, v in roster.exclusions.items()}
    twin.engine.slots.order = optimizer.engine.slots.order
    return twin


def nearest_stock(
    optimizer: keras.Optimizer, config: Config, stock: ModuleType, base_options: Collection[str]
) -> tuple[type[keras.Optimizer], Config]:
    """A stock class, and what it takes of the config. Without a twin, that is the base options."""
    if not isinstance(optimizer, KerasOptimizer):
        return type(optimizer), config
    cls = twins.stock_for(type(optimizer))
    known = set(inspect.signature(cls).parameters if cls else base_options)
    known -= optimizer.engine.algorithm().own_arguments
    names = (_NEAREST[x.__name__] for x in type(optimizer).__mro__ if x.__name__ in _NEAREST)
    cls = cls or getattr(stock, next(names, "Adam"))
    return cls, {name: value for name, value in config.items() if name in known}


def scope_of(strategy: tf.distribute.Strategy) -> contextlib.AbstractContextManager[object]:
    is_current = strategy is tf.distribute.get_strategy()
    return contextlib.nullcontext() if is_current else strategy.scope()
