"""Counts what a step asks of the stand-in GPU. As a script, it does so for the dlrm's tables."""

import ctypes
import os
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from tf_ops.python.tools.bench import models, workloads


class Work(NamedTuple):
    """In the order of `counts` in memory.h."""

    launches: int
    sorts: int
    scans: int
    copies: int
    waits: int
    to_host: int
    to_device: int


def count(step):
    """Of the second call, since the first also traces and moves constants."""
    take = ctypes.CDLL(os.environ["TF_PLUGGABLE_DEVICE_LIBRARY_PATH"]).standin_take_count
    for _ in range(2):
        step()
        work = Work(*map(take, range(len(Work._fields))))
    return work


def step_on_tables(rows, bags, batch, ragged=False, weighted=False, combiner="sum"):
    """Lookups, their gradients and lazy Adam. The stand-in has no kernels for dense layers."""
    tables = [keras.Variable(tf.ones([each, 32])) for each in rows]
    optimizer = tf_ops.optimizers.Adam(lazy=True)
    optimizer.build(tables)

    def on_gpu(array):
        with tf.device("GPU:0"):
            given = tf.RaggedTensor.from_tensor(array) if ragged else tf.constant(array)
            return tf.nest.map_structure(tf.identity, given, expand_composites=True)

    ids = [on_gpu(workloads.zipf_ids(n, (batch, bag))) for n, bag in zip(rows, bags, strict=True)]
    weights = [on_gpu(np.ones([batch, bag], "float32")) if weighted else None for bag in bags]
    with tf.device("GPU:0"):
        upstream = tf.identity(tf.ones([batch, 32]))

    @tf.function
    def step(ids, weights, upstream):
        with tf.GradientTape() as tape:
            pooled = [
                tf_ops.nn.embedding_bag(table, *given, combiner)
                for table, *given in zip(tables, ids, weights, strict=True)
            ]
        optimizer.apply(tape.gradient(pooled, tables, [upstream] * len(tables)))
        return pooled

    return lambda: step(ids, weights, upstream)


if __name__ == "__main__":
    for form in ("dense", "ragged"):
        sizes = models.DLRM_ROWS, models.DLRM_BAGS, models.DLRM_BATCH
        print(form, count(step_on_tables(*sizes, ragged=form == "ragged")))
