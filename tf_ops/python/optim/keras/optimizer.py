"""The arguments that stock lacks: `lazy`, `groups`, and those of rounding."""

import numbers
from collections.abc import Collection, Sequence
from typing import Any

from tf_ops.python.optim.engine.exclusions import Exclusions
from tf_ops.python.optim.engine.fresh_averages import FreshAverages
from tf_ops.python.optim.engine.groups import Group, Grouping
from tf_ops.python.optim.engine.variables import AnyVariable
from tf_ops.python.optim.keras import rounding

OPTIONS = ("lazy", "state_dtype", "stochastic_rounding", "rounding_seed")
# These are not the rule's, and hold sums whose small terms matter.
_ALWAYS_WIDE = ("average", "gradient_accumulator")
WHOLE_VARIABLES = "works on whole variables"


class Private:
    """What Keras and tf.train.Checkpoint must not track, lest saved state differ from stock's."""

    def __init__(self, groups: Sequence[Group] | None) -> None:
        self.slots: dict[tuple[int, str], Any] = {}  # By the variable's number and the slot's name.
        self.arguments: list[str] = []  # Those that no stock class takes care of.
        self.grouping = Grouping(groups)
        self.fresh_averages = FreshAverages()
        self.exclusions = {"decay": Exclusions()}  # By what they exclude from.

    def resolve(self, variables: Sequence[AnyVariable]) -> None:
        """Finds the variables that each setting names."""
        for option, exclusions in self.exclusions.items():
            exclusions.resolve(variables, option)
        self.grouping.resolve(variables)


class Settings:
    """It goes before a front end's base class, and takes `OPTIONS` and `groups` as keywords."""

    use_ema: bool
    lazy: bool
    state_dtype: str | None
    stochastic_rounding: bool | None
    rounding_seed: int
    _private_class: type[Private] = Private
    _why_not_lazy: str | None = None
    _starts_at_weights: Collection[str] = ()  # Slots. These never have 16 bits.

    def __init__(
        self,
        *args: Any,
        lazy: bool = False,
        state_dtype: Any = None,
        stochastic_rounding: bool | None = None,
        rounding_seed: int = 0,
        groups: Sequence[Group] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(rounding_seed, numbers.Real) or rounding_seed % 1 != 0:
            raise ValueError(f"`rounding_seed` must be a whole number, but is {rounding_seed!r}.")
        super().__init__(*args, **kwargs)
        self.lazy = lazy
        self.state_dtype = rounding.check_state_dtype(state_dtype)
        self.stochastic_rounding, self.rounding_seed = stochastic_rounding, int(rounding_seed)
        self._private: Any = self._private_class(groups)
        if lazy or any(group.lazy for group in self._private.grouping.groups):
            if self._why_not_lazy:
                raise self._lazy_refusal()
            if self.use_ema:
                raise ValueError("`lazy=True` cannot go with `use_ema`, which visits every row.")
        for group in self._private.grouping.groups:
            self._check_group(group)

    @classmethod
    def _lazy_refusal(cls) -> ValueError:
        return ValueError(f"{cls.__name__} {cls._why_not_lazy}, so it has no `lazy=True`.")

    def _position(self, variable: AnyVariable) -> int:
        """Where it stands among the variables that the optimizer was built with."""
        raise NotImplementedError

    def _check_group(self, group: Group) -> None:
        """Refuses a setting that this class could not honour."""

    def _group(self, variable: AnyVariable) -> Group:
        return self._private.grouping.at(self._position(variable))

    def _is_lazy(self, variable: AnyVariable) -> bool:
        own = self._group(variable).lazy
        return self.lazy if own is None else own

    def _compact_dtype(self, variable: AnyVariable, slot: str | None) -> str | None:
        """None for a slot that has the dtype of the arithmetic."""
        if self.state_dtype and variable.dtype == "float64":
            raise ValueError(
                f"`state_dtype={self.state_dtype!r}` cannot go with float64 `{variable.name}`."
            )
        return None if slot in (*_ALWAYS_WIDE, *self._starts_at_weights) else self.state_dtype

    def _set_arguments(self, **arguments: object) -> None:
        """Keeps those that no stock class takes care of, as attributes and for the config."""
        self._private.arguments += arguments
        for name, value in arguments.items():
            setattr(self, name, value)

    def _rule_arguments(self) -> frozenset[str]:
        """The names that a user's rule has taken for its own arguments."""
        return frozenset()

    def _option(self, name: str) -> Any:
        """One of Keras's options for clipping and decay."""
        return None if name in self._rule_arguments() else getattr(self, name)

    def _option_in_use(self) -> str | None:
        """One that only the fused step can honour, as it was passed."""
        if self._private.grouping.groups:
            return "groups"
        used = (name for name in OPTIONS[:3] if getattr(self, name))
        return next((f"{name}={getattr(self, name)!r}" for name in used), None)

    def get_config(self) -> dict[str, Any]:
        """It has our options only where they are in use, so that stock can read it otherwise."""
        config = super().get_config()  # type: ignore[misc]
        config |= {name: getattr(self, name) for name in self._private.arguments}
        config |= {name: getattr(self, name) for name in OPTIONS if getattr(self, name)}
        if self.stochastic_rounding is False:
            config["stochastic_rounding"] = False
        if self._private.grouping.groups:
            config["variable_groups"] = self._private.grouping.to_config()
        exclusions = {k: v.to_config() for k, v in self._private.exclusions.items() if v}
        return config | ({"exclusions": exclusions} if exclusions else {})

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        config = dict(config)
        grouping, exclusions = config.pop("variable_groups", None), config.pop("exclusions", {})
        if grouping:
            config["groups"] = Grouping.groups_in(grouping)
        optimizer = super().from_config(config, custom_objects)  # type: ignore[misc]
        for option, saved in exclusions.items():
            optimizer._private.exclusions[option] = Exclusions.from_config(saved)
        return optimizer
