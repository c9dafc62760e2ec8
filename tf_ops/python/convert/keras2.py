"""From a default Keras 2 optimizer to its twin, and back."""

import tensorflow as tf
import tf_keras
from tf_keras.optimizers import Optimizer

from tf_ops.python.compat import private_tf_keras
from tf_ops.python.convert import configs
from tf_ops.python.optim.engine.exclusions import Exclusions
from tf_ops.python.optim.keras2.base import BASE_OPTIONS, FusedKeras2
from tf_ops.python.optim.keras2.twins import Nadam
from tf_ops.python.runtime import twins
from tf_ops.python.runtime.types import Config


def fuse(optimizer: Optimizer, **options: object) -> Optimizer:
    """`tf_ops.optimizers.fuse`, for these."""
    is_ours = isinstance(optimizer, FusedKeras2)
    if is_ours and not options:
        return optimizer
    with configs.scope_of(private_tf_keras.strategy(optimizer)):
        twin, is_built = unbuilt_twin(optimizer, **options), private_tf_keras.is_built(optimizer)
        if is_built and is_ours and not optimizer.engine.roster.stand_ins:
            twin.build(optimizer.engine.roster.given)
        elif is_built:
            private_tf_keras.build_like(optimizer, twin)
        ours, theirs = (tf.nest.flatten(list(x.variables), True) for x in (twin, optimizer))
        if is_built and isinstance(twin, Nadam):
            ours.append(private_tf_keras.nadam_product(twin))
            theirs.append(private_tf_keras.nadam_product(optimizer))
        for target, source in zip(ours, theirs, strict=True):
            target.assign(tf.cast(source, target.dtype))
    return twin


def get(identifier: Optimizer | str | Config, **kwargs: object) -> Optimizer:
    """As `tf_keras.optimizers.get`, but a name or config gives our twin, if there is one."""
    found = tf_keras.optimizers.get(identifier, **kwargs)
    return twins.fresh_twin(found) if isinstance(identifier, str | dict) else found


def deserialize(
    config: Config, custom_objects: Config | None = None, **kwargs: object
) -> Optimizer:
    """As `tf_keras.optimizers.deserialize`, but it gives our twin, if there is one."""
    name, settings = config["class_name"], config["config"]
    ours = twins.ours_for(getattr(tf_keras.optimizers, name, object))
    if ours and settings.get("is_legacy_optimizer") is False:  # Stock does not know all its own.
        return ours.from_config(settings, custom_objects)
    return twins.fresh_twin(tf_keras.optimizers.deserialize(config, custom_objects, **kwargs))


def unbuilt_twin(optimizer: Optimizer, **changes: object) -> Optimizer:
    """A fresh optimizer of ours with the settings of a stock one, or of one of ours."""
    twin = configs.ours_like(optimizer, Optimizer, _config(optimizer), changes)
    keys, patterns = private_tf_keras.copy_exclusions(optimizer, twin)
    if not isinstance(optimizer, FusedKeras2):
        twin.engine.roster.exclusions["decay"] = Exclusions(None, patterns, keys)
    return twin


def stock_twin(optimizer: Optimizer) -> Optimizer:
    """A fresh stock optimizer: the twin of this one, or the nearest."""
    cls, config = configs.nearest_stock(
        optimizer, _config(optimizer), tf_keras.optimizers, BASE_OPTIONS
    )
    return cls.from_config(config)


def _config(optimizer: Optimizer) -> Config:
    config = configs.with_rate(optimizer, private_tf_keras.learning_rate_source(optimizer))
    if hasattr(optimizer, "adaptive_epsilon"):
        config["adaptive_epsilon"] = optimizer.adaptive_epsilon
    return config
