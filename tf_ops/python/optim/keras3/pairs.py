"""From the arguments of `apply` to gradients and tf.Variables that the ops take."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.compat.private_tf import call_users_code
from tf_ops.python.optim.engine.variables import AnyVariable, unwrap
from tf_ops.python.runtime.dtypes import compute_dtype, takes
from tf_ops.python.runtime.types import Gradient


def is_overwritten(variable: AnyVariable) -> bool:
    """Whether its gradient is its next value, as for the scales of float8 training."""
    return getattr(variable, "overwrite_with_gradient", False)


def pair_up(
    optimizer: keras.Optimizer,
    grads: Sequence[Gradient | None],
    variables: Sequence[AnyVariable] | None,
) -> tuple[list[Gradient | None], list[AnyVariable]]:
    """Without `variables`, the gradients are for those that the optimizer was built with."""
    if variables is None and not optimizer.built:
        raise ValueError("Pass `trainable_variables`, or build the optimizer first.")
    variables = list(private_keras.built_variables(optimizer) if variables is None else variables)
    if len(grads) != len(variables):
        raise ValueError(f"Received {len(grads)} gradients for {len(variables)} variables.")
    return list(grads), variables


def existing(
    optimizer: keras.Optimizer,
    grads: Sequence[Gradient | None],
    variables: Sequence[AnyVariable] | None,
) -> tuple[list[Gradient], list[AnyVariable]]:
    """Builds if need be, and returns the gradients that are not None, and their variables."""
    grads, variables = pair_up(optimizer, grads, variables)
    if not optimizer.built:
        with private_keras.name_scope(optimizer):
            call_users_code(optimizer.build, variables)
        optimizer.built = True
    private_keras.check_known(optimizer, variables)
    return private_keras.drop_missing_gradients(optimizer, grads, variables)


def unwrapped(
    optimizer: keras.Optimizer, grads: Sequence[Gradient], variables: Sequence[AnyVariable]
) -> tuple[list[Gradient], list[tf.Variable]]:
    built = list(map(optimizer.engine.roster.own, variables))
    return [_convert(grad, var.dtype) for grad, var in zip(grads, built, strict=True)], built


def _convert(grad: Gradient, dtype: tf.DType) -> Gradient:
    """A tensor or slices in a dtype that the ops take for such a variable."""
    wide = compute_dtype(dtype)
    if not isinstance(grad, tf.IndexedSlices | tf.distribute.DistributedValues):
        grad = tf.convert_to_tensor(unwrap(grad), dtype_hint=wide)
    # The sum over replicas would round to a narrow gradient's dtype.
    alone = tf.distribute.get_strategy().num_replicas_in_sync == 1
    as_it_is = grad.dtype == dtype or (alone and takes(dtype, grad.dtype))
    return grad if as_it_is else tf.cast(grad, wide)
