"""The arguments, slots and config that all our Keras 3 optimizers share."""

import inspect
import numbers
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.optim.keras3 import averaging, rounding
from tf_ops.python.optim.keras3.exclusions import Exclusions
from tf_ops.python.optim.keras3.groups import Group, Grouping
from tf_ops.python.optim.keras3.variables import AnyVariable, key, unwrap
from tf_ops.python.runtime.distribute import local_values
from tf_ops.python.runtime.types import Scalar, Setting, Variables

OPTIONS = ("lazy", "state_dtype", "stochastic_rounding", "rounding_seed")  # Those that stock lacks.
BASE_OPTIONS = frozenset(
    inspect.signature(keras.optimizers.SGD).parameters.keys()
    & inspect.signature(keras.optimizers.Lion).parameters.keys()  # What two unlike ones both take.
)
_OPTIONS_DOC = """
Beside Keras's base options, it takes these keywords:
    lazy: Only the rows in a sparse gradient change. Not for optimizers that measure whole
        variables, nor with `use_ema`.
    groups: A list of `Group`s, which give some variables other settings.
    state_dtype: "bfloat16" halves the slots, which then round stochastically.
    stochastic_rounding: Whether bfloat16 weights round so, which lets small updates add up.
    rounding_seed: Another seed gives other noise for both.
"""


class _Private:
    """What Keras and tf.train.Checkpoint must not track, lest saved state differ from stock's."""

    def __init__(self) -> None:
        self.slots: dict[tuple[int, str], Any] = {}  # By the variable's id and the slot's name.
        self.arguments: list[str] = []  # Those that no stock class takes care of.
        self.grouping = Grouping()
        self.pending_rows: dict[int, Any] = {}  # For accumulation, by the variable's id.
        self.exclusions = {"decay": Exclusions()}  # By what they exclude from.
        self.slot_dtype: str | None = None  # Of the slot that is being made, if it is compact.


class OptimizerState(private_keras.DecayHooks):
    """Adds `OPTIONS` to Keras's base options."""

    built: bool
    lazy: bool
    state_dtype: str | None
    stochastic_rounding: bool
    rounding_seed: int
    _private: _Private
    _elementwise = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """A twin's signature is stock's, so only its docstring can show our options to `help`."""
        super().__init_subclass__(**kwargs)
        if cls.__doc__:
            cls.__doc__ = f"{inspect.cleandoc(cls.__doc__)}\n{_OPTIONS_DOC}"

    def __init__(
        self,
        *args: Any,
        lazy: bool = False,
        state_dtype: Any = None,
        stochastic_rounding: bool = False,
        rounding_seed: int = 0,
        groups: Sequence[Group] | None = None,
        **kwargs: Any,
    ) -> None:
        if keras.backend.backend() != "tensorflow":
            raise RuntimeError(
                f"tf_ops needs Keras's TensorFlow backend, not {keras.backend.backend()!r}. "
                "Set KERAS_BACKEND=tensorflow."
            )
        if not isinstance(rounding_seed, numbers.Real) or rounding_seed % 1 != 0:
            raise ValueError(f"`rounding_seed` must be a whole number, but is {rounding_seed!r}.")
        super().__init__(*args, **kwargs)
        self.lazy = lazy
        self.state_dtype = rounding.check_state_dtype(state_dtype)
        self.stochastic_rounding, self.rounding_seed = stochastic_rounding, int(rounding_seed)
        self._private = _Private()
        self._private.grouping = Grouping(groups)
        if lazy or any(group.lazy for group in self._private.grouping.groups):
            if not self._elementwise:
                raise ValueError(
                    f"{type(self).__name__} works on whole variables, so it has no `lazy=True`."
                )
            if self.use_ema:
                raise ValueError("`lazy=True` cannot go with `use_ema`, which visits every row.")
        for group in self._private.grouping.groups:
            self._check_group(group)

    def _check_group(self, group: Group) -> None:
        """Refuses a setting that this class could not honour."""

    def _group(self, variable: AnyVariable) -> Group:
        return self._private.grouping.at(private_keras.position(self, variable))

    def _is_lazy(self, variable: AnyVariable) -> bool:
        own = self._group(variable).lazy
        return self.lazy if own is None else own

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

    def _now(self, value: Setting) -> Scalar:
        """This step's value of a number, a variable, a schedule or a callable."""
        if isinstance(value, keras.optimizers.schedules.LearningRateSchedule):
            return value(private_keras.calls(self).value)
        return unwrap(value() if callable(value) else value)

    def _scheduled(self, lr: Scalar) -> Scalar:
        """This step's rate, for a class that has a schedule of its own."""
        return lr

    def _keras_variable(self, variable: AnyVariable) -> AnyVariable:
        """What the optimizer was built with, given any handle on it."""
        return private_keras.built_variables(self)[private_keras.position(self, variable)]

    def _own_variable(self, variable: AnyVariable) -> tf.Variable:
        return unwrap(self._keras_variable(variable))

    def _built_variables(self, but: Variables = ()) -> list[tf.Variable]:
        omitted = set(map(id, but))
        everything = map(unwrap, private_keras.built_variables(self))
        return [var for var in everything if id(var) not in omitted]

    def add_variable(
        self, shape: Any, initializer: Any = "zeros", dtype: Any = None, **kwargs: Any
    ) -> Any:
        if self._private.slot_dtype or dtype in ("float16", "bfloat16"):
            dtype = self._private.slot_dtype or "float32"
        return super().add_variable(shape, initializer, dtype, **kwargs)

    def add_variable_from_reference(
        self, reference_variable: AnyVariable, name: str | None = None, initializer: Any = "zeros"
    ) -> Any:
        if name == "average":  # What reads it before the first step then gets the weights.
            initializer = copy_of(reference_variable)
        self._private.slot_dtype = rounding.slot_dtype(self.state_dtype, reference_variable, name)
        try:
            slot = super().add_variable_from_reference(reference_variable, name, initializer)
        finally:
            self._private.slot_dtype = None
        self._private.slots[id(unwrap(reference_variable)), name or ""] = slot
        return slot

    def _slot(self, var: tf.Variable, name: str) -> tf.Variable:
        return self._private.slots[id(var), name].value

    def _has_slot(self, var: tf.Variable, name: str) -> bool:
        return (id(var), name) in self._private.slots

    def _is_excluded(self, variable: AnyVariable) -> bool:
        return private_keras.position(self, variable) in self._private.exclusions["decay"].positions

    def build(self, variables: Sequence[AnyVariable]) -> None:
        if self.stochastic_rounding and any(var.dtype == "float16" for var in variables):
            raise ValueError("`stochastic_rounding=True` is for bfloat16 weights, not float16.")
        super().build(variables)
        for option, exclusions in self._private.exclusions.items():
            exclusions.resolve(variables, option)
        self._private.grouping.resolve(variables)

    def finalize_variable_values(self, var_list: Sequence[AnyVariable]) -> None:
        """Sets the variables to their moving averages, once a step has filled those."""
        if not private_keras.has_own_overwrite(self):
            averaging.finalize(self, list(map(unwrap, var_list)))
        elif self.built and private_keras.calls(self).value > 0:
            super().finalize_variable_values(var_list)

    def exclude_from_weight_decay(
        self, var_list: Sequence[AnyVariable] | None = None, var_names: Sequence[str] | None = None
    ) -> None:
        """Excludes variables from weight decay. Call it before the optimizer is built.

        Args:
            var_list: Variables.
            var_names: Regular expressions. One that is found in no variable's name, such as
                `"kernel"`, is searched in their paths, such as `"dense_1/kernel"`.
        """
        if self.built:  # Keras 3.12 does not notice.
            raise ValueError("Call `exclude_from_weight_decay` before the optimizer is built.")
        super().exclude_from_weight_decay(var_list, var_names)
        self._private.exclusions["decay"] = Exclusions(map(key, var_list or []), var_names)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config() | {
            name: getattr(self, name) for name in self._private.arguments
        }
        if callable(self.weight_decay):
            config["weight_decay"] = keras.saving.serialize_keras_object(self.weight_decay)
        # Only where they are in use, so that stock can read the config otherwise.
        exclusions = {option: each.to_config() for option, each in self._private.exclusions.items()}
        if exclusions == {"decay": Exclusions().to_config()}:
            exclusions = {}
        extras = {name: getattr(self, name) for name in OPTIONS} | {"exclusions": exclusions}
        if self._private.grouping.groups:
            extras["variable_groups"] = self._private.grouping.to_config()
        return config | {name: value for name, value in extras.items() if value}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        config = dict(config)
        exclusions = config.pop("exclusions", {})
        if isinstance(config.get("weight_decay"), dict):
            config["weight_decay"] = keras.saving.deserialize_keras_object(
                config["weight_decay"], custom_objects
            )
        grouping = config.pop("variable_groups", None)
        if grouping:
            config["groups"] = Grouping.groups_in(grouping)
        optimizer = super().from_config(config, custom_objects)
        if grouping:
            optimizer._private.grouping.restore(grouping)
        for option, saved in exclusions.items():
            optimizer._private.exclusions[option] = Exclusions.from_config(saved)
        return optimizer


def copy_of(variable: AnyVariable) -> Any:
    """An initializer that gives the variable's value, or zeros if it has none yet.

    An assignment after the build would overwrite what a checkpoint restores during the build.
    """

    def initialize(shape: Any, dtype: Any = None) -> tf.Tensor:
        var = unwrap(variable)
        with tf.init_scope():
            if tf.executing_eagerly() and local_values(var)[0].is_initialized():
                return tf.cast(tf.convert_to_tensor(var), dtype)
            return tf.zeros(shape, dtype)

    return initialize
