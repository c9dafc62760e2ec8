"""One call that makes a compiled Keras model train with all of tf_ops."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable

import keras

from tf_ops.python.compat import private_keras
from tf_ops.python.convert import in_place, losses, steps
from tf_ops.python.convert.head import HEAD, FusedHead
from tf_ops.python.convert.lookups import Lookups
from tf_ops.python.convert.optimizers import is_keras_2
from tf_ops.python.convert.report import Report, listed
from tf_ops.python.convert.retrieval import RETRIEVAL, Tasks
from tf_ops.python.convert.tables import TABLES, Tables, is_lazy
from tf_ops.python.nn.head.layers import REFUSAL, CannotFuse
from tf_ops.python.nn.id_map.layer import Dynamic
from tf_ops.python.optim.engine.settings import Lazy, checked_lazy
from tf_ops.python.runtime import copy_on_read, devices

FEWEST_CLASSES = 4000  # Below that, a fused head is no faster than our loss alone.


def accelerate(model: keras.Model, lazy: Lazy = False) -> Report:
    """Makes a compiled model train faster, in place. Call it once, after `compile`.

    The optimizer becomes our twin and keeps its state. The loss, the last layer, pooled lookups and
    the L2 penalty of tables run on our kernels, wherever that gains and gives the same result.
    Predictions and saved layers do not change. Call it again on a model that you load.

    Args:
        model: Of Keras 3 or Keras 2, built or not. It may have its own `train_step`.
        lazy: True steps only a table's rows that are in the batch, and regularizes the others by
            turns. That is much faster on large tables, but another algorithm. "strict" never
            changes the others.

    Returns:
        A report of what changed, what was left and why. Print it.

    Raises:
        ValueError: If the model is not compiled. After any error the model is unchanged.

    Example:
        >>> table = keras.layers.Embedding(1000, 8, embeddings_regularizer="l2")
        >>> model = keras.Sequential([table, keras.layers.Dense(1)])
        >>> model.compile("adam", "mse")
        >>> [entry.changed for entry in tf_ops.accelerate(model).entries][:2]
        [True, True]
    """
    if not (isinstance(model, keras.Model) or (is_keras_2(model) and hasattr(model, "fit"))):
        raise TypeError(f"`model` must be a Keras model, but is a {type(model).__name__}.")
    if getattr(model, "optimizer", None) is None:
        raise ValueError("Compile the model with an optimizer, and then call `accelerate`.")
    lazy, report = checked_lazy(lazy), Report()
    with contextlib.ExitStack() as undo:
        undo.callback(steps.snapshot(model))
        in_place.convert(model, lazy, report, undo)
        wrap_steps(model, report, functools.partial(accelerate, lazy=lazy))
        tables = Tables(model)
        _report_penalties(model, tables, report)
        _report_lookups(tables, report)
        _report_settings(model, tables, report)
        if is_keras_2(model):
            tables.private.store_optimizer_as_it_is(model)
            Tasks(model).report(report)
        else:
            _end_copy_on_read(model, report)
            _convert_losses(model, report)
        undo.pop_all()
    return report


def wrap_steps(
    model: keras.Model, report: Report, repeat: Callable[[keras.Model], object] | None = None
) -> None:
    steps.wrap(model, TABLES, Tables(model, repeat))
    if is_keras_2(model):
        steps.wrap(model, RETRIEVAL, Tasks(model))
    present = steps.wrappings_of(model).get(HEAD)
    if is_keras_2(model) or (isinstance(present, FusedHead) and present.fewest_classes is None):
        return
    try:
        head = FusedHead(model, FEWEST_CLASSES)
    except CannotFuse as error:
        steps.wrap(model, HEAD, None)
        if any(map(losses.is_sparse_cross_entropy, _losses_of(model))):
            reason = str(error).removeprefix(REFUSAL)
            report.left("head", f"The last layer is not fused with the loss, since {reason}")
        return
    steps.wrap(model, HEAD, head)
    if_it_ends = f", if a last layer of {FEWEST_CLASSES} classes or more feeds only the loss"
    proviso = "" if head.layer else if_it_ends
    note = f"The last layer is computed with the loss, without forming the logits{proviso}."
    report.changed("head", note)


def _losses_of(model: keras.Model) -> list[object]:
    return keras.tree.flatten(private_keras.compiled_objective(model)[0])


def _convert_losses(model: keras.Model, report: Report) -> None:
    if any(losses.twin_or_same(each) is not each for each in _losses_of(model)):
        private_keras.replace_losses(model, losses.twin_or_same)
        report.changed("loss", "The cross-entropy runs on our kernel.")


def _end_copy_on_read(model: keras.Model, report: Report) -> None:
    """Keras 3's Embedding reads its table whole, which in that mode is a copy."""
    layers = private_keras.layers_within(model)
    for layer in (each for each in layers if isinstance(each, keras.layers.Embedding)):
        for var in filter(copy_on_read.is_on, (each.value for each in layer.trainable_weights)):
            copy_on_read.switch_off(var)
            report.changed("copy-on-read", "A read of a table copied it, and no longer does.")


def _report_penalties(model: keras.Model, tables: Tables, report: Report) -> None:
    moved, zero, others = list[str](), list[str](), list[str]()
    for layer in filter(tables.is_table, tables.layers()):
        for regularizer in tables.regularizers_of(layer):
            l2 = tables.l2_of(regularizer)
            (others if l2 is None else moved if l2 else zero).append(layer.name)
    if others:
        note = "It makes the gradient dense. Only a fixed L2 on 32 or 64 bits can move."
        report.left(f"regularizer of {listed(others)}", note, "Use L2, or weight decay.")
    obstacle = tables.why_penalties_stay()
    if obstacle and moved + zero:
        report.left(f"regularizer of {listed(moved + zero)}", *obstacle)
        return
    proviso = (
        ""
        if tables.has_known_step(True)
        else " if your train_step hands it to the optimizer unchanged"
    )
    if moved:
        note = f"It moves into the update, and no longer makes the gradient dense{proviso}."
        if any(map(is_lazy, in_place.members_of(model))):
            note += (
                " The training log estimates a large table's penalty from a fresh sample of its "
                "rows in each step. evaluate is exact."
            )
        report.changed(f"L2 of {listed(moved)}", note)
    if zero:
        note = f"It is zero, and no longer makes a gradient dense{proviso}."
        report.changed(f"regularizer of {listed(zero)}", note)


def _report_lookups(tables: Tables, report: Report) -> None:
    layers, obstacle = tables.layers(), tables.why_lookups_stay()
    lookups, left = Lookups(layers, tables.stock), defaultdict(list)
    for layer in (each for each in layers if isinstance(each, tables.stock.layers.Embedding)):
        if getattr(layer, "tie_weights", False):
            left["It is tied to the output, so its gradient is dense.", ""].append(layer.name)
        elif reason := lookups.why_left(layer):
            left[reason].append(layer.name)
    pools = [*lookups.averages, *lookups.reductions] if lookups.embeddings else []
    mixed = [
        x
        for x in lookups.embeddings
        if tables.stock is keras and x.compute_dtype != x.variable_dtype
    ]
    changes = [
        (lookups.reducing, "It looks up and pools in one op, unless sparse ids have weights."),
        (pools, "Where it gets the rows of an Embedding directly, it pools them in the lookup."),
        (mixed, "It casts the rows that it looks up, and no longer the whole table."),
    ]
    for changed, note in changes:
        if changed and obstacle:
            left[obstacle] += [each.name for each in changed]
        elif changed:
            report.changed(listed([each.name for each in changed]), note)
    for reason, names in left.items():
        report.left(listed(names), *reason)


def _report_settings(model: keras.Model, tables: Tables, report: Report) -> None:
    if model.jit_compile and not devices.is_gpu(None):
        note = "On a CPU, XLA runs instead of our SIMD kernels, and is mostly slower."
        report.left("jit_compile", note, "Compile with jit_compile=False.")
    elif model.jit_compile and not is_keras_2(model):
        note = (
            "XLA goes off as soon as a batch has ragged, sparse or string data, since it would "
            "compile again for each batch or fail. With dense data it stays on."
        )
        report.changed("jit_compile", note)
    embeddings = [x for x in tables.layers() if isinstance(x, tables.stock.layers.Embedding)]
    untied = [each for each in embeddings if tables.is_table(each) and each.trainable]
    members = in_place.members_of(model)
    is_keyed = any(isinstance(each, Dynamic) and each.trainable for each in tables.layers())
    if (untied or is_keyed) and not any(map(is_lazy, members)):
        note = "With momentum, decay or the like, each step visits every row of a table."
        report.left(
            "rows outside the batch", note, "lazy=True makes a step cost what the batch costs."
        )
    if not model.built and not isinstance(model, tables.stock.Sequential):
        note = "They do not exist yet, so this report lacks them. Training converts their L2."
        report.left("layers made in build", note)
