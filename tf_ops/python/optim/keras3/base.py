"""What makes a Keras 3 optimizer take its whole step in one op."""

import functools
from collections.abc import Mapping, Sequence

from tf_ops.python.compat import private_keras
from tf_ops.python.optim.engine import averaging
from tf_ops.python.optim.engine.variables import AnyVariable, unwrap
from tf_ops.python.optim.keras import rounding
from tf_ops.python.optim.keras3 import fused_step, pairs, stock_step
from tf_ops.python.optim.keras3.decay import WeightDecay
from tf_ops.python.optim.options import Options
from tf_ops.python.optim.step import checked
from tf_ops.python.runtime import distribute, gradients
from tf_ops.python.runtime.threads import one_at_a_time
from tf_ops.python.runtime.types import Gradient, Scalar

ADAM_SLOTS = {"m": "momentum", "v": "velocity", "vhat": "velocity_hat"}


class FusedKeras3(WeightDecay):
    """A twin lists its stock class before this one, and so inherits arguments, slots and config."""

    _follows_stock = True
    _stored_as: Mapping[str, str] = ADAM_SLOTS
    _nearest_stock = "Adam"  # What `compare` times beside a class that has no twin.

    def _averaging(self) -> Options:
        return averaging.options(self)

    def apply(
        self,
        grads: Sequence[Gradient | None],
        trainable_variables: Sequence[AnyVariable] | None = None,
    ) -> None:
        """As `keras.optimizers.Optimizer.apply`."""
        with one_at_a_time(self):
            self._private.fresh_averages.begin_training()
            if stock_step.is_overridden(self):
                super().apply(grads, trainable_variables)
            elif len(grads) > 0:
                self._apply_pairs(*pairs.existing(self, grads, trainable_variables))

    def update_step(self, gradient: Gradient, variable: AnyVariable, learning_rate: Scalar) -> None:
        """The rule alone, for one variable."""
        own = [self._own_variable(variable)]
        lr = self._scheduled(unwrap(learning_rate))
        step, options = self._group_step(lr, own, rounding.options_for(self, own), decays=False)
        self._apply_rules(step, [gradient], options)

    def _apply_pairs(self, grads: list[Gradient], variables: list[AnyVariable]) -> None:
        if stock_step.is_needed_for(self, variables):
            with checked(*pairs.unwrapped(self, grads, variables)):
                super().apply(list(map(gradients.densify, grads, variables)), variables)
            return
        with private_keras.name_scope(self):
            if any(getattr(var, "overwrite_with_gradient", False) for var in variables):
                with checked(*pairs.unwrapped(self, grads, variables)):
                    grads, variables = private_keras.overwrite_with_gradients(
                        self, grads, variables
                    )
            take_step = functools.partial(fused_step.take, self)
            distribute.with_summed_gradients(take_step, *pairs.unwrapped(self, grads, variables))
