"""Trains a TensorFlow Recommenders model on stock's optimizers and on ours, and compares them.

Usage: python -m support.retrieval none | parameter_server
"""

import socket
import sys

import numpy as np
import tensorflow as tf
import tensorflow_recommenders as tfrs
import tf_keras

from support.reference import MANY_STEPS, assert_close
from tf_ops import accelerate, keras2


class Retrieval(tfrs.Model):
    def __init__(self):
        super().__init__()
        random = np.random.default_rng(0)

        def start(shape, dtype=None):
            return tf.constant(random.normal(0, 0.1, shape), dtype)

        self.users, self.items = (tf_keras.layers.Embedding(40, 8, start) for _ in range(2))
        self.tower, self.task = (
            tf_keras.layers.Dense(8, kernel_initializer=start),
            tfrs.tasks.Retrieval(),
        )
        self.tower(self.users(tf.constant([0])) + self.items(tf.constant([0])))

    def compute_loss(self, inputs, training=False):
        return self.task(self.tower(self.users(inputs[0])), self.items(inputs[1]))


def parameter_server():
    """One worker, so that the steps have an order, and two servers with a shard each."""
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
    addresses = [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]
    for each in sockets:
        each.close()
    cluster = tf.train.ClusterSpec({"worker": addresses[:1], "ps": addresses[1:]})
    config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=4)
    for job, task in [("worker", 0), ("ps", 0), ("ps", 1)]:
        SERVERS.append(tf.distribute.Server(cluster, job, task, "grpc", config))
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(cluster, rpc_layer="grpc")
    shards = tf.distribute.experimental.partitioners.FixedShardsPartitioner(2)
    return tf.distribute.ParameterServerStrategy(resolver, shards)


def train(module, strategy):
    with strategy.scope():
        model = Retrieval()
        parts = [
            (
                module.Adagrad(0.3),
                lambda: model.users.trainable_weights + model.items.trainable_weights,
            ),
            (module.Adam(0.02), lambda: model.tower.trainable_weights),
        ]
        model.compile(optimizer=tfrs.experimental.optimizers.CompositeOptimizer(parts))
    users = np.random.default_rng(1).integers(0, 40, 64)
    dataset = tf.data.Dataset.from_tensor_slices((users, users * 7 % 40)).batch(16).repeat()
    losses = model.fit(dataset, epochs=4, steps_per_epoch=4, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2, losses
    return [each.numpy() for each in model.trainable_weights]


def train_on_raw_ids(strategy):
    """The model passes no `training` to its layers."""
    with strategy.scope():
        model = Retrieval()
        model.users, model.items = (keras2.layers.DynamicEmbedding(99, 8) for _ in range(2))
        model.compile(optimizer=tf_keras.optimizers.Adagrad(0.3))
        accelerate(model)
    users = 2**40 * np.arange(16)
    dataset = tf.data.Dataset.from_tensors((users, users + 1)).repeat()
    losses = model.fit(dataset, epochs=4, steps_per_epoch=8, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2, losses
    model.evaluate(
        tf.data.Dataset.from_tensors((users + 2, users + 3)).repeat(), steps=1, verbose=0
    )
    assert (model.items.stats()["held"], model.items.stats()["step"]) == (16, 32)


SERVERS = []
if __name__ == "__main__":
    chosen = (
        parameter_server() if sys.argv[1] == "parameter_server" else tf.distribute.get_strategy()
    )
    for ours, stock in zip(train(keras2, chosen), train(tf_keras.optimizers, chosen), strict=True):
        assert_close(ours, stock, MANY_STEPS[tf.float32])
    train_on_raw_ids(chosen)
