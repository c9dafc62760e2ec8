"""What `accelerate` does to a model's tables within a step: their penalties and their lookups."""

import contextlib
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras, private_tf
from tf_ops.python.compat.overrides import package_of
from tf_ops.python.convert import in_place, steps
from tf_ops.python.convert.lookups import Lookups
from tf_ops.python.convert.optimizers import is_keras_2
from tf_ops.python.optim.engine.penalty import Penalty
from tf_ops.python.optim.engine.variables import AnyVariable, unwrap
from tf_ops.python.optim.keras.optimizer import KerasOptimizer
from tf_ops.python.runtime import devices, warn
from tf_ops.python.runtime.xla import decline_xla_for

TABLES = "tables"  # The name of its wrapping.


class Tables:
    """It decides anew for each trace, since the model may have been built or compiled since.

    Args:
        repeat: Accelerates a copy of the model.
    """

    def __init__(
        self, model: keras.Model, repeat: Callable[[keras.Model], object] | None = None
    ) -> None:
        self._model, self._repeat = model, repeat
        self._is_in_a_step = False
        self.stock, self.private = _modules_for(model)

    def layers(self) -> list[keras.Layer]:
        return [self._model, *private_keras.layers_within(self._model)]

    def repeat_on(self, copy: keras.Model) -> None:
        if self._repeat:
            self._repeat(copy)

    @contextlib.contextmanager
    def around(self, data: object, training: bool) -> Iterator[None]:
        """Where one step calls the other, the outer one decides."""
        if tf.executing_eagerly() or self._is_in_a_step:
            yield
            return
        if devices.is_gpu(None):
            decline_xla_for(data)
        members, penalties = in_place.members_of(self._model), list[Penalty]()
        sampling = next(filter(is_lazy, members), None) if training else None

        def replace(
            layer: keras.Layer, variable: AnyVariable, regularizer: object
        ) -> tf.Tensor | None:
            l2 = self.l2_of(regularizer) if self.is_table(layer) and _fits(variable) else None
            if l2 is None or tf.executing_eagerly():
                return None
            penalties.append(Penalty(unwrap(variable), l2))
            return penalties[-1].value(sampling and unwrap(sampling.iterations))

        with contextlib.ExitStack() as stack:
            self._is_in_a_step = True
            stack.callback(setattr, self, "_is_in_a_step", False)
            if not self.why_penalties_stay():
                stack.enter_context(self.private.replacing_regularizers(self.layers(), replace))
            if not self.why_lookups_stay(training):
                stack.enter_context(Lookups(self.layers(), self.stock, training).replacing())
            yield
        if training and all(isinstance(each, KerasOptimizer) for each in members):
            self._warn_of_dense_gradients(penalties)

    def _warn_of_dense_gradients(self, penalties: list[Penalty]) -> None:
        for var in (each.var for each in penalties if each.is_computed_densely()):
            if any(unwrap(each) is var for each in self._model.trainable_weights):
                return warn.once(
                    self._model,
                    f"The L2 penalty of {var.name} stays in its gradient, which is dense and slow. "
                    "The step uses that gradient for something else, changes it or the table, or "
                    "gives it to a stock optimizer. To clip, use the optimizer's own options.",
                )

    def is_table(self, layer: keras.Layer) -> bool:
        """Whether its matrices may be tables. Those of a user's own layer may."""
        if isinstance(layer, self.stock.layers.Embedding):
            return not (getattr(layer, "tie_weights", False) or getattr(layer, "lora_rank", None))
        return package_of(type(layer)) not in ("keras", "tf_keras")

    def regularizers_of(self, layer: keras.Layer) -> list[object]:
        """Those of its matrices. One that we cannot take for its dtype's sake is given as None."""
        if not layer.built:
            return list(filter(None, [getattr(layer, "embeddings_regularizer", None)]))
        pairs = self.private.regularized(layer)
        return [each if _fits(var) else None for var, each in pairs if len(var.shape) == 2]

    def moves_a_penalty(self) -> bool:
        found = (
            x for layer in filter(self.is_table, self.layers()) for x in self.regularizers_of(layer)
        )
        return any(self.l2_of(each) is not None for each in found)

    def l2_of(self, regularizer: Any) -> float | None:
        """None unless it is stock's L2 with a fixed coefficient, or a stock regularizer of zero."""
        stock = self.stock.regularizers
        is_stock = type(regularizer) in (stock.L1, stock.L2, stock.L1L2)
        l1, l2 = (unwrap(getattr(regularizer, name, 0)) for name in ("l1", "l2"))
        return float(l2) if is_stock and not any(map(tf.is_tensor, (l1, l2))) and l1 == 0 else None

    def why_penalties_stay(self) -> tuple[str, str] | None:
        """The reason, and the cure."""
        members = in_place.members_of(self._model)
        if not any(isinstance(each, KerasOptimizer) for each in members):
            return (
                "The optimizer cannot take it over.",
                "Compile with one that has a twin, and is not legacy.",
            )
        if all(x.engine.algorithm().apply for x in members if isinstance(x, KerasOptimizer)):
            return "This optimizer needs the dense gradient.", "Give the tables another optimizer."
        if is_keras_2(self._model) and hasattr(type(self._model.optimizer), "inner_optimizer"):
            return (
                "Keras 2's loss scaling needs the whole gradient.",
                "Use mixed_bfloat16, or a Group with l2.",
            )
        if not private_tf.is_default(self._model.distribute_strategy):
            return (
                "A strategy sums the whole gradient.",
                "Replace the regularizer by a Group with l2.",
            )
        return self._why_nothing_is_traced()

    def why_lookups_stay(self, training: bool = True) -> tuple[str, str] | None:
        """Our gradient has each id once, which only code that sums repeats cannot tell."""
        model, members = self._model, in_place.members_of(self._model)
        name, by_hand = "train_step" if training else "test_step", "Use tf_ops' EmbedReduce layer."
        if not self.has_known_step(training):
            return f"The model's own {name} may depend on the form of the gradient.", by_hand
        if not all(isinstance(each, KerasOptimizer) for each in members):
            return "A legacy or stock optimizer may depend on the form of the gradient.", by_hand
        clips = (
            getattr(x, name, None)
            for x in members
            for name in ("clipnorm", "clipvalue", "global_clipnorm")
        )
        if is_keras_2(model) and any(clips):
            return "Keras 2 clips the gradient of each id alone.", by_hand
        if not private_tf.is_default(model.distribute_strategy):
            return "The model has a distribution strategy.", by_hand
        if model.jit_compile:
            return "XLA fuses stock's lookup with its pooling.", ""
        return self._why_nothing_is_traced()

    def has_known_step(self, training: bool) -> bool:
        """Whether it is one that hands the tape's gradients to the optimizer as they are."""
        step = steps.own_step(self._model, "train_step" if training else "test_step")
        return package_of(step) in ("keras", "tf_keras", "tensorflow_recommenders")

    def _why_nothing_is_traced(self) -> tuple[str, str] | None:
        if self._model.run_eagerly:
            return "The model runs eagerly.", "Compile without run_eagerly."
        return None


def is_lazy(optimizer: object) -> bool:
    if not isinstance(optimizer, KerasOptimizer):
        return False
    return bool(
        optimizer.lazy or any(each.lazy for each in optimizer.engine.roster.grouping.groups)
    )


def _fits(variable: AnyVariable) -> bool:
    shape = tf.TensorShape(variable.shape)
    is_matrix = shape.rank == 2 and shape.is_fully_defined() and shape.num_elements() > 0
    return is_matrix and unwrap(variable).dtype in ("float32", "float64")


def _modules_for(model: keras.Model) -> tuple[ModuleType, ModuleType]:
    """Its Keras, and our module of that one's private names."""
    if not is_keras_2(model):
        return keras, private_keras
    import tf_keras

    from tf_ops.python.compat import private_tf_keras

    return tf_keras, private_tf_keras
