"""The options of the cross-entropy ops, and how to call an op with them."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

from tf_ops.python.runtime import devices
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.errors import ArgumentError
from tf_ops.python.runtime.ranges import FRACTION, Range
from tf_ops.python.runtime.types import Config, Scalar, TensorLike

_CAP = Range(lambda x: x >= 1e-37, "positive, and at least 1e-37")
_Z_LOSS = Range(lambda x: 0 <= x < math.inf, "zero or positive, and finite")


@dataclass(frozen=True)
class LossOptions:
    """Each is a vector, which is empty if the option is off."""

    class_weights: tf.Tensor
    label_smoothing: tf.Tensor
    soft_cap: tf.Tensor
    z_loss: tf.Tensor
    ignore_index: list[int]

    @classmethod
    def of(
        cls,
        dtype: tf.DType,
        *,
        ignore_index: int | None = None,
        label_smoothing: Scalar = 0.0,
        class_weights: TensorLike | None = None,
        soft_cap: Scalar | None = None,
        z_loss: Scalar = 0.0,
    ) -> "LossOptions":
        """From a user's arguments, for logits of `dtype`."""
        dtype = compute_dtype(dtype)
        FRACTION.check("label_smoothing", label_smoothing)
        _CAP.check("soft_cap", soft_cap)
        if isinstance(soft_cap, numbers.Real) and float(soft_cap) > float(dtype.max):
            soft_cap = None
        _Z_LOSS.check("z_loss", z_loss)

        def tensor(value: TensorLike) -> tf.Tensor:
            return tf.cast(tf.convert_to_tensor(value, dtype_hint=dtype), dtype)

        def number(value: Scalar | None, neutral: float | None) -> tf.Tensor:
            if value is None or (isinstance(value, numbers.Real) and value == neutral):
                return tensor([])
            return tf.reshape(tensor(value), [-1])

        return cls(
            class_weights=tensor([] if class_weights is None else class_weights),
            label_smoothing=number(label_smoothing, 0),
            soft_cap=number(soft_cap, None),
            z_loss=number(z_loss, 0),
            ignore_index=[] if ignore_index is None else [int(ignore_index)],
        )

    @property
    def needs_v2(self) -> bool:
        """Whether it has an option that the first version of the ops lacks."""
        return any(each.shape.num_elements() != 0 for each in (self.soft_cap, self.z_loss))

    @property
    def are_all_off(self) -> bool:
        vectors = self.class_weights, self.label_smoothing, self.soft_cap, self.z_loss
        return not self.ignore_index and all(each.shape.num_elements() == 0 for each in vectors)

    def arguments(self, is_v2: bool) -> Config:
        return {k: v for k, v in vars(self).items() if is_v2 or k not in ("soft_cap", "z_loss")}

    def run(
        self, op: Callable[..., list[tf.Tensor]], is_v2: bool = True, **inputs: tf.Tensor
    ) -> list[tf.Tensor]:
        try:
            return devices.run(op, None, **inputs, **self.arguments(is_v2))
        except tf.errors.InvalidArgumentError as error:  # For shapes, `tf.nn` raises a ValueError.
            raise ArgumentError.saying(error.message) from None
