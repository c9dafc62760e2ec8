"""The output layer and the loss together, a chunk of examples at a time."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops.python import gen_nn_ops
from tf_ops.python.nn.cross_entropy import forward, integer_labels, options
from tf_ops.python.runtime import devices
from tf_ops.python.runtime.dtypes import compute_dtype

_CHUNK_LOGITS = 1 << 24  # Half as many was 10% slower; twice as many was hardly faster.
_MIN_CHUNK = 128  # Below this, adding up the kernel's gradient costs more than the products.


def linear_cross_entropy(
    features: Any,
    kernel: Any,
    labels: Any,
    bias: Any = None,
    *,
    transpose_kernel: bool = False,
    ignore_index: int | None = None,
    label_smoothing: Any = 0.0,
    class_weights: Any = None,
    chunk_size: int | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """The sparse cross-entropy of `features @ kernel + bias`, without ever holding all the logits.

    The gradient computes each chunk's logits a second time. It is of the first order only.

    Args:
        features: Of shape `[..., width]`.
        kernel: Of shape `[width, classes]`, which must be known when the graph is built.
        labels: Integers, of shape `[...]`.
        bias: Of shape `[classes]`, or None.
        transpose_kernel: Whether the kernel is `[classes, width]`, as an embedding table is.
        ignore_index: As in `sparse_softmax_cross_entropy_with_logits`.
        label_smoothing: Likewise.
        class_weights: Likewise.
        chunk_size: Examples at a time. By default, about 17 million logits' worth.
        name: A name for the ops.

    Returns:
        The losses, of the labels' shape, in at least float32.
    """
    with tf.name_scope(name or "linear_cross_entropy"):
        features, labels = tf.convert_to_tensor(features), integer_labels(labels)
        kernel = _as(kernel, features.dtype)
        if kernel.shape.rank != 2 or not kernel.shape.is_fully_defined():
            raise ValueError(f"`kernel` must be a matrix of known shape, not {kernel.shape}.")
        width, classes = kernel.shape.as_list()[:: -1 if transpose_kernel else 1]
        weights = [kernel] if bias is None else [kernel, _as(bias, features.dtype)]
        for argument, shape, expected in [
            ("features", features.shape, labels.shape.concatenate([width])),
            *(("bias", each.shape, [classes]) for each in weights[1:]),
        ]:
            if not shape.is_compatible_with(expected):
                raise ValueError(
                    f"`{argument}` has shape {shape}, but `labels` {labels.shape} and `kernel` "
                    f"{kernel.shape} need {tf.TensorShape(expected)}."
                )
        if chunk_size is not None and chunk_size < 1:
            raise ValueError(f"`chunk_size` must be positive, but is {chunk_size}.")
        chunks = _Chunks(
            tf.size(labels),
            chunk_size or max(_MIN_CHUNK, _CHUNK_LOGITS // max(classes, 1) // 32 * 32),
        )
        with tf.control_dependencies(_check(features, labels, classes, ignore_index)):
            flat = tf.reshape(features, [-1, width])
            label_chunks = chunks.split(tf.reshape(labels, [-1]))
        arguments = options(features.dtype, ignore_index, label_smoothing, class_weights)
        loss = _make_loss(chunks, label_chunks, transpose_kernel, arguments)
        return tf.ensure_shape(tf.reshape(loss(flat, *weights), tf.shape(labels)), labels.shape)


class _Chunks:
    """Cuts the first axis into equal chunks, as XLA needs, by padding the last with zeros."""

    def __init__(self, examples: tf.Tensor, limit: int) -> None:
        self.examples = examples
        self.count = tf.maximum((examples + limit - 1) // limit, 1)
        self.size = (examples + self.count - 1) // self.count

    def split(self, x: tf.Tensor) -> tf.Tensor:
        padding = [[0, self.count * self.size - self.examples]] + [[0, 0]] * (x.shape.rank - 1)
        return tf.reshape(tf.pad(x, padding), [self.count, self.size, *x.shape[1:]])

    def join(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reshape(x, [-1, *x.shape[2:]])[: self.examples]

    def loop(
        self, body: Callable[..., Any], dtypes: list[tf.DType], totals: list[tf.Tensor]
    ) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """body(i) returns a chunk's results, which are stacked, and its terms of the totals."""

        def step(i: tf.Tensor, arrays: list[Any], sums: list[tf.Tensor]) -> Any:
            results, terms = body(i)
            return (
                i + 1,
                [array.write(i, result) for array, result in zip(arrays, results, strict=True)],
                [
                    total + tf.cast(term, total.dtype)
                    for total, term in zip(sums, terms, strict=True)
                ],
            )

        start = (0, [tf.TensorArray(dtype, self.count) for dtype in dtypes], totals)
        _, arrays, totals = tf.while_loop(
            lambda i, *_: i < self.count, step, start, parallel_iterations=1
        )
        return [array.stack() for array in arrays], totals


def _make_loss(
    chunks: _Chunks, labels: tf.Tensor, transposed: bool, arguments: dict[str, Any]
) -> Callable[..., tf.Tensor]:
    @tf.custom_gradient
    def loss(flat: tf.Tensor, kernel: tf.Tensor, *bias: tf.Tensor) -> tuple[tf.Tensor, Any]:
        features, wide = chunks.split(flat), compute_dtype(flat.dtype)

        def logits(i: tf.Tensor) -> tf.Tensor:
            product = tf.matmul(features[i], kernel, transpose_b=transposed)
            return tf.nn.bias_add(product, bias[0]) if bias else product

        (losses, stats), _ = chunks.loop(
            lambda i: (forward(logits(i), labels[i], **arguments), []),
            [wide, tf.float64],
            [],
        )

        def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
            upstream = chunks.split(tf.convert_to_tensor(upstream))

            def backward(i: tf.Tensor) -> Any:
                grad = devices.run(
                    gen_nn_ops.cross_entropy_grad,
                    None,
                    logits=logits(i),
                    labels=labels[i],
                    stats=stats[i],
                    upstream=upstream[i],
                    **arguments,
                )
                left, right = (grad, features[i]) if transposed else (features[i], grad)
                terms = [
                    tf.matmul(left, right, transpose_a=True),
                    *(tf.reduce_sum(grad, 0) for _ in bias),
                ]
                return [tf.matmul(grad, kernel, transpose_b=not transposed)], terms

            zeros = [tf.zeros(weight.shape, wide) for weight in (kernel, *bias)]
            (by_features,), totals = chunks.loop(backward, [flat.dtype], zeros)
            by_features = chunks.join(tf.ensure_shape(by_features, features.shape))
            return [by_features, *(tf.cast(total, flat.dtype) for total in totals)]

        return chunks.join(tf.ensure_shape(losses, [None, None])), gradient

    return loss


def _as(weight: Any, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(weight, dtype_hint=dtype), dtype)


def _check(
    features: tf.Tensor, labels: tf.Tensor, classes: int, ignore_index: int | None
) -> list[Any]:
    """What the op would report by positions within a chunk, or could not see."""
    bad = (labels < 0) | (labels >= classes)
    if ignore_index is not None:
        bad &= tf.not_equal(labels, ignore_index)
    flags, values = (
        tf.pad(tf.reshape(x, [-1]), [[0, 1]]) for x in (tf.cast(bad, tf.int32), labels)
    )
    first = tf.argmax(flags)
    message = [
        "linear_cross_entropy: this label is outside",
        f"[0, {classes}):",
        values[first],
        "at the flat position",
        first,
    ]
    shapes = tf.shape(features)[:-1], tf.shape(labels)
    return [
        tf.debugging.Assert(~tf.reduce_any(bad), message),
        tf.debugging.Assert(
            tf.reduce_all(tf.equal(*shapes)),
            ["features and labels differ in their examples:", *shapes],
        ),
    ]
