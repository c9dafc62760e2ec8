"""Dynamic loss scaling, inside the fused step."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from keras import optimizers as stock

from tf_ops.python import clipping, distribute, private_keras
from tf_ops.python.keras3.base import FusedOptimizer, register
from tf_ops.python.step import Gradient, float64


@register
class LossScaleOptimizer(stock.LossScaleOptimizer):
    """`keras.optimizers.LossScaleOptimizer` around one of our optimizers.

    One read-only pass finds the norms of the gradients, summed over replicas. It tells whether they
    are finite, for all replicas at once, and also serves any clipping. The update then unscales on
    its way. A gradient so large that its square overflows (1.8e19 in float32, after unscaling)
    counts as not finite.
    """

    def __init__(
        self,
        inner_optimizer: Any,
        initial_scale: float = 2.0**15,
        dynamic_growth_steps: int = 2000,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(inner_optimizer, FusedOptimizer):
            raise TypeError(
                f"`inner_optimizer` must be from tf_ops.optimizers, but is {inner_optimizer!r}. "
                "Convert it with tf_ops.optimizers.fuse, or use Keras's LossScaleOptimizer."
            )
        super().__init__(inner_optimizer, initial_scale, dynamic_growth_steps, name=name, **kwargs)

    def apply(self, grads: Sequence[Any], trainable_variables: Sequence[Any] | None = None) -> None:
        """As `keras.optimizers.Optimizer.apply`, for the gradients of `scale_loss(loss)`."""
        inner = self.inner_optimizer
        if len(grads) == 0:
            return
        if not self.built and trainable_variables is not None:
            with private_keras.name_scope(self):
                self.build(list(trainable_variables))
        pairs = inner._pair(grads, trainable_variables)
        # The scales of float8 training are not gradients, and stock knows how to treat them.
        if inner._has_own_step() or any(
            getattr(v, "overwrite_with_gradient", False) for v in pairs[1]
        ):
            super().apply(grads, trainable_variables)
        else:
            distribute.with_summed_gradients(self._take_step, *inner._unwrap(*pairs))

    def _take_step(self, grads: list[Gradient], variables: list[tf.Variable]) -> None:
        scale, good_steps = self.dynamic_scale.value, self.step_counter.value
        unscale = 1 / float64(scale)
        squares = clipping.squared_norms(grads, variables, unscale)
        finite = tf.math.is_finite(tf.reduce_sum(squares))
        tf.cond(
            finite,
            lambda: self.inner_optimizer._take_scaled_step(grads, variables, unscale, squares),
            lambda: None,
        )
        count = tf.where(finite, good_steps + 1, tf.zeros_like(good_steps))
        grow = tf.equal(count, self.dynamic_growth_steps)
        scale.assign(scale * tf.where(grow, 2.0, tf.where(finite, 1.0, 0.5)))
        good_steps.assign(tf.where(grow, tf.zeros_like(count), count))
