"""Exclusions by name, as BERT's and TensorFlow Addons' optimizers have them."""

import re
from collections.abc import Sequence

import tensorflow as tf


def unmatched(variables: Sequence[tf.Variable], patterns: Sequence[str] | None) -> list[bool]:
    """For each variable, whether no pattern is found in its name."""
    patterns = [patterns] if isinstance(patterns, str) else patterns or []
    names = [re.sub(r"(/replica_\d+)?:\d+$", "", var.name) for var in variables]
    return [not any(re.search(pattern, name) for pattern in patterns) for name in names]
