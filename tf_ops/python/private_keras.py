"""Every use of a private Keras 3 name. tests/test_private_names.py fails when one of them moves."""

from typing import Any

# What a subclass may replace to change stock's step. A fused step would not call these.
STEP_HOOKS = (
    "update_step",
    "_backend_apply_gradients",
    "_backend_update_step",
    "_clip_gradients",
    "_clip_by_norm",
    "_apply_weight_decay",
    "_update_model_variables_moving_average",
)


def calls(optimizer: Any) -> Any:
    """The variable that counts calls of `apply`, also those that only accumulate."""
    return optimizer._iterations


def built_variables(optimizer: Any) -> list[Any]:
    return optimizer._trainable_variables


def position(optimizer: Any, variable: Any) -> int:
    """Where a variable stands among the built ones."""
    return optimizer._get_variable_index(variable)


def check_known(optimizer: Any, variables: list[Any]) -> None:
    optimizer._check_variables_are_known(variables)


def drop_missing_gradients(optimizer: Any, grads: Any, variables: Any) -> tuple[Any, Any]:
    """Warns of each None, and raises if all are."""
    return optimizer._filter_empty_gradients(grads, variables)


def overwrite_with_gradients(optimizer: Any, grads: Any, variables: Any) -> tuple[Any, Any]:
    """Assigns to the scales of float8 training, and returns the other pairs."""
    return optimizer._overwrite_variables_directly_with_gradients(grads, variables)
