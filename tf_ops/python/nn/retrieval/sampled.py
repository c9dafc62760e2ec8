"""The softmax loss over a sample of the classes."""

from collections.abc import Sequence

import tensorflow as tf

from tf_ops.python.compat import private_jit, private_tf
from tf_ops.python.nn.chunks import sizes_of
from tf_ops.python.nn.cross_entropy.products import Negatives
from tf_ops.python.nn.embedding.bags import Bags
from tf_ops.python.nn.embedding.table import Params, Table
from tf_ops.python.nn.retrieval import arguments
from tf_ops.python.runtime.types import TensorLike


@private_tf.add_dispatch_support
def sampled_softmax_loss(
    weights: Params,
    biases: Params,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Sequence[TensorLike] | None = None,
    remove_accidental_hits: bool = True,
    seed: int | None = None,
    name: str = "sampled_softmax_loss",
) -> tf.Tensor:
    """Like `tf.nn.sampled_softmax_loss`, without ever holding the logits of the sampled classes.

    It draws its sample with TensorFlow's own sampler, so a seed gives the same classes. The
    gradients of `weights` and `biases`, or of their shards, are `IndexedSlices` with each
    class once.
    """
    if sampled_values is None:
        private_jit.decline_xla()  # It lacks the sampler.
    with tf.name_scope(name or "sampled_softmax_loss"):
        inputs = tf.convert_to_tensor(inputs)
        features = arguments.matrix("inputs", inputs)
        dtype, (count, width) = features.dtype, sizes_of(features)
        labels = tf.cast(labels, tf.int64)
        problem = f"`labels` has {{}} values, but must have {num_true} for each of the {{}} inputs."
        size = tf.size(labels)
        labels = arguments.checked(
            labels, lambda a, b: arguments.are_equal(a, b * num_true), problem, size, count
        )
        labels = tf.reshape(labels, [count, num_true])
        if sampled_values is None:
            sampled_values = tf.random.log_uniform_candidate_sampler(
                labels, num_true, num_sampled, unique=True, range_max=num_classes, seed=seed
            )
        sampled, *expected = map(tf.stop_gradient, sampled_values)
        sampled = tf.cast(sampled, tf.int64)
        true_counts, sampled_counts = (tf.reshape(tf.cast(x, dtype), [-1]) for x in expected)
        true_counts = arguments.vector(
            "true_expected_count", true_counts, count * num_true, "labels"
        )
        drawn = sizes_of(sampled)[0] if sampled.shape.rank else tf.size(sampled)
        sampled_counts = arguments.vector(
            "sampled_expected_count", sampled_counts, drawn, "samples"
        )

        bags = Bags(tf.concat([tf.reshape(labels, [-1]), sampled], 0)[:, None])
        rows = arguments.matrix("weights", Table(weights).pool(bags), dtype)
        rows = arguments.of_one_width("weights", rows, "inputs", width)
        bias = tf.cast(Table(biases).pool(bags), dtype)
        if bias.shape.rank not in (1, None):
            raise ValueError(
                f"`biases` must be a vector, but its rows have shape {bias.shape[1:]}."
            )
        bias -= tf.math.log(tf.concat([true_counts, sampled_counts], 0))
        (true_rows, rows), (true_bias, bias) = (
            tf.split(x, [count * num_true, -1]) for x in (rows, bias)
        )
        given = {"queries": features, "candidates": rows, "bias": bias}
        keys = {"query_keys": labels, "candidate_keys": sampled} if remove_accidental_hits else {}
        if num_true == 1:
            given |= {"positives": true_rows, "positive_bias": true_bias}
            return tf.cast(Negatives(name, given, keys).losses()[0], inputs.dtype)
        # The true classes count as one positive, and share the target equally.
        true_rows = tf.reshape(true_rows, [count, num_true, width])
        logits = tf.reduce_sum(features[:, None] * true_rows, 2) + tf.reshape(
            true_bias, [count, num_true]
        )
        together = tf.reduce_logsumexp(logits, 1)
        losses, _ = Negatives(name, given | {"positive_bias": together}, keys).losses()
        return tf.cast(losses + (together - tf.reduce_mean(logits, 1)), inputs.dtype)
