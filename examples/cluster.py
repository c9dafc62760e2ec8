"""Trains a recommender on a cluster, with Keras 2's `fit`.

    python examples/cluster.py                          # parameter servers, on this machine
    python examples/cluster.py --strategy multi_worker  # synchronous workers, on this machine
    python examples/cluster.py --raw-ids                # either, with a table keyed by raw ids

With TF_CONFIG set, the script is instead one task of the cluster that this describes. Start it on
each host. Parameter servers need a task of type "chief", which coordinates.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import tensorflow as tf
import tf_keras

from tf_ops import keras2, legacy  # Every task imports tf_ops, also one that only serves.

ITEMS, IDS, BATCH = 2000, 4, 256
JOBS = {"parameter_server": {"chief": 1, "worker": 2, "ps": 2}, "multi_worker": {"worker": 2}}


def ratings(steps: int, raw_ids: bool) -> tf.data.Dataset:
    """Baskets of items, each rated by the share of its ids that are odd."""
    ids = tf.random.stateless_uniform([steps, BATCH, IDS], [0, 0], maxval=ITEMS, dtype=tf.int64)
    if raw_ids:  # Far apart, and a new one comes in each step.
        ids = (ids + tf.range(steps, dtype=tf.int64)[:, None, None]) * (10**12 + 1)
    return tf.data.Dataset.from_tensor_slices((ids, tf.reduce_mean(tf.cast(ids % 2, "float"), -1)))


def recommender(raw_ids: bool) -> tf_keras.Model:
    layers = tf_keras.layers
    if raw_ids:
        table = [keras2.layers.DynamicEmbedding(2 * ITEMS, 16, "mean", name="items")]
        optimizer = keras2.Adam(0.01, lazy=True)
    else:
        table = [layers.Embedding(ITEMS, 16), layers.GlobalAveragePooling1D()]
        optimizer = legacy.LazyAdam(0.01)
    model = tf_keras.Sequential([tf_keras.Input([IDS], dtype="int64"), *table, layers.Dense(1)])
    model.compile(optimizer, "mse")
    return model


def run_task(name: str, epochs: int, steps: int, backup: str | None, raw_ids: bool) -> None:
    cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if name == "multi_worker":
        strategy = tf.distribute.MultiWorkerMirroredStrategy(cluster)
    elif cluster.task_type == "chief":
        shards = tf.distribute.experimental.partitioners.MinSizePartitioner(
            min_shard_bytes=16 << 10, max_shards=cluster.cluster_spec().num_tasks("ps")
        )
        strategy = tf.distribute.ParameterServerStrategy(cluster, shards)
    else:
        tf.distribute.Server(cluster.cluster_spec(), cluster.task_type, cluster.task_id).join()
    with strategy.scope():
        model = recommender(raw_ids)
    callbacks = [tf_keras.callbacks.BackupAndRestore(backup)] if backup else []
    history = model.fit(
        ratings(steps, raw_ids).repeat(),
        epochs=epochs,
        steps_per_epoch=steps,
        callbacks=callbacks,
        verbose=0,
    )
    if cluster.task_id == 0:
        print("Loss by epoch:", *(f"{loss:.5f}" for loss in history.history["loss"]), flush=True)
        if raw_ids:
            print("The table:", model.get_layer("items").stats(), flush=True)


def run_local_cluster(jobs: dict[str, int], command: list[str], timeout: float = 600) -> list[int]:
    """Runs `command` once for each task. Returns the exit codes of the first job's tasks."""
    with ExitStack() as sockets:  # All are held open at once, so that the ports differ.

        def address() -> str:
            free = sockets.enter_context(socket.create_server(("localhost", 0)))
            return f"localhost:{free.getsockname()[1]}"

        cluster = {job: [address() for _ in range(count)] for job, count in jobs.items()}
    processes = []
    try:
        for job, count in jobs.items():
            for index in range(count):
                config = json.dumps({"cluster": cluster, "task": {"type": job, "index": index}})
                processes.append(subprocess.Popen(command, env=os.environ | {"TF_CONFIG": config}))
        codes = []
        for process in processes[: next(iter(jobs.values()))]:
            codes.append(process.wait(timeout))
            if codes[-1] != 0:  # The others would wait for it.
                break
        return codes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--strategy", choices=JOBS, default="parameter_server")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--steps", type=int, default=50, help="in an epoch")
    parser.add_argument("--backup", metavar="FOLDER", help="resume from here after a failure")
    parser.add_argument("--raw-ids", action="store_true", help="use a DynamicEmbedding")
    arguments = parser.parse_args()
    if "TF_CONFIG" not in os.environ:
        sys.exit(any(run_local_cluster(JOBS[arguments.strategy], [sys.executable, *sys.argv])))
    run_task(
        arguments.strategy, arguments.epochs, arguments.steps, arguments.backup, arguments.raw_ids
    )


if __name__ == "__main__":
    main()
