"""Keras 2 optimizers that have no stock class to inherit from."""

from tf_ops.python.optim.engine.algorithm import Algorithm
from tf_ops.python.optim.keras import algorithms
from tf_ops.python.optim.keras2.base import Standalone, register
from tf_ops.python.runtime.ranges import in_range
from tf_ops.python.runtime.types import Setting


@register
@in_range()
class RowwiseAdagrad(Standalone):
    """Adagrad whose state is one number for each row of a table, as recommender systems use it.

    A row is one index of the first axis, so a vector takes plain Adagrad's step. Rows without a
    gradient do not change, unless they decay.

    Formula, with t counting steps from 1:
        accum += mean(grad**2)  # Over each row. accum starts at initial_accumulator_value.
        var -= learning_rate * grad / (sqrt(accum) + epsilon)

    Args:
        learning_rate: The step size, as a number or a schedule.
        initial_accumulator_value: What the accumulator starts at.
        epsilon: Keeps the divisor away from zero.
        name: The optimizer's name.
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.keras2.RowwiseAdagrad()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Mudigere et al., Software-Hardware Co-design for Fast and Scalable Training of Deep Learning
        Recommendation Models, 2022.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        initial_accumulator_value: float = 0.1,
        epsilon: float = 1e-7,
        name: str = "RowwiseAdagrad",
        **kwargs: object,
    ) -> None:
        super().__init__(learning_rate, name, **kwargs)
        self._set_arguments(initial_accumulator_value=initial_accumulator_value, epsilon=epsilon)

    def _algorithm(self) -> Algorithm:
        return algorithms.rowwise_adagrad(self)
