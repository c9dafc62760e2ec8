"""The private TensorFlow names behind nn/portable.py.

tests/compat/test_private_names.py fails when one of them moves.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.eager import context, execute, record
from tensorflow.python.eager.polymorphic_function import atomic_function
from tensorflow.python.framework import auto_control_deps_utils, func_graph, function, ops
from tensorflow.python.ops import handle_data_util, resource_variable_ops
from tensorflow.python.ops.parallel_for import pfor

# As in kernels/framework/marked_nodes.cc. The op's attributes follow it, after an underscore.
_MARK = "_tf_ops"
_GRADIENT = "tf_ops.MarkedNode"


class Input(NamedTuple):
    """What is known of a tensor while tracing. For a handle, `held` is that of its variable."""

    spec: tf.TensorSpec
    held: tf.TensorSpec | None = None

    @classmethod
    def of(cls, tensor: tf.Tensor) -> "Input":
        held = None
        if tensor.dtype == tf.resource:
            for each in resource_variable_ops.get_eager_safe_handle_data(tensor).shape_and_type[:1]:
                held = tf.TensorSpec(tf.TensorShape(each.shape), each.dtype)
        return cls(tf.TensorSpec(tensor.shape, tensor.dtype), held)

    def placeholder(self) -> tf.Tensor:
        tensor = tf.compat.v1.placeholder(self.spec.dtype, self.spec.shape)
        if self.held is not None:
            data = handle_data_util.create_handle_data(self.held.shape, self.held.dtype)
            handle_data_util.set_handle_data(tensor, data)
        return tensor


def trace(name: str, body: Callable[..., Any], inputs: Sequence[Input]) -> func_graph.FuncGraph:
    """In a graph of its own, which takes no device, scope or tape from the caller."""
    with context.eager_mode(), tf.Graph().as_default(), record.stop_recording():
        graph = func_graph.FuncGraph(name)
        with graph.as_default():
            graph.inputs = [each.placeholder() for each in inputs]
            results = [x for x in tf.nest.flatten(body(*graph.inputs)) if x is not None]
            # Or freezing would not inline it, and could then not replace its variables.
            graph.control_outputs = [op for op in graph.get_operations() if op._is_stateful]
            graph.outputs = [x for x in results if not isinstance(x, tf.Operation)]
            graph.structured_outputs = list(graph.outputs)
    return graph


class TwoFacedFunction(atomic_function.AtomicFunction):
    """This process runs one body under the name, and a graph that is written out holds another.

    XLA runs no graph pass, so that is how it gets our kernels.
    """

    def __init__(self, to_run: func_graph.FuncGraph, to_store: func_graph.FuncGraph) -> None:
        name = f"{to_store.name}_{ops.uid()}"
        stored = atomic_function.from_func_graph(name, to_store, {})
        self._stored = function._from_definition(stored.definition)
        running = atomic_function.from_func_graph(name, to_run, {}, overwrite=True)
        super().__init__(
            name, context.context(), running.function_type, None, running.call_options, to_store
        )

    @property
    def definition(self) -> Any:
        return type(self._stored.definition).FromString(self._stored.definition.SerializeToString())

    @property
    def _c_func(self) -> Any:
        return self._stored._c_func

    def add_to_graph(self, graph: tf.Graph) -> None:
        graph._add_function_recursive(self)


def call(callee: TwoFacedFunction, inputs: Sequence[tf.Tensor]) -> tf.Operation:
    """No tape records it. A function that has results only reads its variables."""
    types = [output.dtype for output in callee.graph.outputs]
    with record.stop_recording():
        if not types:
            return tf.raw_ops.StatefulPartitionedCall(args=inputs, Tout=types, f=callee)
        node = tf.raw_ops.PartitionedCall(args=inputs, Tout=types, f=callee)[0].op
    handles = [i for i, each in enumerate(inputs) if each.dtype == tf.resource]
    ops.set_int_list_attr(node, auto_control_deps_utils.READ_ONLY_RESOURCE_INPUTS_ATTR, handles)
    return node


def read_if_needed(handle: tf.Tensor) -> tf.Tensor:
    """The variable's value now. A plain read would run even if only unused ops took its result."""
    reader = _reader(Input.of(handle))
    node = call(reader, [handle])
    node.outputs[0].set_shape(reader.graph.outputs[0].shape)
    node._gradient_function = lambda _, upstream: [upstream]
    record.record_operation("ReadVariableOp", node.outputs, [handle], lambda upstream: [upstream])
    return node.outputs[0]


@functools.lru_cache(256)
def _reader(given: Input) -> TwoFacedFunction:
    assert given.held is not None
    read = functools.partial(tf.raw_ops.ReadVariableOp, dtype=given.held.dtype)
    graph = trace("read_if_needed", lambda handle: read(resource=handle), [given])
    return TwoFacedFunction(graph, graph)


def mark(node: tf.Operation, ours: tf.Operation) -> None:
    """From now on the node counts as one like `ours`: when it runs, and for its gradients."""
    attributes = {each.name: ours.node_def.attr[each.name] for each in ours.op_def.attr}
    for name, value in attributes.items():
        node._set_attr(f"{_MARK}_{name}", value)
    node._set_attr(_MARK, tf.compat.v1.AttrValue(s=ours.type.removeprefix("TfOps>").encode()))
    node._gradient_function = _gradient  # A function that is loaded takes that of the stock body.
    if not tf.compat.v1.executing_eagerly_outside_functions():  # An imported graph could not.
        node._set_attr("_gradient_op_type", tf.compat.v1.AttrValue(s=_GRADIENT.encode()))
    if node.outputs and execute.must_record_gradient():
        pairs = [part for name in attributes for part in (name, ours.get_attr(name))]
        execute.record_gradient(ours.type, list(node.inputs), tuple(pairs), list(node.outputs))


def results_of(node: tf.Operation) -> list[tf.Tensor]:
    """Freezing inlines a call that reads a variable only if something waits for it."""
    if all(each.dtype != tf.resource for each in node.inputs):
        return node.outputs
    results = [tf.identity(output) for output in node.outputs]
    for result in results:
        result.op._add_control_input(node)
    return results


class MarkedNode:
    """A marked node, as the op that it stands for."""

    def __init__(self, node: tf.Operation) -> None:
        self._node = node
        self.type = our_op_in(node.node_def)

    def get_attr(self, name: str) -> Any:
        return self._node.get_attr(f"{_MARK}_{name}")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._node, name)


def our_op_in(node: tf.compat.v1.NodeDef) -> str:
    """The name of the op of ours that a node is or stands for. For any other node it is empty."""
    name = f"TfOps>{node.attr[_MARK].s.decode()}" if _MARK in node.attr else node.op
    return name if name.startswith("TfOps>") else ""


@tf.RegisterGradient(_GRADIENT)
def _gradient(node: tf.Operation | None, *upstream: object) -> Any:
    if node is None:  # `tf.saved_model.save` tries it so. What it stores is never used.
        return [None] * len(upstream)
    ours = MarkedNode(node)
    gradient = ops.gradient_registry.lookup(ours.type)
    return [None] * len(node.inputs) if gradient is None else gradient(ours, *upstream)


def _vectorize(converters: Mapping[str, Any], as_stock: Callable[..., Any], loop: Any) -> Any:
    ours = MarkedNode(loop.op)
    if ours.type not in converters:
        return as_stock(loop)
    return converters[ours.type](pfor._PforInput(loop.pfor, ours, loop.inputs))


# `tf.vectorized_map` chooses a converter by the node's type alone.
_converters = pfor._pfor_converter_registry
_converters["PartitionedCall"] = functools.partial(
    _vectorize, _converters, _converters["PartitionedCall"]
)
