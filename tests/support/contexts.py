"""Every public function, layer and loss in one form, with its formula in float64.

Each takes a table, positive numbers `x` and `ids`, and gives a result for each example.
tests/contexts runs them wherever users call them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import keras
import numpy as np
import tensorflow as tf
import tf_keras

import tf_ops

ROWS, WIDTH = 6, 3
_random = np.random.default_rng(0)
TABLE = _random.normal(size=[ROWS, WIDTH]).astype(np.float32)
X = _random.uniform(0.5, 2, [4, WIDTH]).astype(np.float32)
IDS = np.array([[1, 2, 0], [5, 5, 3], [0, 4, 1], [2, 0, 0]], np.int32)
SPECS = [tf.TensorSpec([None, WIDTH], name="x"), tf.TensorSpec([None, WIDTH], "int32", "ids")]


@dataclass(frozen=True, eq=False)
class Function:
    """Of `x` and `ids`. An export must hold its `state` beside the table."""

    call: Callable
    state: list

    def __call__(self, x, ids):
        return self.call(x, ids)


@dataclass(frozen=True)
class Case:
    """Attributes:
    function: Of the table's variable, `x` and `ids`. A layer has `layer` instead.
    others: Makes further arguments of the function.
    layer: Makes one that is called with `ids` and `x`, and holds the table.
    written: The table after a call, for one that writes it and so has no gradient.
    refuses: For each context that cannot work, words of the error.
    """

    formula: Callable
    function: Callable | None = None
    layer: Callable | None = None
    others: Callable = list
    written: Callable | None = None
    refuses: Mapping[str, str] = field(default_factory=dict)

    def make(self):
        """The table's variable, and a function of `x` and `ids`."""
        if self.function:
            table, others = tf.Variable(TABLE), self.others()
            return table, Function(lambda x, ids: self.function(table, x, ids, *others), others)
        layer = self.layer()
        layer.build([None, WIDTH])
        table, *others = (x.value if isinstance(layer, keras.Layer) else x for x in layer.weights)
        return table, Function(lambda x, ids: layer(ids, x, training=False), others)

    def as_layer(self, stock):
        if self.layer:
            return self.layer()

        function, trainable, others = self.function, not self.written, self.others

        class Calls(stock.layers.Layer):
            def __init__(self):
                super().__init__()
                self.table = self.add_weight(
                    name="table", shape=TABLE.shape, initializer=start, trainable=trainable
                )
                self.others, self.built = others(), True

            def call(self, ids, x):
                # Under a strategy, Keras 3 builds a model on the mean of the replicas' batches.
                return function(self.table, x, tf.cast(ids, tf.int32), *self.others)

        return Calls()


def start(shape, dtype=None):
    return tf.constant(TABLE, dtype)


def slopes(function, at):
    """The Jacobian, by central differences in float64. Its last axes are those of `at`."""
    steps = 1e-6 * np.eye(at.size).reshape(-1, *at.shape)
    columns = [(function(at + step) - function(at - step)) / 2e-6 for step in steps]
    return np.stack(columns, -1).reshape(*np.shape(columns[0]), *at.shape)


def pooled(table, x, ids):
    return np.einsum("bi,bij->bj", x, table[ids]) / x.sum(1, keepdims=True)


def pooled_without_zeros(table, x, ids):
    return pooled(table, x * (ids != 0), ids)


def log_softmax(table, x):
    logits = x @ table.T
    return logits - np.log(np.exp(logits).sum(1, keepdims=True))


def hard_loss(table, x, ids):
    return -np.take_along_axis(log_softmax(table, x), ids[:, :1], 1)[:, 0]


def soft_loss(table, x, ids):
    return -np.take_along_axis(log_softmax(table, x), ids, 1).mean(1)


def loss_against_all(table, x, ids):
    """The label's class competes with itself too."""
    return np.logaddexp(hard_loss(table, x, ids), 0)


def rank_times_logit(table, x, ids):
    """A rank has no gradient, so it scales something that has."""
    own = np.sum(x * table[ids[:, 0]], 1)
    return own * (x @ table.T > own[:, None] + 1e-9).sum(1)


def scattered(table, x, ids):
    return table + np.eye(ROWS)[ids[:, 0]].T @ x


def logits(table, x):
    return tf.matmul(x, table, transpose_b=True)


def first_rows(table, ids):
    return nn.embedding_bag(table, ids[:, :1])


def in_batch(table, x, ids):
    """The examples' own candidates share an id, so that no example's loss depends on another's."""
    keys = tf.concat([tf.zeros_like(ids[:, 0]) - 1, tf.range(ROWS)], 0)
    return nn.in_batch_softmax_loss(x, tf.concat([first_rows(table, ids), table], 0), keys)


def sampled(table, x, ids):
    everything = tf.range(ROWS), tf.ones_like(x[:, :1]), tf.ones([ROWS])
    return nn.sampled_softmax_loss(
        table, tf.zeros([ROWS]), ids[:, :1], x, ROWS, ROWS, 1, everything
    )


def ranked(table, x, ids):
    ranks = nn.label_rank(x, table, ids[:, 0], transpose_kernel=True)
    return tf.reduce_sum(x * first_rows(table, ids), 1) * tf.cast(ranks, tf.float32)


def soft_labels(ids):
    return tf.reduce_mean(tf.one_hot(ids, ROWS), 1)


def sparse(ids, x):
    shape = tf.shape(ids, tf.int64)
    places = tf.range(tf.size(ids))
    indices = tf.cast(tf.stack([places // WIDTH, places % WIDTH], 1), tf.int64)
    dense_shape = tf.stack([shape[0], WIDTH])
    return [tf.SparseTensor(indices, tf.reshape(each, [-1]), dense_shape) for each in (ids, x)]


def embed_reduce(layers):
    return lambda: layers.EmbedReduce(ROWS, WIDTH, start, mask_zero=True)


def dynamic_embedding(layers):
    """Its rows are the table's. Stock's SGD may train it, as it does not evict."""

    def first(shape, dtype=None):
        return tf.broadcast_to(TABLE[0], shape)

    options = {"evict": None, "padding_id": 0, "embeddings_initializer": first}
    vocabulary = range(1, ROWS), TABLE[1:]
    return lambda: layers.DynamicEmbedding(
        ROWS - 1, WIDTH, "mean", vocabulary=vocabulary, **options
    )


_NO_RANK = {"unknown ranks": "must know the rank"}
nn, losses = tf_ops.nn, tf_ops.losses
CASES = {
    "nn.embedding_bag": Case(pooled, lambda table, x, ids: nn.embedding_bag(table, ids, x)),
    "nn.embedding_lookup_sparse": Case(
        pooled, lambda table, x, ids: nn.embedding_lookup_sparse(table, *sparse(ids, x))
    ),
    "nn.safe_embedding_lookup_sparse": Case(
        pooled_without_zeros,
        lambda table, x, ids: nn.safe_embedding_lookup_sparse(
            table, *sparse(tf.where(tf.equal(ids, 0), -1, ids), x)
        ),
    ),
    "nn.linear_cross_entropy": Case(
        hard_loss,
        lambda table, x, ids: nn.linear_cross_entropy(
            x, table, ids[:, 0], transpose_kernel=True, chunk_size=3
        ),
    ),
    "nn.in_batch_softmax_loss": Case(loss_against_all, in_batch),
    "nn.sampled_softmax_loss": Case(hard_loss, sampled),
    "nn.label_rank": Case(rank_times_logit, ranked),
    "nn.softmax_cross_entropy_with_logits": Case(
        soft_loss,
        lambda table, x, ids: nn.softmax_cross_entropy_with_logits(
            soft_labels(ids), logits(table, x)
        ),
    ),
    "nn.sparse_softmax_cross_entropy_with_logits": Case(
        hard_loss,
        lambda table, x, ids: nn.sparse_softmax_cross_entropy_with_logits(
            ids[:, 0], logits(table, x)
        ),
    ),
    "losses.CategoricalCrossentropy": Case(
        soft_loss,
        lambda table, x, ids: losses.CategoricalCrossentropy(True, reduction=None)(
            soft_labels(ids), logits(table, x)
        ),
    ),
    "losses.SparseCategoricalCrossentropy": Case(
        hard_loss,
        lambda table, x, ids: losses.SparseCategoricalCrossentropy(True, reduction=None)(
            ids[:, 0], logits(table, x)
        ),
    ),
    "layers.EmbedReduce": Case(
        pooled_without_zeros,
        layer=embed_reduce(tf_ops.layers),
        refuses=_NO_RANK | {"tf_keras": "Use tf_ops.keras2.layers.EmbedReduce"},
    ),
    "keras2.layers.EmbedReduce": Case(
        pooled_without_zeros,
        layer=embed_reduce(tf_ops.keras2.layers),
        refuses=_NO_RANK | {"keras": "Use tf_ops.layers.EmbedReduce"},
    ),
    "nn.IdMap": Case(
        pooled,
        lambda table, x, ids, id_map: nn.embedding_bag(table, id_map(ids - 9), x),
        others=lambda: [nn.IdMap(ROWS - 1, vocabulary=np.arange(1, ROWS) - 9)],
    ),
    "layers.DynamicEmbedding": Case(
        pooled_without_zeros,
        layer=dynamic_embedding(tf_ops.layers),
        refuses=_NO_RANK | {"tf_keras": "Use tf_ops.keras2.layers.DynamicEmbedding"},
    ),
    "keras2.layers.DynamicEmbedding": Case(
        pooled_without_zeros,
        layer=dynamic_embedding(tf_ops.keras2.layers),
        refuses=_NO_RANK | {"keras": "Use tf_ops.layers.DynamicEmbedding"},
    ),
    "state_ops.scatter_add": Case(
        lambda table, x, ids: scattered(table, x, ids)[ids[:, 0]],
        lambda table, x, ids: tf.gather(tf_ops.scatter_add(table, ids[:, 0], x), ids[:, 0]),
        written=scattered,
        refuses={"mirrored": "Each replica would change only its own copy"},
    ),
}
WITH_GRADIENT = [name for name, case in CASES.items() if not case.written]
KERASES = {"keras": keras, "tf_keras": tf_keras}


def model_of(stock, form, layer):
    """It takes `(x, ids)`."""

    class Subclassed(stock.Model):
        def __init__(self):
            super().__init__()
            self.layer = layer

        def call(self, inputs):
            return self.layer(inputs[1], inputs[0])

    if form == "subclassed":
        return Subclassed()
    x, ids = (stock.Input([WIDTH], dtype=spec.dtype.name, name=spec.name) for spec in SPECS)
    return stock.Model((x, ids), layer(ids, x))
