"""The update step that all front ends share: one op per group of like variables."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tf_ops.python import gen_training_ops
from tf_ops.python.compat import private_tf
from tf_ops.python.optim.options import NO_OPTIONS, Hyper, Options, PerVariable
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime import batching, devices
from tf_ops.python.runtime.distribute import by_device, local_values
from tf_ops.python.runtime.dtypes import takes
from tf_ops.python.runtime.errors import ArgumentError
from tf_ops.python.runtime.gradients import kind_of, split, values_of
from tf_ops.python.runtime.types import Config, Gradient, Write


@dataclass(eq=False)
class Update:
    """One variable's part in a step. Only updates with the same `Rule` object share an op."""

    rule: Rule
    var: tf.Variable
    grad: Gradient | None = None
    slots: Sequence[tf.Variable] = ()
    average: tf.Variable | None = None
    turns: int = 0  # The op's attribute of that name.


private_tf.register_read_only("TfOps>ResourceMeasureRule")


def apply(updates: Sequence[Update], options: Options = NO_OPTIONS) -> list[Write]:
    """Runs the updates, with `options` beside each rule's own.

    On the CPU it is all or nothing. A caller that writes anything before it needs `checked`.
    """
    parts = _cut(updates)
    is_one_op = all(len(part) == len(updates) for part in parts)  # On each device.
    given = [update for update in updates if update.grad is not None]
    with nullcontext() if is_one_op else checked([u.grad for u in given], [u.var for u in given]):
        return [_apply_group(part, len(updates), options) for part in parts]


def measure(updates: Sequence[Update], options: Options = NO_OPTIONS) -> tf.Tensor:
    """For each update a row with the two sums of its rule's read-only pass. Nothing is written."""
    parts = _cut([_on_each_device(update)[0] for update in updates])
    sums = [_measure_group(part, len(updates), options) for part in parts]
    if len(sums) == 1:
        return sums[0]
    order = [position for part in parts for position, _ in part]
    return tf.gather(tf.concat(sums, 0), sorted(range(len(order)), key=order.__getitem__))


def _cut(updates: Sequence[Update]) -> list[list[tuple[int, Update]]]:
    """For each op, its updates on one device, with their positions."""
    groups: dict[Hashable, list[tuple[int, Update]]] = defaultdict(list)
    for position, update in enumerate(updates):
        for local in _on_each_device(update):
            groups[_group_key(local)].append((position, local))
    return [
        group[part]
        for group in groups.values()
        for part in batching.cut([u.var for _, u in group], [kind_of(u.grad) for _, u in group])
    ]


@contextmanager
def checked(grads: Sequence[Gradient], variables: Sequence[tf.Variable]) -> Iterator[None]:
    """What runs in this context waits until every gradient exists and fits its variable.

    The wait also spares copies: while the backward pass still holds a read of a variable, writing
    the variable would copy it.
    """
    _refuse_repeats(variables)
    if private_tf.in_xla():  # It refuses a wrong shape when it compiles, and skips a bad index.
        yield
        return
    check = Rule("check")
    pairs = zip(grads, variables, strict=True)
    doubtful = [Update(check, var, grad) for grad, var in pairs if _may_fail(grad, var)]
    ops = [_apply_group(part, len(doubtful), NO_OPTIONS) for part in _cut(doubtful)]
    if tf.executing_eagerly():
        yield
        return
    values = [values_of(copy) for grad in grads for copy in local_values(grad)]
    with tf.control_dependencies([tf.group(*ops, *values)]):
        yield


def _refuse_repeats(variables: Sequence[tf.Variable]) -> None:
    first: dict[int, int] = {}
    for i, var in enumerate(variables):
        if first.setdefault(id(var), i) != i:
            raise ArgumentError.saying(
                f'var[{first[id(var)]}] "{var.name}" and var[{i}] are the same variable. '
                "No variable was changed."
            )


def _may_fail(grad: Gradient, var: tf.Variable) -> bool:
    """In a way that our op can tell beforehand."""
    if not var.dtype.is_floating:
        return False
    grad = local_values(grad)[0]
    if isinstance(grad, tf.IndexedSlices):
        return not devices.is_gpu(local_values(var)[0].device)
    grad = tf.convert_to_tensor(grad)
    fits = grad.shape.is_fully_defined() and grad.shape == var.shape
    return not (fits and takes(var.dtype, grad.dtype))


def _on_each_device(update: Update) -> list[Update]:
    copies = by_device(update.var, update.grad, update.average, *update.slots)
    return [
        Update(update.rule, var, grad, slots, average, update.turns)
        for var, (grad, average, *slots) in copies
    ]


def _group_key(update: Update) -> Hashable:
    kind = (update.grad is None, update.average is None)
    # XLA would compile the update of all variables again for each new number of slices.
    is_apart = isinstance(update.grad, tf.IndexedSlices) and devices.falls_back(
        update.var.device, not update.rule.program
    )
    apart = id(update.var) if is_apart else None
    return (update.rule, update.var.device, update.var.dtype, _slot_dtype(update), kind, apart)


def _apply_group(group: Sequence[tuple[int, Update]], total: int, options: Options) -> Write:
    updates, arguments = [update for _, update in group], _arguments(group, total, options)
    with tf.device(updates[0].var.device):
        if private_tf.is_ref(updates[0].var):
            slots = [slot for update in updates for slot in update.slots]
            return gen_training_ops.apply_rule([u.var for u in updates], slots, **arguments)
        averages = [update.average.handle for update in updates if update.average is not None]
        op, turns = gen_training_ops.resource_apply_rule, [update.turns for update in updates]
        if any(turns) or options.clip_penalty:
            op = gen_training_ops.resource_apply_rule_v2
            arguments |= {
                "turns": turns if any(turns) else [],
                "clip_penalty": options.clip_penalty,
            }
        return _run(op, updates, average=averages, **arguments)


def _measure_group(group: Sequence[tuple[int, Update]], total: int, options: Options) -> tf.Tensor:
    updates, arguments = [update for _, update in group], _arguments(group, total, options)
    with tf.device(updates[0].var.device):
        return _run(gen_training_ops.resource_measure_rule, updates, **arguments)


def _run(op: Callable[..., Any], updates: Sequence[Update], **arguments: object) -> Any:
    first = updates[0]
    return devices.run(
        op,
        first.var.device,
        not first.rule.program,
        var=[update.var.handle for update in updates],
        slots=[slot.handle for update in updates for slot in update.slots],
        T=first.var.dtype,
        Tslots=_slot_dtype(first) or tf.float32,
        **arguments,
    )


def _slot_dtype(update: Update) -> tf.DType | None:
    """The narrowest, since some slots are never compact."""
    return min((slot.dtype for slot in update.slots), key=lambda dtype: dtype.size, default=None)


def _arguments(group: Sequence[tuple[int, Update]], total: int, options: Options) -> Config:
    """All of an op's but the variables."""
    positions, updates = zip(*group, strict=True)
    first = updates[0]
    grads = [split(update.grad) for update in updates if update.grad is not None]
    if grads and grads[0][1] is not None and not private_tf.is_ref(first.var):
        grads[0] = devices.padded(*grads[0], first.var.device, not first.rule.program)
    options = first.rule.options | options
    hypers = {**first.rule.hypers, **options.numbers()}
    return {
        "grad": [values for values, _ in grads],
        "indices": [indices for _, indices in grads if indices is not None],
        "sparse": [i for i, (_, indices) in enumerate(grads) if indices is not None],
        "hypers": [_to_tensor(value, positions, total) for value in hypers.values()],
        "hyper_names": list(hypers),
        "rule": first.rule.name,
        "absent_rows": first.rule.absent_rows,
        "program": list(first.rule.program),
        "stochastic": list(options.stochastic),
    }


def _to_tensor(value: Hyper, positions: Sequence[int], total: int) -> tf.Tensor:
    if isinstance(value, PerVariable):
        values = tf.convert_to_tensor(value.values, dtype_hint=tf.float64)
        return values if positions == tuple(range(total)) else tf.gather(values, list(positions))
    return tf.convert_to_tensor(value, tf.float64 if isinstance(value, float) else None)
