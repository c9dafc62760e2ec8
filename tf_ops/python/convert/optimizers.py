"""From a stock optimizer of any front end to its twin."""

import importlib
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.compat.overrides import package_of
from tf_ops.python.convert import keras3
from tf_ops.python.optim.keras.optimizer import OPTIONS
from tf_ops.python.runtime import twins
from tf_ops.python.runtime.types import Config


def fuse(optimizer: Any, **options: object) -> Any:
    """Our twin of a stock optimizer, with its settings and a copy of any state that it has.

    Args:
        optimizer: One of Keras 3, Keras 2 or `tf.compat.v1.train`; or for Keras 3 a name like
            `"adam"`, or what `keras.optimizers.serialize` gave. An instance is left as it is.
            Without options, one that is already ours is returned.
        options: Any of `lazy`, `groups`, `state_dtype`, `stochastic_rounding` and `rounding_seed`.
            Legacy and v1 optimizers take none.
    """
    unknown = options.keys() - {*OPTIONS, "groups"}
    if unknown:
        raise TypeError(
            f"`fuse` has no option `{min(unknown)}`. It has: groups, {', '.join(OPTIONS)}."
        )
    if is_keras_2(optimizer):
        return _fuse_keras_2(optimizer, options)
    if not isinstance(optimizer, tf.compat.v1.train.Optimizer):
        return keras3.fuse(optimizer, **options)
    importlib.import_module("tf_ops.python.optim.v1.twins")
    return _clone(optimizer, tf.compat.v1.train.Optimizer, private_tf.clone_as, options)


def is_keras_2(value: Any) -> bool:
    """Without importing it."""
    return any(package_of(cls) == "tf_keras" for cls in type(value).__mro__)


def is_ours(optimizer: object) -> bool:
    return any(package_of(cls) == "tf_ops" for cls in type(optimizer).__mro__)


def _fuse_keras_2(optimizer: Any, options: Config) -> Any:
    import tf_keras

    from tf_ops.python.compat import private_tf_keras
    from tf_ops.python.convert import keras2

    if isinstance(optimizer, tf_keras.mixed_precision.LossScaleOptimizer):
        return scaled_like(optimizer, fuse(optimizer.inner_optimizer, **options))
    if not isinstance(optimizer, tf_keras.optimizers.legacy.Optimizer):
        return keras2.fuse(optimizer, **options)
    importlib.import_module("tf_ops.python.optim.legacy.twins")
    base = tf_keras.optimizers.legacy.Optimizer
    return _clone(optimizer, base, private_tf_keras.clone_as, options)


def scaled_like(scaling: Any, inner: Any) -> Any:
    """A Keras 2 LossScaleOptimizer around `inner`, which goes on from the other's scale."""
    import tf_keras

    if inner is scaling.inner_optimizer:
        return scaling
    settings = scaling.dynamic, float(scaling.loss_scale), scaling.dynamic_growth_steps
    result = tf_keras.mixed_precision.LossScaleOptimizer(inner, *settings)
    if scaling.dynamic:
        result.dynamic_counter.assign(scaling.dynamic_counter)
    return result


def _clone(optimizer: Any, base: type, clone_as: Any, options: Config) -> Any:
    """These twins have no attribute that stock lacks."""
    if options:
        raise TypeError(
            f"A legacy or v1 optimizer has no `{min(options)}`. Those of tf_ops.optimizers and "
            "tf_ops.keras2 have."
        )
    if is_ours(optimizer):
        return optimizer
    return clone_as(twins.twin_for(optimizer, base), optimizer)
