"""Finds the ops and rules behind a class or function, by tracing a use of it."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_ops.optimizers import Adam
from tf_ops.python import private_tf


def uses(public: Any) -> tuple[list[str], dict[str, str]]:
    """The names of the ops, and of the rules, each with the arguments that select it."""
    with private_tf.eagerly():
        return _trace(public)


def _trace(public: Any) -> tuple[list[str], dict[str, str]]:
    ops: dict[str, None] = {}
    rules: dict[str, str] = {}
    is_optimizer = hasattr(public, "apply_gradients")
    for label, run in _optimizer_steps(public) if is_optimizer else [("", _call(public))]:
        graph = tf.function(run, autograph=False).get_concrete_function().graph.as_graph_def()
        for node in [*graph.node, *(n for f in graph.library.function for n in f.node_def)]:
            if node.op.startswith("TfOps>"):
                ops[node.op.removeprefix("TfOps>")] = None
                if "rule" in node.attr:
                    rules.setdefault(node.attr["rule"].s.decode(), label)
    return list(ops), rules


def _optimizer_steps(cls: Any) -> Iterator[tuple[str, Callable[[], None]]]:
    """With the defaults, with each flag turned, and both again with momentum."""
    samples = {"global_step": tf.Variable(0, dtype=tf.int64), "inner_optimizer": Adam()}
    parameters = inspect.signature(cls).parameters.values()
    named = [p for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
    required = {p.name: samples.get(p.name, 0.5) for p in named if p.default is p.empty}
    skipped = ("use_ema", "use_locking", "use_own_namescope_for_non_slot_vars")
    flags = [{p.name: True} for p in named if p.default is False and p.name not in skipped]
    momenta = [{p.name: 0.9} for p in named if p.name == "momentum" and p.default == 0]
    for arguments in (momentum | flag for momentum in [{}, *momenta] for flag in [{}, *flags]):
        label = ", ".join(f"{name}={value}" for name, value in arguments.items())
        yield label, _step(cls(**required, **arguments))


def _step(optimizer: Any) -> Callable[[], None]:
    variables = [tf.Variable([[1.0]]), tf.Variable([1.0])]
    if isinstance(optimizer, keras.optimizers.Optimizer):
        optimizer.build(variables)

    def run() -> None:
        optimizer.apply_gradients([(tf.ones_like(var), var) for var in variables])

    return run


def _call(public: Any) -> Callable[[], None]:
    var = tf.Variable([[1.0, 2.0]])
    labels = [[0.0, 1.0]] if public.__name__.startswith(("softmax", "Categorical")) else [0]
    samples = {"labels": labels, "kernel": tf.eye(2), "indices": [0], "updates": 1.0}

    def run() -> None:
        with tf.GradientTape() as tape:
            if public.__name__[0].isupper():
                result = public(from_logits=True)(labels, var)
            else:
                parameters = inspect.signature(public).parameters.values()
                result = public(
                    *(samples.get(p.name, var) for p in parameters if p.default is p.empty)
                )
        tape.gradient(result, var)

    return run
