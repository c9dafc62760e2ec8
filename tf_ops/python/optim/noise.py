"""The options that make an update round stochastically."""

from collections.abc import Sequence

import tensorflow as tf

from tf_ops.python.optim.options import Options, PerVariable, Rounded
from tf_ops.python.runtime.types import Scalar, Variables


def narrow(variables: Variables) -> list[tf.Variable]:
    """Those of 16 bits. Rounded to the nearest value, most of their updates would be lost."""
    return [var for var in variables if var.dtype.base_dtype in (tf.float16, tf.bfloat16)]


def options(
    parts: Sequence[Rounded], seed: int, positions: Sequence[int], count: Scalar
) -> Options:
    """For the variables at `positions` in their optimizer, which has taken `count` steps."""
    # The odd factor keeps one seed's variables far from the next seed's.
    seeds = [float((seed * 0x9E3779B1 + position) % 2**32) for position in positions]
    return Options(stochastic=tuple(parts), rounding_seed=PerVariable(seeds), rounding_step=count)
