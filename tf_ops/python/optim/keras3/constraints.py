"""The constraints of Keras's variables, which hold after each update."""

from typing import TYPE_CHECKING

from tf_ops.python.runtime.distribute import local_values
from tf_ops.python.runtime.types import Variables

if TYPE_CHECKING:
    from tf_ops.python.optim.keras3.base import FusedKeras3


def constrain(optimizer: "FusedKeras3", variables: Variables) -> None:
    for var in variables:
        constraint = optimizer._keras_variable(var).constraint
        if constraint is not None:
            for copy in local_values(var):
                copy.assign(constraint(copy))
