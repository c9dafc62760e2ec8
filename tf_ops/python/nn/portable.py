"""Ops that a graph can hold without needing tf_ops to run.

Tracing cannot know whether a graph will be exported. So in any graph, such an op becomes a call of
a function of TensorFlow's own ops, with a mark that names our op. Where tf_ops is loaded, our op
runs in its place.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf, private_tf_calls
from tf_ops.python.compat.private_tf_calls import Input, TwoFacedFunction

Attributes = tuple[tuple[str, Any], ...]


class Portable:
    """Call it as the generated wrapper, with tensors for its inputs.

    Args:
        wrapper: The generated wrapper.
        by_stock: Takes the op's inputs and attributes by name, and computes its outputs
            with TensorFlow's own ops, without control flow.
    """

    def __init__(self, wrapper: Callable[..., Any], by_stock: Callable[..., Any]) -> None:
        self._wrapper, self._by_stock = wrapper, by_stock
        self._signature = inspect.signature(wrapper)
        name = "".join(word.capitalize() for word in wrapper.__name__.split("_"))
        self._inputs = [argument for argument, _ in private_tf.op_inputs(f"TfOps>{name}")]

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if tf.executing_eagerly():
            return self._wrapper(*args, **kwargs)
        given = dict(self._signature.bind(*args, **kwargs).arguments)
        with tf.name_scope(given.pop("name", None) or self._wrapper.__name__):
            tensors = [tf.convert_to_tensor(given.pop(name)) for name in self._inputs]
            inputs = tuple(map(Input.of, tensors))
            attributes = tuple(
                (k, tuple(v) if isinstance(v, list) else v) for k, v in given.items()
            )
            ours = _sample_op(self, inputs, attributes)
            callee = _function(
                self, tuple(map(_of_any_batch, inputs)), attributes, private_tf.in_xla()
            )
            node = private_tf_calls.call(callee, tensors)
        for output, sample in zip(node.outputs, ours.outputs, strict=True):
            output.set_shape(sample.shape)
        private_tf_calls.mark(node, ours)
        results = private_tf_calls.results_of(node)
        return results[0] if len(results) == 1 else results or node

    def trace_ours(self, inputs: tuple[Input, ...], attributes: Attributes) -> tf.Graph:
        body = functools.partial(self._wrapper, **dict(attributes))
        return private_tf_calls.trace(self._wrapper.__name__, body, inputs)

    def trace_stock(self, inputs: tuple[Input, ...], attributes: Attributes) -> tf.Graph:
        ours = _sample_op(self, inputs, attributes)
        values = {each.name: ours.get_attr(each.name) for each in ours.op_def.attr}

        def body(*tensors: tf.Tensor) -> object:
            return self._by_stock(**dict(zip(self._inputs, tensors, strict=True)), **values)

        return private_tf_calls.trace(f"portable_{self._wrapper.__name__}", body, inputs)


@functools.lru_cache(256)
def _sample_op(op: Portable, inputs: tuple[Input, ...], attributes: Attributes) -> tf.Operation:
    """Our op in a graph of its own. Making it checks the shapes, and infers the outputs'."""
    return op.trace_ours(inputs, attributes).get_operations()[-1]


@functools.lru_cache(256)
def _function(
    op: Portable, inputs: tuple[Input, ...], attributes: Attributes, for_xla: bool
) -> TwoFacedFunction:
    stock = op.trace_stock(inputs, attributes)
    return TwoFacedFunction(op.trace_ours(inputs, attributes) if for_xla else stock, stock)


def _of_any_batch(given: Input) -> Input:
    """So that one function serves many calls. An empty vector stands for an option that is off."""
    shape = given.spec.shape
    if not shape.rank or shape == [0]:
        return given
    return given._replace(spec=tf.TensorSpec([None, *shape[1:]], given.spec.dtype))
