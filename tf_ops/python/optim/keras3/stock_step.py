"""When an optimizer must take Keras's own step instead of the fused one."""

from collections.abc import Sequence

import keras

from tf_ops.python.compat import private_keras
from tf_ops.python.compat.overrides import overridden
from tf_ops.python.optim.engine.variables import AnyVariable, unwrap
from tf_ops.python.optim.stock_step import needs_stock_step
from tf_ops.python.runtime import warn
from tf_ops.python.runtime.errors import ArgumentError


def is_overridden(optimizer: keras.Optimizer) -> bool:
    """Whether a subclass has replaced a part of Keras's step."""
    hooks = overridden(optimizer, private_keras.STEP_HOOKS)
    if not hooks:
        return False
    _require_plain_options(optimizer, f"which cannot call your {hooks[0]}")
    warn.once(
        optimizer,
        f"{type(optimizer).__name__} overrides {hooks[0]}, so it takes Keras's own, slower step "
        "instead of tf_ops' fused one.",
    )
    clips = optimizer.engine.algorithm().own_arguments & {
        "clipnorm",
        "clipvalue",
        "global_clipnorm",
    }
    if clips:
        raise ValueError(f"Keras's own step would take the rule's `{min(clips)}` for its own.")
    return True


def is_needed_for(optimizer: keras.Optimizer, variables: Sequence[AnyVariable]) -> bool:
    """Whether one of them has a dtype that our kernels lack."""
    for var in map(unwrap, variables):
        if not var.dtype.is_floating:
            _require_plain_options(optimizer, f"which lacks {var.name}'s dtype {var.dtype.name}")
            return needs_stock_step(optimizer, var)
    return False


def _require_plain_options(optimizer: keras.Optimizer, obstacle: str) -> None:
    option = optimizer.engine.option_that_needs_the_engine()
    if option:
        raise ArgumentError.saying(f"`{option}` needs the fused step, {obstacle}.")
