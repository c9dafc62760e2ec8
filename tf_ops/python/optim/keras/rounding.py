"""Compact state, and the options that make an update round stochastically."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_ops.python.optim.keras.variables import unwrap
from tf_ops.python.optim.options import NO_OPTIONS, Options, PerVariable, Rounded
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


def options(
    parts: Sequence[Rounded], seed: int, positions: Sequence[int], count: tf.Variable
) -> Options:
    """For the variables at `positions` in their optimizer, which has taken `count` steps."""
    # The odd factor keeps one seed's variables far from the next seed's.
    seeds = [float((seed * 0x9E3779B1 + position) % 2**32) for position in positions]
    return Options(stochastic=tuple(parts), rounding_seed=PerVariable(seeds), rounding_step=count)


def options_for(optimizer: Any, variables: Variables) -> Options:
    parts: list[Rounded] = []
    if optimizer.stochastic_rounding:
        parts.append("var")
    if optimizer.state_dtype:
        parts.append("slots")
    if not parts:
        return NO_OPTIONS
    positions = [optimizer._position(var) for var in variables]
    return options(parts, optimizer.rounding_seed, positions, unwrap(optimizer.iterations))
