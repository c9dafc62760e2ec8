"""TensorFlow Addons' optimizers, with its arguments, slots and checkpoint keys."""

from collections.abc import Sequence
from typing import Any

from tf_ops.python.compat.private_tf_keras import prepared_hypers
from tf_ops.python.optim.algorithms import adam
from tf_ops.python.optim.decay_choice import unmatched
from tf_ops.python.optim.legacy.base import Values, register
from tf_ops.python.optim.legacy.twins import SGD, Adam, moments, powers
from tf_ops.python.optim.legacy.weight_decay import FusedDecay, WithDecay
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.ranges import in_range
from tf_ops.python.runtime.types import Setting, Variables


@register
@in_range()
class LazyAdam(Adam):
    """Adam in which rows without a gradient do not change, nor do their moments."""

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: Setting = 0.9,
        beta_2: Setting = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        name: str = "LazyAdam",
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, amsgrad, name, **kwargs)

    def _rule(self, values: Values, variables: Variables) -> Rule:
        return super()._rule(values, variables).lazy()


@register
@in_range()
class AdamW(FusedDecay, Adam):  # type: ignore[misc]
    """Adam after `var -= weight_decay * var`. The learning rate plays no part in the decay.

    Rows without a gradient do not decay, but Adam's momentum moves them. The keyword
    `exclude_from_weight_decay` takes regular expressions, searched in variables' names.
    """

    def __init__(
        self,
        weight_decay: Setting,
        learning_rate: Setting = 0.001,
        beta_1: Setting = 0.9,
        beta_2: Setting = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        name: str = "AdamW",
        **kwargs: Any,
    ) -> None:
        super().__init__(
            weight_decay, learning_rate, beta_1, beta_2, epsilon, amsgrad, name, **kwargs
        )


@register
@in_range()
class SGDW(FusedDecay, SGD):  # type: ignore[misc]
    """SGD after `var -= weight_decay * var`. The learning rate plays no part in the decay.

    Rows without a gradient do not change. The keyword `exclude_from_weight_decay` takes regular
    expressions, searched in variables' names.
    """

    def __init__(
        self,
        weight_decay: Setting,
        learning_rate: Setting = 0.001,
        momentum: Setting = 0.0,
        nesterov: bool = False,
        name: str = "SGDW",
        **kwargs: Any,
    ) -> None:
        super().__init__(weight_decay, learning_rate, momentum, nesterov, name, **kwargs)


@register
@in_range()
class LAMB(WithDecay, Adam):
    """Adam's direction, at a length in proportion to each variable's norm.

    The exclusions are regular expressions, searched in variables' names; without any from
    adaptation, those from decay count.
    """

    _more_arguments = ("exclude_from_weight_decay", "exclude_from_layer_adaptation")

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: Setting = 0.9,
        beta_2: Setting = 0.999,
        epsilon: float = 1e-6,
        weight_decay: Setting = 0.0,
        exclude_from_weight_decay: Sequence[str] | None = None,
        exclude_from_layer_adaptation: Sequence[str] | None = None,
        name: str = "LAMB",
        **kwargs: Any,
    ) -> None:
        weight_decay = kwargs.pop("weight_decay_rate", weight_decay)  # Its older name.
        super().__init__(learning_rate, beta_1, beta_2, epsilon, False, name, **kwargs)
        self._set_weight_decay(weight_decay)
        self.exclude_from_weight_decay = exclude_from_weight_decay
        self.exclude_from_layer_adaptation = (
            exclude_from_layer_adaptation or exclude_from_weight_decay
        )

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if name != "amsgrad"}

    def _rule(self, values: Values, variables: Variables) -> Rule:
        hypers, names = prepared_hypers(self, values), [var.name for var in variables]
        return adam.lamb(
            moments(hypers),
            powers(hypers),
            weight_decay=values["wd_t"],
            decayed=unmatched(names, self.exclude_from_weight_decay),
            adapted=unmatched(names, self.exclude_from_layer_adaptation),
        )
