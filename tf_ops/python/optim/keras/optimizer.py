"""What our optimizers of Keras 3 and of Keras 2 share. Each owns an engine that takes its step."""

import inspect
import itertools
import numbers
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.optim.engine.algorithm import Algorithm
from tf_ops.python.optim.engine.engine import Engine, Memory
from tf_ops.python.optim.engine.exclusions import Exclusions
from tf_ops.python.optim.engine.groups import Group, Grouping
from tf_ops.python.optim.engine.roster import Roster
from tf_ops.python.optim.engine.settings import (
    Clip,
    Lazy,
    MovingAverage,
    Settings,
    checked_lazy,
    lazy_as_stored,
    lazy_to_store,
)
from tf_ops.python.optim.engine.slots import ACCUMULATOR, AVERAGE, Slot
from tf_ops.python.optim.engine.variables import AnyVariable, unwrap
from tf_ops.python.optim.keras.stored_state import StoredState
from tf_ops.python.runtime import warn
from tf_ops.python.runtime.types import Config, Scalar, Setting, TensorLike

OPTIONS = ("lazy", "state_dtype", "stochastic_rounding", "rounding_seed")
WAS_LAZY = "This model was saved while it was accelerated and lazy."
WHOLE_VARIABLES = "works on whole variables"


class KerasOptimizer(StoredState):
    """It goes before stock's `Optimizer`, and adds `OPTIONS` and `groups` to its keywords."""

    # Stock's.
    use_ema: bool
    ema_momentum: float
    ema_overwrite_frequency: int | None
    iterations: AnyVariable
    learning_rate: AnyVariable

    lazy: Lazy
    state_dtype: str | None
    stochastic_rounding: bool | None
    rounding_seed: int
    lazy_before_accelerate: Lazy | None = None  # None unless `accelerate` has had it.
    _memory: Memory
    _why_not_lazy: str | None = None
    _arguments: frozenset[str] = frozenset()  # Those that no stock class puts into the config.

    def __init__(
        self,
        *args: object,
        lazy: Lazy = False,
        state_dtype: str | tf.DType | None = None,
        stochastic_rounding: bool | None = None,
        rounding_seed: int = 0,
        groups: Sequence[Group] | None = None,
        **kwargs: object,
    ) -> None:
        if not isinstance(rounding_seed, numbers.Real) or rounding_seed % 1 != 0:
            raise ValueError(f"`rounding_seed` must be a whole number, but is {rounding_seed!r}.")
        super().__init__(*args, **kwargs)
        self.lazy, self.state_dtype = checked_lazy(lazy), _state_dtype(state_dtype)
        self.stochastic_rounding, self.rounding_seed = stochastic_rounding, int(rounding_seed)
        self._memory = Memory(Roster(groups))
        groups = self.engine.roster.grouping.groups
        if lazy or any(group.lazy for group in groups):
            self.check_fits_lazy()
        for group in groups:
            self._check_group(group)

    def take_over(self, variables: Sequence[AnyVariable]) -> None:
        """For a stock optimizer that has just been given this class. Its state stays where it is.

        Args:
            variables: A model's. They include all that it was built with.

        Raises:
            ValueError: If that state is not what this class would have made.
        """
        defaults = inspect.signature(KerasOptimizer).parameters
        vars(self).update({name: defaults[name].default for name in OPTIONS})
        self._memory = Memory(Roster(None))
        self._take_over_settings()
        if not self._is_built():
            return
        variables, engine = self._bind_built(variables), self.engine
        by_name = defaultdict(list)
        for array in reversed(self.variables):
            for name in self._names_of(array):
                by_name[name].append(array)
        for var, slot in itertools.product(
            variables, (AVERAGE, ACCUMULATOR, *engine.slots_to_build())
        ):
            found = by_name[self._slot_name(var, slot)]
            if found:
                array = found.pop()
                engine.slots.add(unwrap(var), self._as_stock_filled(slot, array), array)
        self._list_other_slots(variables)
        for array in self.variables:
            if array.dtype in ("float16", "bfloat16"):
                raise ValueError(f"it is built, and its state {array.name} has 16 bits.")
        for array in engine.slots.unlisted(self.variables):
            if len(array.shape):
                raise ValueError(f"it is built, and its state {array.name} is unknown to us.")

    @property
    def engine(self) -> Engine:
        return Engine(self._algorithm, self._settings, self._memory)

    def reset_rows(self, variable: AnyVariable, rows: TensorLike, values: TensorLike) -> None:
        """Sets some rows of a variable, and makes the optimizer forget that it trained them.

        Each slot of those rows returns to its first value, their averages become `values`, and
        gradients that were accumulated for them are dropped. It costs only what the rows cost.
        Call it between steps, eagerly or in a `tf.function`.

        Args:
            variable: One that the optimizer was built with.
            rows: A vector of indices of its first axis. Of a repeated index the last counts.
            values: The new weights: a row for each index, or one number for all.

        Raises:
            ValueError: If the optimizer's state mixes rows, as that of Adafactor, NovoGrad and
                Prodigy does.
        """
        self.engine.reset_rows(type(self).__name__, self.variables, variable, rows, values)

    def check_fits_lazy(self) -> None:
        self.check_may_be_lazy()
        if self.use_ema:
            raise ValueError("`lazy=True` cannot go with `use_ema`, which visits every row.")

    @classmethod
    def check_may_be_lazy(cls) -> None:
        if cls._why_not_lazy:
            raise ValueError(f"{cls.__name__} {cls._why_not_lazy}, so it has no `lazy=True`.")

    # What each class provides.

    def _algorithm(self) -> Algorithm:
        raise NotImplementedError

    def _check_group(self, group: Group) -> None:
        """Refuses a setting that this class could not honour."""

    def _list_other_slots(self, variables: Sequence[AnyVariable]) -> None:
        """Adds to the engine's table what stock's build makes without our hook."""

    # What each Keras provides.

    def _take_over_settings(self) -> None:
        raise NotImplementedError

    def _bind_built(self, variables: Sequence[AnyVariable]) -> list[AnyVariable]:
        """Gives the engine the variables that stock's build got, and returns those."""
        raise NotImplementedError

    def _slot_name(self, variable: AnyVariable, slot: Slot) -> str:
        """One of the `_names_of` the array that stock's build makes."""
        raise NotImplementedError

    def _as_stock_filled(self, slot: Slot, array: AnyVariable) -> Slot:
        """With its first value as stock's build has rounded it."""
        return slot

    def _names_of(self, array: AnyVariable) -> list[str]:
        return [array.name]

    def _settings(self) -> Settings:
        raise NotImplementedError

    def _now(self, value: Setting) -> Scalar:
        """This step's value of a number, a variable, a schedule or a callable."""
        raise NotImplementedError

    # For both.

    def _shared_settings(self) -> Config:
        decay = self._option("weight_decay")
        has_decay = decay != 0 if isinstance(decay, numbers.Real) else decay is not None
        average = MovingAverage(self.ema_momentum, self.ema_overwrite_frequency)
        return {
            "steps": unwrap(self.iterations),
            "learning_rate": unwrap(self.learning_rate),
            # A Python float rounds to float32, as in stock.
            "weight_decay": tf.cast(self._now(decay), tf.float64) if has_decay else None,
            "clip": self._clip(),
            "moving_average": average if self.use_ema else None,
            "lazy": checked_lazy(self.lazy),
            "compact_state": bool(self.state_dtype),
            "stochastic_rounding": self.stochastic_rounding,
            "rounding_seed": self.rounding_seed,
        }

    def _option(self, name: str) -> Any:
        """One of Keras's options for clipping and decay."""
        return getattr(self, name)

    def _clip(self) -> Clip | None:
        """The first that is set."""
        for kind in ("clipnorm", "global_clipnorm", "clipvalue"):
            limit = self._option(kind)
            if limit and limit > 0:
                return Clip(kind, unwrap(limit))
        return None

    def _compact_dtype(self, variable: AnyVariable, slot: Slot) -> str | None:
        """None for a slot that has the dtype of the arithmetic."""
        if self.state_dtype and variable.dtype == "float64":
            raise ValueError(
                f"`state_dtype={self.state_dtype!r}` cannot go with float64 `{variable.name}`."
            )
        return None if slot.is_wide else self.state_dtype

    def _set_arguments(self, **arguments: object) -> None:
        """Keeps those that no stock class takes care of, as attributes and for the config."""
        self._arguments = self._arguments.union(arguments)
        for name, value in arguments.items():
            setattr(self, name, value)

    def get_config(self) -> Config:
        """It has our options only where they are in use, so that stock can read it otherwise."""
        config, roster = super().get_config(), self.engine.roster  # type: ignore[misc]
        config |= {name: getattr(self, name) for name in sorted(self._arguments)}
        config |= {name: getattr(self, name) for name in OPTIONS if getattr(self, name)}
        if "lazy" in config:
            config["lazy"] = lazy_to_store(self.lazy)
            if self.lazy_before_accelerate is not None:
                config["lazy_before_accelerate"] = self.lazy_before_accelerate
        if self.stochastic_rounding is False:
            config["stochastic_rounding"] = False
        if roster.grouping.groups:
            config["variable_groups"] = roster.grouping.to_config()
        exclusions = {
            option: each.to_config() for option, each in roster.exclusions.items() if each
        }
        return config | ({"exclusions": exclusions} if exclusions else {})

    @classmethod
    def from_config(cls, config: Config, custom_objects: Config | None = None) -> "KerasOptimizer":
        config = dict(config)
        grouping, exclusions = config.pop("variable_groups", None), config.pop("exclusions", {})
        if "lazy" in config:
            config["lazy"] = lazy_as_stored(config["lazy"])
        if grouping:
            config["groups"] = Grouping.groups_in(grouping)
        lazy_before = config.pop("lazy_before_accelerate", None)
        optimizer = super().from_config(config, custom_objects)  # type: ignore[misc]
        if lazy_before is not None:
            optimizer.lazy_before_accelerate = lazy_before
            if private_keras.model_in_transit() is not None:
                call = f"tf_ops.accelerate(model, lazy={optimizer.lazy!r})"
                warn.once(optimizer, f"{WAS_LAZY} To train on as it did, call `{call}`.")
        for option, saved in exclusions.items():
            optimizer.engine.roster.exclusions[option] = Exclusions.from_config(saved)
        return optimizer


def _state_dtype(dtype: str | tf.DType | None) -> str | None:
    """None for the default, which is float32 or, for such weights, float64."""
    name = getattr(dtype, "name", dtype)
    if name not in (None, "float32", "bfloat16"):
        raise ValueError(
            f'`state_dtype` must be "bfloat16", "float32" or None, but is {dtype!r}. '
            "(float16 has too little range for squared gradients.)"
        )
    return None if name == "float32" else name
