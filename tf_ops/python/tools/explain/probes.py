"""Finds the ops and rules behind a class or function, by tracing a use of it."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import keras
import tensorflow as tf

from tf_ops.layers import Retrieval
from tf_ops.metrics import FactorizedTopK
from tf_ops.nn import IdMap, label_rank
from tf_ops.optimizers import Adam
from tf_ops.python.compat import private_tf
from tf_ops.python.compat.private_tf_calls import our_op_in
from tf_ops.python.convert.keras3 import unbuilt_twin
from tf_ops.python.runtime import library


@dataclass
class Uses:
    """Attributes:
    ops: Their names, in order of first use.
    rules: Each with the arguments that select it.
    options: The names of all hyperparameters and options that the rules were given.
    programs: The instructions of each Python rule.
    """

    ops: list[str] = field(default_factory=list)
    rules: dict[str, str] = field(default_factory=dict)
    options: set[str] = field(default_factory=set)
    programs: dict[str, list[str]] = field(default_factory=dict)

    def add(self, node: Any, label: str) -> None:
        if (op := our_op_in(node).removeprefix("TfOps>")) not in self.ops:
            self.ops.append(op)
        if "rule" not in node.attr:
            return
        name = node.attr["rule"].s.decode()
        self.options |= {each.decode() for each in node.attr["hyper_names"].list.s}
        if program := [line.decode() for line in node.attr["program"].list.s]:
            self.programs[name] = program
        elif name in library.RULES:  # Not so the check before a step.
            self.rules.setdefault(name, label)


def uses(public: Any) -> Uses:
    """What a class, a function or a Keras optimizer with its settings runs."""
    found = Uses()
    with private_tf.eagerly():
        for label, run in _runs(public):
            graph = tf.function(run, autograph=False).get_concrete_function().graph.as_graph_def()
            for node in [*graph.node, *(n for f in graph.library.function for n in f.node_def)]:
                if our_op_in(node):
                    found.add(node, label)
    return found


def _runs(public: Any) -> Iterable[tuple[str, Callable[[], object]]]:
    if not hasattr(public, "apply_gradients"):
        return [("", _call(public))]
    if inspect.isclass(public):
        return _optimizer_steps(public)
    # A copy, since a step would build the user's own.
    is_keras_3 = isinstance(public, keras.optimizers.Optimizer)
    return [
        ("", _step(unbuilt_twin(public) if is_keras_3 else public.from_config(public.get_config())))
    ]


def _optimizer_steps(cls: Any) -> Iterator[tuple[str, Callable[[], None]]]:
    """With the defaults, with each flag turned, and both again with momentum."""
    samples = {"global_step": tf.Variable(0, dtype=tf.int64), "inner_optimizer": Adam()}
    samples["optimizer"] = "adam"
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
        variables = [keras.Variable(var) for var in variables]
        with warnings.catch_warnings():  # Of exclusions that these variables do not match.
            warnings.simplefilter("ignore")
            optimizer.build(variables)

    elif hasattr(optimizer, "build"):
        optimizer.build(variables)

    def run() -> None:
        optimizer.apply_gradients([(tf.ones_like(var), var) for var in variables])

    return run


def _call(public: Any) -> Callable[[], object]:
    var = tf.Variable([[1.0, 2.0]])
    labels = [[0.0, 1.0]] if public.__name__.startswith(("softmax", "Categorical")) else [0]
    samples = {"labels": labels, "kernel": tf.eye(2), "indices": [0], "updates": 1.0}
    ids = tf.ragged.constant([[0]])
    samples |= {"weights": tf.eye(2), "biases": tf.zeros([2]), "num_sampled": 1, "num_classes": 2}
    samples |= {"ids": ids, "sp_ids": ids, "sparse_ids": ids, "sp_weights": None}
    if public is Retrieval:
        return lambda: public()(var, var)
    if public is label_rank:
        return lambda: public(var, tf.eye(2), [0])
    if public is FactorizedTopK:
        metric = public(var)
        return lambda: metric.update_state(var, var)
    if keras.Layer in getattr(public, "__mro__", ()):
        layer = public(1, 2)
        layer.build()
        (var,) = layer.trainable_weights
    elif public is IdMap:
        id_map = IdMap(1)

    def run() -> None:
        with tf.GradientTape() as tape:
            if isinstance(var, keras.Variable):
                result = layer(ids)
            elif public is IdMap:
                id_map(ids, training=True)
                return id_map.end_step(lambda _: None)
            elif public.__name__[0].isupper():
                result = public(from_logits=True)(labels, var)
            else:
                parameters = inspect.signature(public).parameters.values()
                result = public(
                    *(samples.get(p.name, var) for p in parameters if p.default is p.empty)
                )
        tape.gradient(result, var)

    return run
