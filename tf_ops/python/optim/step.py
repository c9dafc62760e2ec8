"""The update step that all front ends share: one op per group of like variables."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import tensorflow as tf

from tf_ops.python import gen_training_ops
from tf_ops.python.compat import private_tf
from tf_ops.python.runtime import batching, devices
from tf_ops.python.runtime.errors import ArgumentError

AbsentRows = Literal["update", "no_decay", "slots_only", "skip"]
Gradient = Any  # A tf.Tensor or tf.IndexedSlices; under a strategy, one for each device.


@dataclass(frozen=True)
class PerVariable:
    """A hyperparameter with one value for each of the updates of a step."""

    values: Any


@dataclass(eq=False)
class Rule:
    """A rule of tf_ops/kernels/rules, and its values for this step.

    Attributes:
        name: The rule's name.
        slots: The front end's names of the rule's slots, in the rule's order.
        hypers: Hyperparameters and options by name. Python floats are passed in float64.
        absent_rows: What happens to the rows that a sparse gradient does not name.
        program: The instructions of a user's rule, whose `name` then serves only in errors.
    """

    name: str
    slots: Sequence[str] = ()
    hypers: dict[str, Any] = field(default_factory=dict)
    absent_rows: AbsentRows = "update"
    program: Sequence[str] = ()

    def decaying_named_rows(self) -> "Rule":
        """The same, except that rows without a gradient do not decay."""
        return replace(self, absent_rows="no_decay") if self.absent_rows == "update" else self


@dataclass(eq=False)
class Update:
    """One variable's part in a step. Only updates with the same `Rule` object share an op."""

    rule: Rule
    var: tf.Variable
    grad: Gradient | None = None
    slots: Sequence[tf.Variable] = ()
    average: tf.Variable | None = None


def compute_dtype(dtype: Any) -> tf.DType:
    """The dtype of the arithmetic, and of the slots, for variables of `dtype`."""
    dtype = tf.as_dtype(dtype).base_dtype
    return tf.float32 if dtype in (tf.float16, tf.bfloat16) else dtype


def takes(var: tf.DType, grad: tf.DType) -> bool:
    """Whether the ops take a gradient of this dtype for such a variable."""
    return bool(compute_dtype(var) == compute_dtype(grad))


def float64(value: Any) -> tf.Tensor:
    """Unlike `tf.cast`, this does not round a Python float to float32 on the way."""
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=tf.float64), tf.float64)


def masked(value: Any, mask: Sequence[bool]) -> Any:
    """A hyperparameter that is zero for the updates whose `mask` is false."""
    if all(mask):
        return value
    return PerVariable(float64(value) * float64([float(on) for on in mask]))


def options_of(options: Mapping[str, Any], positions: int | list[int]) -> dict[str, Any]:
    """The options of some of a step's updates. For one position, all values are scalars."""

    def pick(value: PerVariable) -> Any:
        values = tf.gather(value.values, positions)
        return values if isinstance(positions, int) else PerVariable(values)

    return {name: pick(v) if isinstance(v, PerVariable) else v for name, v in options.items()}


def apply(updates: Sequence[Update], options: Mapping[str, Any] | None = None) -> list[Any]:
    """Runs the updates, with `options` added to every rule's hypers. Returns the ops of a graph.

    On the CPU it is all or nothing. A caller that writes anything before it needs `checked`.
    One option, "stochastic", is not a number but the op's attribute of that name.
    """
    parts = _cut(updates)
    is_one_op = all(len(part) == len(updates) for part in parts)  # On each device.
    given = [update for update in updates if update.grad is not None]
    with nullcontext() if is_one_op else checked([u.grad for u in given], [u.var for u in given]):
        return [_apply_group(part, len(updates), options or {}) for part in parts]


def _cut(updates: Sequence[Update]) -> list[list[tuple[int, Update]]]:
    """For each op, its updates on one device, with their positions."""
    groups: dict[Any, list[tuple[int, Update]]] = defaultdict(list)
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
    ops = [_apply_group(part, len(doubtful), {}) for part in _cut(doubtful)]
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


def kind_of(grad: Gradient | None) -> tuple[Any, ...]:
    """What of a gradient shows in an op's attributes."""
    parts = (grad.values, grad.indices) if isinstance(grad, tf.IndexedSlices) else (grad,)
    return tuple(getattr(part, "dtype", None) for part in parts)


def values_of(grad: Gradient) -> tf.Tensor:
    return tf.convert_to_tensor(grad.values if isinstance(grad, tf.IndexedSlices) else grad)


def split(grad: Gradient) -> tuple[tf.Tensor, tf.Tensor | None]:
    """A gradient's values and, if it is sparse, its indices as a vector."""
    values = values_of(grad)
    if not isinstance(grad, tf.IndexedSlices):
        return values, None
    indices = tf.convert_to_tensor(grad.indices)
    if indices.shape.rank == 1:
        return values, indices
    shape, rank = tf.shape(values), tf.rank(indices)
    message = ["The slices and their indices differ in shape:", shape, tf.shape(indices)]
    fits = tf.reduce_all(tf.equal(shape[:rank], tf.shape(indices)))
    with tf.control_dependencies([tf.debugging.Assert(fits, message)]):
        rows = tf.reshape(values, tf.concat([[tf.size(indices)], shape[rank:]], 0))
        return rows, tf.reshape(indices, [-1])


def densify(grad: Gradient, var: tf.Variable) -> tf.Tensor:
    """With repeated rows summed."""
    values, indices = split(grad)
    if indices is None:
        return values
    rows = tf.shape(var)[0] if var.shape[0] is None else var.shape[0]
    return tf.math.unsorted_segment_sum(values, indices, rows)


def is_sparse(grad: Gradient) -> bool:
    return isinstance(local_values(grad)[0], tf.IndexedSlices)


def local_values(value: Any) -> Sequence[Any]:
    """The copies of a mirrored variable or gradient that this context may touch."""
    if isinstance(value, tf.distribute.DistributedValues) and _sees_all_replicas():
        return value.values
    return (value,)


def _sees_all_replicas() -> bool:
    return tf.distribute.in_cross_replica_context() and not private_tf.in_update_context()


def by_device(var: tf.Variable, *others: Any) -> list[tuple[tf.Variable, list[Any]]]:
    """Each copy of a variable, with the copies of `others` that go with it."""
    copies, columns = local_values(var), [local_values(other) for other in others]
    return [
        (copy, [column[i] if len(column) == len(copies) else column[0] for column in columns])
        for i, copy in enumerate(copies)
    ]


def _on_each_device(update: Update) -> list[Update]:
    copies = by_device(update.var, update.grad, update.average, *update.slots)
    return [
        Update(update.rule, var, grad, slots, average) for var, (grad, average, *slots) in copies
    ]


def _group_key(update: Update) -> tuple[Any, ...]:
    slot_dtype = update.slots[0].dtype if update.slots else None
    kind = (update.grad is None, update.average is None)
    return (update.rule, update.var.device, update.var.dtype, slot_dtype, kind)


def _apply_group(
    group: Sequence[tuple[int, Update]], total: int, options: Mapping[str, Any]
) -> Any:
    positions, updates = zip(*group, strict=True)
    first = updates[0]
    variables = [update.var for update in updates]
    slots = [slot for update in updates for slot in update.slots]
    grads = [split(update.grad) for update in updates if update.grad is not None]
    hypers = {**first.rule.hypers, **options}
    stochastic = hypers.pop("stochastic", ())
    arguments = {
        "grad": [values for values, _ in grads],
        "indices": [indices for _, indices in grads if indices is not None],
        "sparse": [i for i, (_, indices) in enumerate(grads) if indices is not None],
        "hypers": [_to_tensor(value, positions, total) for value in hypers.values()],
        "hyper_names": list(hypers),
        "rule": first.rule.name,
        "absent_rows": first.rule.absent_rows,
        "program": list(first.rule.program),
        "stochastic": list(stochastic),
    }
    with tf.device(first.var.device):
        if private_tf.is_ref(first.var):
            return gen_training_ops.apply_rule(variables, slots, **arguments)
        return devices.run(
            gen_training_ops.resource_apply_rule,
            first.var.device,
            not first.rule.program,
            var=[var.handle for var in variables],
            slots=[slot.handle for slot in slots],
            average=[update.average.handle for update in updates if update.average is not None],
            T=first.var.dtype,
            Tslots=slots[0].dtype if slots else tf.float32,
            **arguments,
        )


def _to_tensor(value: Any, positions: Sequence[int], total: int) -> tf.Tensor:
    if isinstance(value, PerVariable):
        values = tf.convert_to_tensor(value.values, dtype_hint=tf.float64)
        return values if positions == tuple(range(total)) else tf.gather(values, list(positions))
    return tf.convert_to_tensor(value, tf.float64 if isinstance(value, float) else None)
