"""An output layer and its loss together, so that only some of the logits exist at a time."""

import functools
import math
from collections.abc import Collection

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.nn.chunks import Chunks, Spec, Take, Tensors, chunk_size, sizes_of
from tf_ops.python.nn.cross_entropy import by_stock, ops, products
from tf_ops.python.nn.cross_entropy.options import LossOptions
from tf_ops.python.nn.sweeps import Swept
from tf_ops.python.runtime.dtypes import compute_dtype

_SMALL_KERNEL = 1 << 16  # It means many chunks, whose float32 total would drift.
# TensorFlow's own products are as fast for a wider kernel, or one with fewer classes for its width.
_WIDEST_IN_TILES, _CLASSES_PER_WIDTH = 256, 4


class Head(Swept):
    """Attributes:
    inputs: "features", a matrix with a row for each example; "kernel"; and "bias", if any.
    labels: A vector.
    transposed: Whether the kernel has a row for each class.
    options: Those of the cross-entropy ops.
    scores: Some of "hit", whether the label is the first class with the largest logit; "rank", how
        many other logits are not below its own; and "surprise", its plain cross-entropy.
    """

    function = "linear_cross_entropy"

    def __init__(
        self,
        inputs: Tensors,
        labels: tf.Tensor,
        keep: tf.Tensor | None,
        transposed: bool,
        options: LossOptions,
        size: int | None = None,
        scores: Collection[str] = (),
    ) -> None:
        """Examples that `keep` does not flag take part in no product, and their results are 0.

        `size` is that of a chunk, if the user has chosen one.
        """
        self.inputs, self.labels, self._keep, self._size = inputs, labels, keep, size
        self.transposed, self.options, self.scores = transposed, options, scores
        self.dtype = compute_dtype(inputs["features"].dtype)
        self._width, self._classes = sizes_of(inputs["kernel"])[:: -1 if transposed else 1]
        self._is_small = (inputs["kernel"].shape.num_elements() or math.inf) <= _SMALL_KERNEL

    def scores_alone(self) -> Tensors:
        with private_tf.stop_recording():
            found = self.sweep(self.inputs)
            return {name: tf.stop_gradient(found[name]) for name in self.scores}

    def ranks(self, exclude: tf.Tensor | None) -> tf.Tensor:
        """The score "rank", without the classes in each example's row of `exclude`."""
        with private_tf.stop_recording():
            inputs = {name: tf.cast(x, self.dtype) for name, x in self.inputs.items()}
            given = self._as_products(inputs, inputs["features"], self.labels)
            if exclude is not None:
                given["query_keys"] = tf.concat([given["query_keys"], exclude], 1)
            ranks = products.run(given, ["ranks"])["ranks"][:, 0]
            labels, classes = tf.cast(self.labels, tf.int64), tf.cast(self._classes, tf.int64)
            return tf.where((labels >= 0) & (labels < classes), ranks, classes)  # XLA cannot raise.

    def sweep(
        self, inputs: Tensors, upstream: tf.Tensor | None = None, wanted: Collection[str] = ()
    ) -> Tensors:
        in_tiles, in_chunks = (
            functools.partial(sweep, inputs, upstream, wanted)
            for sweep in (self._sweep_in_tiles, self._sweep_in_chunks)
        )
        if not self._suits_tiles():
            return in_chunks()
        # With few examples, the passes over the whole kernel around the op take too long.
        count = sizes_of(self.labels)[0]
        count = count if self._keep is None else tf.reduce_sum(tf.cast(self._keep, tf.int32))
        has_enough = count >= self._width * (1 if self.transposed else 2)
        if tf.is_tensor(has_enough):
            return tf.cond(has_enough, in_tiles, in_chunks)
        return in_tiles() if has_enough else in_chunks()

    def _suits_tiles(self) -> bool:
        width, classes = self._width, self._classes
        if (
            not (isinstance(width, int) and isinstance(classes, int))
            or self._size
            or self._is_small
        ):
            return False
        is_plain = self.options.are_all_off and self.dtype == self.inputs["features"].dtype
        is_narrow = width <= _WIDEST_IN_TILES and classes >= _CLASSES_PER_WIDTH * width
        is_usual = not (self.is_in_forward_mode or private_tf.is_saving())
        return is_plain and is_narrow and is_usual and products.has_kernel()

    def _as_products(self, inputs: Tensors, features: tf.Tensor, labels: tf.Tensor) -> Tensors:
        rows = inputs["kernel"] if self.transposed else tf.transpose(inputs["kernel"])
        given = {"queries": features, "candidates": rows, "positives": tf.gather(rows, labels)}
        if "bias" in inputs:
            given |= {"bias": inputs["bias"], "positive_bias": tf.gather(inputs["bias"], labels)}
        return given | {"query_keys": tf.cast(labels, tf.int64)[:, None]}

    def _sweep_in_tiles(
        self, inputs: Tensors, upstream: tf.Tensor | None, wanted: Collection[str]
    ) -> Tensors:
        """Our op forms the logits, and uses them while they are in the cache."""
        kept = None if self._keep is None else tf.where(self._keep)

        def take(x: tf.Tensor) -> tf.Tensor:
            return x if kept is None else tf.gather_nd(x, kept)

        def put_back(x: tf.Tensor) -> tf.Tensor:
            shape = tf.concat([tf.shape(self.labels, tf.int64), tf.shape(x, tf.int64)[1:]], 0)
            return x if kept is None else tf.scatter_nd(kept, x, shape)

        features, labels = take(inputs["features"]), take(self.labels)
        given = self._as_products(inputs, features, labels)
        given |= {} if upstream is None else {"upstream": take(upstream)}
        names = {"features": "queries", "kernel": "candidates", "bias": "bias"}
        counts = ["ranks"] if {"hit", "rank"} & {*self.scores} else []
        found = products.run(given, ["loss", *counts, *(names[name] for name in wanted)])
        results = {"loss": found["loss"], "surprise": found["loss"]}
        if counts:
            is_hit = tf.equal(found["ranks"][:, 1], 0) & ~tf.math.is_nan(found["loss"])
            results |= {"rank": found["ranks"][:, 0], "hit": tf.cast(is_hit, tf.int64)}
        if "features" in wanted:
            results["features"] = found["queries"]
        asked = {"loss", *self.scores, *wanted}
        results = {name: put_back(x) for name, x in results.items() if name in asked}
        if "kernel" in wanted:
            own = found["positive"][:, None] * features
            grad = tf.tensor_scatter_nd_add(found["candidates"], labels[:, None], own)
            results["kernel"] = grad if self.transposed else tf.transpose(grad)
        if "bias" in wanted:
            results["bias"] = tf.tensor_scatter_nd_add(
                found["bias"], labels[:, None], found["positive"]
            )
        return results

    def _sweep_in_chunks(
        self, inputs: Tensors, upstream: tf.Tensor | None, wanted: Collection[str]
    ) -> Tensors:
        """TensorFlow's products form the logits, and the cross-entropy's op takes them."""
        kernel, transposed = inputs["kernel"], self.transposed

        def body(take: Take) -> tuple[Tensors, Tensors]:
            features, labels = take(inputs["features"]), take(self.labels)
            logits = tf.matmul(features, kernel, transpose_b=transposed)
            if "bias" in inputs:
                logits = tf.nn.bias_add(logits, inputs["bias"])
            results = self._of_logits(logits, labels)
            op, arguments = ops.cross_entropy_v2, {"logits": logits, "labels": labels}
            if upstream is not None:
                op, arguments["upstream"] = ops.cross_entropy_and_grad, take(upstream)
            with tf.control_dependencies(
                results.values()
            ):  # So that it can reuse the logits' memory.
                results["loss"], stats, predicted, *grads = self.options.run(op, **arguments)
            results["hit"] = tf.cast(tf.equal(predicted, tf.cast(labels, tf.int64)), tf.int64)
            if "surprise" in self.scores:
                results["surprise"] = tf.cast(
                    stats[:, 0] - tf.cast(results["own"], stats.dtype), self.dtype
                )
            terms = {}
            if "features" in wanted:
                results["features"] = tf.matmul(grads[0], kernel, transpose_b=not transposed)
            if "kernel" in wanted:
                left, right = (grads[0], features) if transposed else (features, grads[0])
                terms["kernel"] = tf.matmul(left, right, transpose_a=True)
            if "bias" in wanted:
                terms["bias"] = tf.raw_ops.BiasAddGrad(out_backprop=tf.cast(grads[0], self.dtype))
            return results, terms

        results = {
            name: Spec([], tf.int64 if name in ("hit", "rank") else self.dtype)
            for name in ("loss", *self.scores)
        }
        if "features" in wanted:
            results["features"] = Spec(sizes_of(inputs["features"])[1:], kernel.dtype)
        dtype = tf.float64 if self._is_small else self.dtype
        totals = {k: Spec(sizes_of(inputs[k]), dtype) for k in wanted if k != "features"}
        limit = sole_limit = min(self._size or 0, tf.int32.max)
        if not self._size:
            limit = chunk_size(self._width, self._classes)
            # A sole chunk has no second copy of the kernel's gradient, so it gets that memory.
            sole_limit = limit + self._width
        found = Chunks(self.labels, self._keep, limit, sole_limit).loop(body, results, totals)
        return found | {name: tf.cast(found[name], self.dtype) for name in totals}

    def _of_logits(self, logits: tf.Tensor, labels: tf.Tensor) -> Tensors:
        """The label's "own" logit after any cap, and its "rank", if a score needs them."""
        if not {"rank", "surprise"} & {*self.scores}:
            return {}
        own = tf.gather(logits, labels, batch_dims=1)
        results = {"own": by_stock.capped(tf.cast(own, self.dtype), self.options.soft_cap)[0]}
        if "rank" in self.scores:
            counts = tf.reduce_sum(tf.cast(logits >= own[:, None], tf.int32), 1)
            rank = tf.where(tf.math.is_nan(own), tf.shape(logits)[1], counts) - 1
            results["rank"] = tf.cast(rank, tf.int64)
        return results
