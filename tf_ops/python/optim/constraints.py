"""The constraints of tf.Variables, which hold after each update."""

from collections.abc import Sequence

import tensorflow as tf

from tf_ops.python.compat.private_tf import call_users_code
from tf_ops.python.runtime.distribute import local_values
from tf_ops.python.runtime.types import Write


def constrain(variables: Sequence[tf.Variable], updates: list[Write]) -> list[Write]:
    """The update ops, and after them each variable's constraint."""
    copies = [copy for v in variables if v.constraint is not None for copy in local_values(v)]
    with tf.control_dependencies(updates):
        return updates + [
            var.assign(call_users_code(var.constraint, var), read_value=False) for var in copies
        ]
