"""Compact state, and what an optimizer rounds stochastically."""

from typing import Any

from tf_ops.python.optim import noise
from tf_ops.python.optim.engine.variables import unwrap
from tf_ops.python.optim.options import NO_OPTIONS, Options, Rounded
from tf_ops.python.runtime.types import Variables


def check_state_dtype(dtype: Any) -> str | None:
    """None for the default, which is float32 or, for such weights, float64."""
    name = getattr(dtype, "name", dtype)
    if name not in (None, "float32", "bfloat16"):
        raise ValueError(
            f'`state_dtype` must be "bfloat16", "float32" or None, but is {dtype!r}. '
            "(float16 has too little range for squared gradients.)"
        )
    return None if name == "float32" else name


def options_for(optimizer: Any, variables: Variables) -> Options:
    parts: list[Rounded] = []
    if optimizer.stochastic_rounding is not False and noise.narrow(variables):
        parts.append("var")
    if optimizer.state_dtype:
        parts.append("slots")
    if not parts:
        return NO_OPTIONS
    positions = [optimizer._position(var) for var in variables]
    return noise.options(parts, optimizer.rounding_seed, positions, unwrap(optimizer.iterations))
