"""Makes a model's optimizers ours without replacing them, so that references to them still hold.

A twin has its stock class's fields and state. So the object only takes the twin's class.
"""

import contextlib
import importlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import keras

from tf_ops.python.compat import private_keras
from tf_ops.python.compat.overrides import overridden, package_of
from tf_ops.python.convert import steps
from tf_ops.python.convert.optimizers import is_keras_2, is_ours
from tf_ops.python.convert.report import Report
from tf_ops.python.optim.engine.settings import Lazy
from tf_ops.python.optim.keras.optimizer import KerasOptimizer
from tf_ops.python.optim.keras3.loss_scale import LossScaleOptimizer
from tf_ops.python.optim.keras3.nesting import is_multi
from tf_ops.python.optim.keras3.schedule_free import ScheduleFreeAdamW
from tf_ops.python.optim.keras3.wrappers import SWA
from tf_ops.python.runtime import twins


def optimizers_of(model: keras.Model) -> list[Any]:
    """Each that the model has as an attribute or in a list, and all that those hold.

    A `train_step` of its own may also use those of the models inside it.
    """
    is_own = package_of(steps.own_step(model, "train_step")) not in ("keras", "tf_keras")
    owners = [model, *(private_keras.layers_within(model) if is_own else [])]
    values = (x for owner in owners for value in vars(owner).values() for x in _items(value))
    given = [*keras.tree.flatten(model.optimizer), *filter(_is_optimizer, values)]
    found = (inner for each in given for inner in _within(each, model))
    return list({id(each): each for each in found}.values())


def members_of(model: keras.Model) -> list[Any]:
    """Those of its optimizers that hold no others."""
    return [each for each in optimizers_of(model) if not _held_by(each, model)]


def _items(value: object) -> Iterable[object]:
    if isinstance(value, Mapping):
        return value.values()
    return value if isinstance(value, list | tuple) else [value]


def _is_optimizer(value: object) -> bool:
    return isinstance(value, keras.Optimizer) or (
        is_keras_2(value) and hasattr(value, "apply_gradients")
    )


def _within(optimizer: Any, model: keras.Model) -> Iterator[Any]:
    yield optimizer
    for each in _held_by(optimizer, model):
        yield from _within(each, model)


def _held_by(optimizer: Any, model: keras.Model) -> list[Any]:
    """TensorFlow Recommenders' CompositeOptimizer has `optimizers` too."""
    if hasattr(type(optimizer), "inner_optimizer") or "inner_optimizer" in vars(optimizer):
        return [optimizer.inner_optimizer]
    if is_multi(optimizer) and not optimizer.optimizers:  # A function names them in the build.
        return list(map(private_keras.optimizer_map(optimizer), model.trainable_variables))
    return list(optimizer.optimizers) if hasattr(type(optimizer), "optimizers") else []


def convert(model: keras.Model, lazy: Lazy, report: Report, undo: contextlib.ExitStack) -> None:
    """`undo` gets what would take each change back."""
    if is_keras_2(model):
        for front_end in ("keras2", "legacy"):
            importlib.import_module(f"tf_ops.python.optim.{front_end}.twins")
    for optimizer in reversed(optimizers_of(model)):  # What a wrapper holds comes before it.
        undo.callback(_restore, optimizer, type(optimizer), dict(vars(optimizer)))
        if type(optimizer) is keras.optimizers.LossScaleOptimizer:
            _convert_loss_scaling(optimizer, model, report)
        elif not _held_by(optimizer, model):
            _convert(optimizer, model, report)
            _set_lazy(optimizer, lazy, report)
        if isinstance(optimizer, ScheduleFreeAdamW | SWA):
            report.left(
                "validation",
                f"It sees the weights, and not the averages of {type(optimizer).__name__}.",
                "Pass tf_ops.callbacks.SwapAverages() to fit.",
            )


def _restore(optimizer: object, cls: type, attributes: dict[str, object]) -> None:
    object.__setattr__(optimizer, "__class__", cls)
    vars(optimizer).clear()
    vars(optimizer).update(attributes)


def _convert_loss_scaling(optimizer: Any, model: keras.Model, report: Report) -> None:
    members = (x for x in _within(optimizer, model) if not _held_by(x, model))
    if all(map(is_ours, members)) and not overridden(
        optimizer, ["apply", *private_keras.LOSS_SCALE_HOOKS]
    ):
        object.__setattr__(optimizer, "__class__", LossScaleOptimizer)
        report.changed("loss scaling", "It checks and unscales inside the update.")


def _convert(optimizer: Any, model: keras.Model, report: Report) -> None:
    cls, before = type(optimizer), dict(vars(optimizer))
    part, twin = f"optimizer {cls.__name__}", twins.ours_for(cls)
    if is_ours(optimizer):
        return report.left(part, "It is tf_ops' already.")
    if twin is None:
        advice = "Compile with a class of tf_ops, or write its update with tf_ops.rule."
        return report.left(part, "tf_ops has no twin of this class.", advice)
    object.__setattr__(optimizer, "__class__", twin)
    if isinstance(optimizer, KerasOptimizer):
        try:
            optimizer.take_over(model.weights)
        except ValueError as error:
            _restore(optimizer, cls, before)
            return report.left(
                part, f"Stock's stays, since {error}", "Compile again, and then accelerate."
            )
    report.changed(
        part, " ".join(["It is tf_ops' twin now, with its state.", *_corrections(optimizer, model)])
    )


def _corrections(optimizer: Any, model: keras.Model) -> Iterator[str]:
    """Where it may now give other numbers than stock's. docs/differences.md has them all."""
    if isinstance(optimizer, keras.Optimizer):
        yield "It sums the gradients of repeated ids, where stock squares and clips each alone."
        if optimizer.engine.roster.exclusions["decay"]:
            yield "An exclusion from decay that matches no name is tried on paths."
        if optimizer.gradient_accumulation_steps:
            yield "It keeps accumulated gradients that stock would drop."
        if model.distribute_strategy.num_replicas_in_sync > 1:
            yield "Any clipping acts on the sum over replicas."
    elif isinstance(optimizer, KerasOptimizer) and type(optimizer).__name__ == "Nadam":
        yield "Its momentum advances once a step, and not once for each variable."
    if isinstance(optimizer, ScheduleFreeAdamW):
        yield "It is the paper's algorithm, which stock's is not."
    if getattr(optimizer, "use_ema", False):
        yield "Its averages hold only weights that training started at or reached."
    if any(var.dtype in ("float16", "bfloat16") for var in model.trainable_weights if model.built):
        yield "It rounds 16-bit weights stochastically."


def _set_lazy(optimizer: Any, lazy: Lazy, report: Report) -> None:
    """A laziness that the user gave the optimizer stays. One that an earlier call gave it goes."""
    part = f"lazy {type(optimizer).__name__}"
    try:
        if not isinstance(optimizer, KerasOptimizer):
            raise ValueError("Only those of tf_ops.optimizers and tf_ops.keras2 can be lazy.")
        if "lazy" in optimizer.engine.algorithm().own_arguments:
            raise ValueError("Its rule has an argument `lazy` of its own.")
        if lazy:
            optimizer.check_fits_lazy()
    except ValueError as error:
        if lazy:
            report.left(
                part, f"Its steps stay exact. {error}", "Compile with an optimizer such as Adam."
            )
        return
    if optimizer.lazy_before_accelerate is None:
        optimizer.lazy_before_accelerate = optimizer.lazy
    optimizer.lazy = lazy or optimizer.lazy_before_accelerate
    if optimizer.lazy:
        others = "never change" if optimizer.lazy == "strict" else "get decay and L2 by turns"
        report.changed(part, f"Only a table's rows in the batch take a step. The others {others}.")
