"""Runs a user's function on symbolic tensors, and lists the instructions that it computes."""

import dis
import functools
import itertools
import linecache
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import CodeType
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.optim.custom.operations import JUMPS, OPERATIONS, REDUCTIONS, Program
from tf_ops.python.runtime import library
from tf_ops.python.runtime.types import Config

_LIBRARIES = (
    *(f"{Path(str(m.__file__)).parent}/" for m in (tf, keras, np)),
    f"{library.PATH.parent}/",
)
_IDENTITY = (
    "name",
    "path",
    "device",
    "trainable",
    "constraint",
    "shape",
    "get_shape",
    "ndim",
    "ref",
)
# Repeats and constants cost no instruction, so this is far above the kernel's limit on those.
_MAX_OPS = 4096
_EXACT = (tf.float32, tf.float64, tf.bool)


class RuleError(ValueError):
    """A function that cannot be an update rule. The message names the line."""


def hyper_name(argument: str) -> str:
    """Its name in the op, where it cannot be mistaken for an option."""
    return f"rule.{argument}"


def error_at(file: str, line: int, problem: str) -> RuleError:
    return RuleError(f"{file}, line {line}: {problem}\n    {linecache.getline(file, line).strip()}")


def trace(
    function: Callable[..., object],
    slots: Mapping[str, Sequence[str]],
    hypers: Sequence[str],
    fixed: Config,
    dtype: tf.DType,
) -> list[str]:
    """The program of function(var, grad, *slots, **hypers, **fixed), for arithmetic in `dtype`.

    `slots` has the words that follow each slot's name in the program.
    """
    _refuse_shapes(function.__code__)
    try:
        traced = _graph(function, len(slots), hypers, fixed, dtype)
    except RuleError:
        raise
    except (TypeError, ValueError, NotImplementedError) as error:
        if dtype == tf.float64 and "float32" in str(error):  # As from `tf.where(x, 1.0, 0.0)`.
            return trace(function, slots, hypers, fixed, tf.float32)
        if isinstance(error, tf.errors.OperatorNotAllowedInGraphError):
            problem = "Python cannot branch or loop on a tensor in a rule. Use `tf.where`."
        else:
            problem = (
                f"{str(error).rstrip('.')}. In a rule `step` and the hyperparameters are tensors "
                "too, so use TensorFlow's functions, not those of `math` or NumPy."
            )
        raise _error_in(traceback.extract_tb(error.__traceback__), function, problem) from error

    program = Program(may_invert=JUMPS.isdisjoint(op.type for op in traced.graph.get_operations()))
    declared: list[tuple[str, ...]] = [
        ("var",),
        ("grad",),
    ]
    declared += [("slot", name, *kind) for name, kind in slots.items()]
    is_whole = [words[2:] != ("scalar",) for words in declared]
    declared += [("hyper", hyper_name(name)) for name in hypers]
    values = {t.name: program(*words) for t, words in zip(traced.inputs, declared, strict=False)}
    captured = {inner.name: outer for outer, inner in traced.graph.captures}
    whole = _of_the_variables_shape(traced, is_whole)
    for words, may_be_whole, result in zip(
        declared[1:], is_whole[1:], traced.outputs, strict=False
    ):
        if not may_be_whole and result.name in whole:
            problem = f"The scalar slot `{words[1]}` gets a value for each element. Reduce it."
            raise _error_in([], function, problem)
    for op in _needed(traced):
        if not op.outputs or op.outputs[0].name not in values:
            value = _translate(op, program, values, captured, whole)
            if isinstance(value, str):
                raise _error_in(op.traceback, function, value)
            values[op.outputs[0].name] = value
    return [*program.lines, " ".join(["result", *(str(values[t.name]) for t in traced.outputs)])]


def _refuse_shapes(code: CodeType) -> None:
    """A test such as `var.shape.rank == 2` would leave no op behind, and silently be false."""
    lines, line = dict(dis.findlinestarts(code)), code.co_firstlineno
    for instruction in dis.get_instructions(code):
        line = lines.get(instruction.offset) or line
        is_attribute = instruction.opname in ("LOAD_ATTR", "LOAD_METHOD")
        if is_attribute and instruction.argval in ("shape", "get_shape", "ndim"):
            problem = "A rule is the same for every variable, so it cannot look at a shape."
            raise error_at(code.co_filename, line, problem)


@functools.cache
def _without_identity(tensor_type: type) -> type:
    """Tensors that refuse to tell a user's code what it means to ask of the real variable."""

    def guard(attribute: str) -> property:
        def get(self: Any) -> Any:
            caller = sys._getframe(1)  # noqa: SLF001 (documented, despite its name)
            if not caller.f_code.co_filename.startswith(_LIBRARIES):
                problem = (
                    "A rule is the same for every element of every variable, so it cannot look at "
                    f"`{attribute}`. Give variables that differ an optimizer of their own."
                )
                raise error_at(caller.f_code.co_filename, caller.f_lineno, problem)
            return getattr(super(guarded, self), attribute)

        return property(get)

    guarded: Any = type(tensor_type.__name__, (tensor_type,), {n: guard(n) for n in _IDENTITY})
    return guarded


def _graph(
    function: Callable[..., object],
    num_slots: int,
    hypers: Sequence[str],
    fixed: Config,
    dtype: tf.DType,
) -> Any:
    op_numbers = itertools.count(1)

    def count_op(op: tf.Operation) -> str:
        """As a device function, it sees each op while that is made."""
        if next(op_numbers) > _MAX_OPS:
            problem = f"This rule is too large: it has more than the {_MAX_OPS:,} ops allowed."
            raise error_at(function.__code__.co_filename, function.__code__.co_firstlineno, problem)
        return op.device

    def call(arrays: list[tf.Tensor], scalars: list[tf.Tensor]) -> list[tf.Tensor]:
        for tensor in (*arrays, *scalars):
            tensor.__class__ = _without_identity(tensor.__class__)
        with tf.compat.v1.get_default_graph().device(count_op):
            results = function(*arrays, **dict(zip(hypers, scalars, strict=True)), **fixed)
        results = list(results) if isinstance(results, tuple | list) else [results]
        count = sum(result is not None for result in results)
        if count != len(results) or count != 1 + num_slots:
            code = function.__code__
            last = max(line or 0 for _, line in dis.findlinestarts(code))
            problem = f"A rule returns the variable and its {num_slots} slots, not {count} values."
            raise error_at(code.co_filename, last, problem)
        return [tf.convert_to_tensor(result, dtype_hint=dtype) for result in results]

    # With no shape, nothing that depends on one can be folded into a constant.
    arrays, scalars = [tf.TensorSpec(None, dtype)], [tf.TensorSpec([], dtype)]
    with private_tf.eagerly():
        traced = tf.function(call, autograph=False)
        return traced.get_concrete_function((2 + num_slots) * arrays, len(hypers) * scalars)


def _needed(traced: tf.types.experimental.ConcreteFunction) -> list[tf.Operation]:
    """The ops that the results depend on, and any with a side effect, in order."""
    ops = traced.graph.get_operations()
    needed = {tensor.op for tensor in traced.outputs}
    for op in reversed(ops):
        if op in needed or op.op_def.is_stateful:
            needed |= {op, *(tensor.op for tensor in _operands(op))}
    return [op for op in ops if op in needed]


def _of_the_variables_shape(
    traced: tf.types.experimental.ConcreteFunction, is_whole: Sequence[bool]
) -> set[str]:
    """The names of those tensors. The others hold one number."""
    whole = {tensor.name for tensor in itertools.compress(traced.inputs, is_whole)}
    for op in traced.graph.get_operations():
        if op.type not in REDUCTIONS and any(tensor.name in whole for tensor in op.inputs):
            whole |= {tensor.name for tensor in op.outputs}
    return whole


def _reduces_all_axes(op: tf.Operation, whole: set[str]) -> bool:
    """A tensor here has no known rank, so `axis=None` becomes `tf.range(0, tf.rank(x), 1)`."""
    if len(op.inputs) == 1:
        return True
    if op.inputs[1].op.type != "Range":
        return False
    start, limit, stride = op.inputs[1].op.inputs
    is_rank = limit.op.type == "Rank" and limit.op.inputs[0].name in whole
    return is_rank and (tf.get_static_value(start), tf.get_static_value(stride)) == (0, 1)


def _operands(op: tf.Operation) -> Sequence[tf.Tensor]:
    """Without a reduction's axes, or the shape of the Fill that `tf.ones_like` may become."""
    if op.type in REDUCTIONS:
        return [_origin(op.inputs[0])]
    if op.type == "Fill" and op.inputs[0].op.type == "Shape":
        return [_origin(op.inputs[1])]
    return [_origin(tensor) for tensor in op.inputs if tensor.dtype != tf.resource]


def _origin(tensor: tf.Tensor) -> tf.Tensor:
    """Looks through the op that a function with a custom gradient, such as `tf.tanh`, adds."""
    while tensor.op.type == "IdentityN":
        tensor = tensor.op.inputs[tensor.value_index]
    return tensor


def _translate(
    op: tf.Operation,
    program: Program,
    values: dict[str, int],
    captured: Config,
    whole: set[str],
) -> int | str:
    """The op's value or, if it cannot have one, the reason."""
    operands = [values[tensor.name] for tensor in _operands(op)]
    if op.type == "ReadVariableOp":
        return "A rule cannot read a variable. Make it a hyperparameter, and pass it."
    if op.type in ("Const", "Placeholder"):
        number = tf.get_static_value(captured.get(op.outputs[0].name, op.outputs[0]))
        if number is None or np.ndim(number) > 0:
            users = ", ".join(user.type for user in op.outputs[0].consumers())
            return f"A rule is elementwise, so its constants must be scalars (this is for {users})."
        # The shortest decimal is the number that was written: 0.1, not 0.10000000149.
        return program.constant(float(str(number)) if number.dtype == np.float32 else number)
    if op.type != "Cast" and any(tensor.op.type == "Size" for tensor in op.inputs):
        return "A rule computes in floats, so cast `tf.size` to one before anything else."
    if op.type == "Fill" and len(operands) == 1:
        return operands[0]
    if op.type == "Cast" and op.outputs[0].dtype in _EXACT:
        to_truth = op.outputs[0].dtype == tf.bool
        return program.negation(program.negation(operands[0])) if to_truth else operands[0]
    if op.type in REDUCTIONS:
        of_array, of_scalar = REDUCTIONS[op.type]
        if op.inputs[0].name not in whole:
            return of_scalar(program, *operands)
        if not _reduces_all_axes(op, whole):
            return f"A rule can take a {op.type} only over the whole variable, without an `axis`."
        return of_array(program, *operands)
    if op.type == "Squeeze" and op.inputs[0].name not in whole:  # As at the end of `tf.norm`.
        return operands[0]
    if op.type in OPERATIONS:
        return OPERATIONS[op.type](program, *operands)
    kind = f"Cast to {op.outputs[0].dtype.name}" if op.type == "Cast" else op.type
    return (
        f"The operation {kind} is not supported in a rule. These are, on floats: arithmetic, "
        "%, floor, round, powers, roots, exp, expm1, log, log1p, softplus, tanh, sigmoid, erf, "
        "sin, cos, atan, atan2, abs, sign, minimum, maximum, clipping, comparisons, logic and "
        "where; and over the whole variable, sums, means, maxima, minima and norms."
    )


def _error_in(frames: Iterable[Any], function: Callable[..., object], problem: str) -> RuleError:
    """At the innermost of the user's frames."""
    code = function.__code__
    place = code.co_filename, code.co_firstlineno
    inside = False
    for frame in frames:
        inside |= (frame.filename, frame.name) == (code.co_filename, code.co_name)
        if inside and not frame.filename.startswith(_LIBRARIES):
            place = frame.filename, frame.lineno
    return error_at(*place, problem)
