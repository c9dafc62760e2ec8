"""Ids that are hard for a map, and small models on `DynamicEmbedding`."""

import keras
import numpy as np
import tensorflow as tf
import tf_keras

import tf_ops

WIDTH = 4
KERASES = {
    "keras": (keras, tf_ops.layers, tf_ops.optimizers),
    "tf_keras": (tf_keras, tf_ops.keras2.layers, tf_ops.keras2),
}


def id_with_hash(value):
    """The inverse of the map's hash, which is SplitMix64's finalizer."""

    def unshift(x, bits):
        return x ^ x >> bits ^ x >> 2 * bits

    value = unshift(value, 31) * pow(0x94D049BB133111EB, -1, 2**64) % 2**64
    value = unshift(value, 27) * pow(0xBF58476D1CE4E5B9, -1, 2**64) % 2**64
    return int(np.uint64(unshift(value, 30)).astype(np.int64))


def sharing_both_buckets(count):
    """The halves of a hash choose the buckets, and their XOR is the tag. These share it too."""
    return [id_with_hash(i << 32 | 2**31 + i) for i in range(count)]


def sharing_the_first_bucket(count):
    return [id_with_hash(2**62 + i * (2**32 // count)) for i in range(count)]


def hard_ids():
    ends = [0, 1, -1, 2**63 - 1, -(2**63), 2**31, 2**32, 2**53 + 1]
    high, low = [i << 56 | 5 for i in range(20)], [2**60 + 2**40 + i for i in range(20)]
    return np.unique([*ends, *high, *low, *sharing_both_buckets(12), *sharing_the_first_bucket(30)])


def as_dict(items):
    return dict(zip(items[0].tolist(), items[1].tolist(), strict=True))


def model_of(version, optimizer=None, capacity=16, dtype="int64", **options):
    """Its last layer starts at fixed weights. `optimizer` takes the module of optimizers."""
    stock, layers, optimizers = KERASES[version]
    options = {"embeddings_initializer": stock.initializers.RandomUniform(seed=1)} | options
    table = layers.DynamicEmbedding(capacity, WIDTH, "mean", name="table", **options)
    head = stock.layers.Dense(1, kernel_initializer=stock.initializers.Constant(0.5))
    model = stock.Sequential([stock.Input([None], dtype=dtype), table, head])
    model.compile(optimizer(optimizers) if optimizer else optimizers.Adam(0.1, lazy=True), "mse")
    return model, table


def stream(start, end):
    """Batches of four bags of two ids. Each step brings new ids, and some of the last steps'."""
    steps = np.arange(start, end)[:, None, None]
    offsets = np.array([np.random.default_rng(i).integers(0, 7, (4, 2)) for i in range(start, end)])
    ids = (2 * steps + offsets) * (2**40 + 1)
    return tf.data.Dataset.from_tensor_slices((ids, np.float32(ids[..., :1] % 3)))


def train(model, start, end, **options):
    return model.fit(stream(start, end), verbose=0, **options)


def state_of(model):
    return [var.numpy() for var in (*model.weights, *model.optimizer.variables)]
