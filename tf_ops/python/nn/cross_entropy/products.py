"""The cross-entropy of each query's positive against negatives, without all their logits."""

from collections.abc import Collection

import tensorflow as tf

from tf_ops.python import gen_nn_ops
from tf_ops.python.compat import private_tf
from tf_ops.python.nn.chunks import Chunks, Spec, Take, Tensors, chunk_size, sizes_of
from tf_ops.python.nn.cross_entropy import products_by_stock as by_stock
from tf_ops.python.nn.portable import Portable
from tf_ops.python.nn.sweeps import Swept
from tf_ops.python.runtime import devices

_op = Portable(gen_nn_ops.product_cross_entropy, by_stock.product_cross_entropy)
_INPUTS = [name for name, _ in private_tf.op_inputs("TfOps>ProductCrossEntropy")]
_OF_CANDIDATES = ("candidates", "bias", "candidate_keys")


def has_kernel() -> bool:
    """Whether the op can run here. Elsewhere TensorFlow's products take a chunk at a time."""
    return not (devices.is_gpu(None) or private_tf.in_xla() or private_tf.is_vectorizing())


def run(given: Tensors, wanted: Collection[str], in_chunks: bool = False) -> Tensors:
    """The op, with the inputs that are in use. Its outputs are named as `wanted` names them."""
    names, dtype = by_stock.with_implied(wanted), given["queries"].dtype
    off = {name: tf.zeros([0], tf.int64 if "keys" in name else dtype) for name in _INPUTS}
    if has_kernel() and not in_chunks:
        return _named(_op(**off | given, wanted=names), names)
    queries, (count, width) = given["queries"], sizes_of(given["candidates"])

    def body(take: Take) -> tuple[Tensors, Tensors]:
        own = {name: x if name in _OF_CANDIDATES else take(x) for name, x in given.items()}
        found = _named(by_stock.product_cross_entropy(**off | own, wanted=names), names)
        return found, found

    each = {"ranks": Spec([2], tf.int64), "queries": Spec([width], dtype)}
    results = {x: each.get(x, Spec([], dtype)) for x in names if x not in _OF_CANDIDATES}
    totals = {"candidates": Spec([count, width], dtype), "bias": Spec([count], dtype)}
    size = chunk_size(width, count)
    chunks = Chunks(tf.reduce_sum(queries, 1), None, size, size)
    return chunks.loop(body, results, {x: spec for x, spec in totals.items() if x in names})


def _named(outputs: list[tf.Tensor], names: Collection[str]) -> Tensors:
    return {name: x for name, x in zip(by_stock.OUTPUTS, outputs, strict=True) if name in names}


class Negatives(Swept):
    """Args:
    inputs: The op's floats that are in use, without "upstream".
    keys: Its keys that are.
    """

    def __init__(self, function: str, inputs: Tensors, keys: Tensors) -> None:
        self.function, self.inputs, self._keys = function, inputs, keys
        self.scores = ["loss"]

    def sweep(
        self, inputs: Tensors, upstream: tf.Tensor | None = None, wanted: Collection[str] = ()
    ) -> Tensors:
        given = inputs | self._keys | ({} if upstream is None else {"upstream": upstream})
        found = run(
            given,
            ["loss", *("positive" if "positive" in x else x for x in wanted)],
            self.is_in_forward_mode,
        )
        if "positives" in wanted:
            found["positives"] = found["positive"][:, None] * inputs["queries"]
        return found | ({"positive_bias": found["positive"]} if wanted else {})


@tf.RegisterGradient("TfOps>ProductCrossEntropy")
def _gradient(op: tf.Operation, *upstream: tf.Tensor) -> list[tf.Tensor | None]:
    """For second derivatives. It forms the logits."""
    inputs, wanted = list(op.inputs), op.get_attr("wanted")
    with tf.GradientTape() as tape:
        tape.watch([x for x in inputs if x.dtype.is_floating])
        outputs = by_stock.product_cross_entropy(
            **dict(zip(_INPUTS, inputs, strict=True)), wanted=wanted
        )
    pairs = [
        (x, tf.convert_to_tensor(grad))
        for x, grad in zip(outputs, upstream, strict=True)
        if grad is not None and x.dtype.is_floating
    ]
    floats = {i: x for i, x in enumerate(inputs) if x.dtype.is_floating}
    grads = tape.gradient([x for x, _ in pairs], floats, [grad for _, grad in pairs])
    return [grads.get(i) for i in range(len(inputs))]
