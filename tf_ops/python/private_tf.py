"""Every use of a TensorFlow name that is neither public nor a documented hook for subclasses.

tests/test_private_names.py fails when one of them moves.
"""

from typing import Any

import tensorflow as tf
from tensorflow.python.distribute import distribute_lib

_stock = tf.compat.v1.train

# Where each stock optimizer's `_prepare` leaves its hyperparameters, by the rule's name for them.
# Users' subclasses read and set the same attributes, so the twins inherit `_prepare`.
PREPARED: dict[type, dict[str, str]] = {
    _stock.AdamOptimizer: {
        "lr": "_lr_t",
        "beta1": "_beta1_t",
        "beta2": "_beta2_t",
        "epsilon": "_epsilon_t",
    },
    _stock.RMSPropOptimizer: {
        "lr": "_learning_rate_tensor",
        "rho": "_decay_tensor",
        "momentum": "_momentum_tensor",
        "epsilon": "_epsilon_tensor",
    },
}


def prepared_hypers(optimizer: Any) -> dict[str, Any]:
    stock = next(cls for cls in type(optimizer).__mro__ if cls in PREPARED)
    return {name: getattr(optimizer, attribute) for name, attribute in PREPARED[stock].items()}


def adam_powers(optimizer: Any) -> dict[str, Any]:
    return dict(
        zip(("beta1_power", "beta2_power"), optimizer._get_beta_accumulators(), strict=True)
    )


def is_ref(value: Any) -> bool:
    """Whether this is a TensorFlow 1 ref variable, or a reference to one."""
    return value.dtype != value.dtype.base_dtype


def in_update_context() -> bool:
    """Whether this runs inside `strategy.extended.update`, for one copy of a variable."""
    return distribute_lib.get_update_replica_id() is not None


def needs_merge_call() -> bool:
    """False without a strategy, and where replicas are compiled together by XLA."""
    return not tf.__internal__.distribute.strategy_supports_no_merge_call()
