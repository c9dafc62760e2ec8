"""The small models and rules that the stored files hold. They use only public names."""

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from tf_ops import losses, nn

IDS = np.array([[1, 4, 4], [0, 7, 1], [9, 2, 4], [3, 3, 8]], "int32")
LABELS = np.array([2, 0, -1, 1], "int32")
# Other rows in each call, with padding, and two rows that no call uses. The ignored example repeats
# another's ids, since no file tells a row whose gradient was zero from one that had none.
CHANGING_IDS = [np.where(IDS % 4 == 0, 0, (IDS + 2 * call) % 9)[[0, 1, 0, 3]] for call in range(4)]


@tf_ops.rule(slots={"m": 0.0, "s": 0.5})
def released_rule(var, grad, m, s, *, step, learning_rate=0.05, beta=0.8, weight_decay=0.01):
    m = beta * m + (1 - beta) * grad
    s = tf.maximum(beta * s, tf.abs(grad - m))
    direction = tf.where(m * grad > 0, m, 0.5 * tf.tanh(m)) / (tf.sqrt(s) + 1e-3)
    return var - learning_rate / (1 - beta**step) * (direction + weight_decay * var), m, s


@tf_ops.rule(slots={"m": 0.0, "start": "var"})
def reducing_rule(var, grad, m, start, *, learning_rate=0.05, pull=0.1):
    m = 0.5 * m + grad / (tf.norm(grad) + tf.reduce_max(tf.abs(grad)) + 0.1)
    back = tf.math.log1p(tf.reduce_mean(tf.square(var - start))) * tf.sin(var - start)
    return var - learning_rate * m - pull * back, m, start


def classifier(framework, table=None, dtype=None):
    """`table` makes the first layer, which gives a vector for each id or for each example.

    Only that layer gets the `dtype`, since 16-bit matrix products differ between processors.
    """
    framework.utils.set_random_seed(0)
    layers = framework.layers
    return framework.Sequential(
        [
            framework.Input([3], dtype="int32"),
            (table or layers.Embedding)(11, 4, name="table", dtype=dtype),
            layers.Flatten(name="flat"),
            layers.Dense(5, "tanh", name="hidden"),
            layers.Dense(3, name="head"),
        ],
        name="model",
    )


def smoothed_loss():
    return losses.SparseCategoricalCrossentropy(True, ignore_class=-1, label_smoothing=0.1)


def train_on_batch(model, ids):
    """Keras 2 has stock's loss, which ignores no label."""
    model.train_on_batch(ids, LABELS if isinstance(model, keras.Model) else np.abs(LABELS))


def gathered_loss(table, kernel, bias):
    features = tf.reshape(tf.gather(table, IDS), [-1, 12])
    return nn.sparse_softmax_cross_entropy_with_logits(
        LABELS, features @ kernel + bias, ignore_index=-1, label_smoothing=0.1
    )


def pooled_loss(table, kernel, bias):
    """Three kinds of lookup, one with trained weights, and the head with each of its ops."""
    ragged = tf.RaggedTensor.from_tensor(IDS, [3, 0, 1, 2])
    weights = ragged.with_values(1 + tf.square(kernel[:6, 0]))
    bags = [
        nn.embedding_bag(table, IDS, combiner="sqrtn", padding_id=0),
        nn.embedding_bag(table, ragged, weights),
        nn.safe_embedding_lookup_sparse(2 * table, ragged.to_sparse(), default_id=5),
    ]
    arguments = tf.concat(bags, 1), kernel, LABELS, bias
    options = {"ignore_index": -1, "soft_cap": 2.0, "z_loss": 0.1, "chunk_size": 2}
    mean = nn.linear_cross_entropy(*arguments, reduction="mean", **options)
    each = nn.sparse_softmax_cross_entropy_with_logits(
        LABELS, arguments[0] @ kernel, ignore_index=-1, soft_cap=3.0
    )
    return mean + tf.reduce_sum(each)
