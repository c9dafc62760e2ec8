"""Every use of a tf_keras name that is neither public nor a documented hook for subclasses.

tests/compat/test_private_names.py fails when one of them moves.
"""

from typing import Any

import tensorflow as tf
from tf_keras.optimizers import legacy as stock

# Where each stock optimizer's `_prepare_local` leaves its values, by the rule's name for them.
# Users' subclasses read and set the same entries, so the twins inherit `_prepare_local`.
_RATE = {"lr": "lr_t"}
_MOMENTS = _RATE | {"beta1": "beta_1_t", "beta2": "beta_2_t", "epsilon": "epsilon"}
_RHO = _RATE | {"rho": "rho", "epsilon": "epsilon"}
PREPARED: dict[type, dict[str, str]] = {
    stock.SGD: _RATE | {"momentum": "momentum"},
    stock.RMSprop: _RHO | {"momentum": "momentum"},
    stock.Adagrad: _RATE | {"epsilon": "epsilon"},
    stock.Adadelta: _RHO,
    stock.Adam: _MOMENTS | {"beta1_power": "beta_1_power", "beta2_power": "beta_2_power"},
    stock.Adamax: _MOMENTS | {"beta1_power": "beta_1_power"},
    stock.Nadam: _MOMENTS
    | {
        "mu": "m_t",
        "mu_next": "m_t_1",
        "one_minus_mu_product": "one_minus_m_schedule_new",
        "one_minus_beta2_power": "v_t_prime_denominator",
    },
    stock.Ftrl: _RATE
    | {
        "lr_power": "learning_rate_power",
        "l1": "l1_regularization_strength",
        "l2": "l2_regularization_strength",
        "l2_shrinkage": "l2_shrinkage_regularization_strength",
        "beta": "beta",
    },
}


def prepared_hypers(optimizer: Any, values: dict[str, Any]) -> dict[str, Any]:
    twin = next(cls for cls in type(optimizer).__mro__ if cls in PREPARED)
    return {name: values[entry] for name, entry in PREPARED[twin].items()}


def has_momentum(optimizer: Any) -> bool:
    return optimizer._momentum


class WholeStep(stock.Optimizer):
    """Offers a subclass stock's one hook that sees all variables, once gradients are summed."""

    def _before_updates(self, pairs: list[Any]) -> Any:
        """The context for the hooks, where each variable gets an op of its own."""
        raise NotImplementedError

    def _takes_whole_step(self, pairs: list[Any]) -> bool:
        raise NotImplementedError

    def _take_step(self, pairs: list[Any], apply_state: Any) -> list[Any]:
        """Returns the ops of a graph."""
        raise NotImplementedError

    def _distributed_apply(
        self, distribution: Any, grads_and_vars: Any, apply_state: Any, name: str | None
    ) -> Any:
        pairs = list(grads_and_vars)
        if not self._takes_whole_step(pairs):
            with self._before_updates(pairs):
                return super()._distributed_apply(distribution, pairs, apply_state, name)
        with tf.name_scope(name or self._name):
            ops = self._take_step(pairs, apply_state)
            with tf.control_dependencies(ops):
                return self.iterations.assign_add(1, read_value=tf.executing_eagerly())
