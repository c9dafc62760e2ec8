"""One task of a test cluster. Usage: cluster_task.py SCENARIO FOLDER

Without TF_CONFIG, the same training on one device.
"""

import os
import signal
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from support import keyed
from tf_ops import keras2, layers, legacy, nn, optimizers, train
from tf_ops.python.compat.private_tf_calls import our_op_in

STEPS, BATCH = 4, 8
FRONT_ENDS = {
    "v1": lambda: train.AdamOptimizer(0.05),
    "v1_standalone": lambda: train.RAdamOptimizer(0.05, weight_decay=0.1),
    "legacy": lambda: legacy.AdamW(0.01, 0.05, exclude_from_weight_decay=["bias"]),
    "keras2": lambda: keras2.AdamW(0.05, lazy="strict", global_clipnorm=0.5),
    "prodigy": lambda: optimizers.Prodigy(d0=0.01),
    "lookahead": lambda: optimizers.Lookahead(optimizers.Adam(0.05), sync_period=2),
    "keras": lambda: optimizers.AdamW(0.05, lazy="strict", global_clipnorm=0.5),
    "accumulating": lambda: optimizers.Nadam(0.05, gradient_accumulation_steps=2, use_ema=True),
    "pooled": lambda: optimizers.Adam(
        0.05, groups=[optimizers.Group("table", l2=0.1, lazy="strict")]
    ),
    "loss_scale": lambda: optimizers.LossScaleOptimizer(optimizers.Adam(0.05), 1.0),
}
random = np.random.default_rng(0)
IDS, TABLE = random.integers(0, 9, (STEPS, BATCH)), np.float32(random.normal(size=(11, 3)))


def table_initializer(shape, dtype=None, partition_shape=None, partition_offset=(0, 0)):
    return tf.constant(TABLE[partition_offset[0] :][: (partition_shape or shape)[0]])


def make_step(name, strategy):
    """Returns the variables, and a step on this replica's share of a batch."""
    with strategy.scope():
        table = tf.Variable(
            lambda **part: table_initializer(TABLE.shape, **part),
            shape=TABLE.shape,
            dtype=tf.float32,
            name="table",
        )
        bias = tf.Variable(0.5, name="bias")
        variables = [*getattr(table, "variables", [table]), bias]
        optimizer = FRONT_ENDS[name]()
        if isinstance(optimizer, keras.optimizers.Optimizer):
            optimizer.build(variables)

    def replica_step(step):
        replica = tf.distribute.get_replica_context()
        share = BATCH // replica.num_replicas_in_sync
        first = share * replica.replica_id_in_sync_group
        ids = tf.constant(IDS)[step][first : first + share]
        with tf.GradientTape() as tape:
            if name == "pooled":
                rows = nn.embedding_bag(table, tf.reshape(ids, [-1, 2]))
            else:
                rows = tf.nn.embedding_lookup(table, ids)
            loss = tf.reduce_sum((rows + bias) ** 2) / BATCH
            if name == "loss_scale":  # The last replica alone overflows, in step 1.
                loss *= tf.where((step == 1) & (first + share == BATCH), np.inf, 1.0)
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))

    return variables, tf.function(lambda step: strategy.run(replica_step, [step]), autograph=False)


def check_placement(step, variables):
    """Each shard is updated where it lies, from a sparse gradient."""
    ops = step.get_concrete_function(tf.constant(0)).graph.get_operations()
    updates = [op for op in ops if op.type.startswith("TfOps>ResourceApplyRule")]
    assert {op.device for op in updates} == {var.device for var in variables}
    updates = [op for op in updates if op.get_attr("rule") != b"check"]
    assert {op.device for op in updates} == {var.device for var in variables}
    assert sum(len(op.get_attr("sparse")) for op in updates) == len(variables) - 1 == 2


def check_pooling(step, variables):
    """Each shard's rows are pooled where it lies, by an op that takes its handle."""
    graph = step.get_concrete_function(tf.constant(0)).graph
    name = "TfOps>ResourceEmbeddingBag"
    lookups = [op for op in graph.get_operations() if our_op_in(op.node_def) == name]
    assert [op.device for op in lookups] == [var.device for var in variables[:2]]
    assert not any(op.type == "ResourceGather" for op in graph.get_operations())


def custom_loops(strategy):
    has_servers = isinstance(strategy, tf.distribute.ParameterServerStrategy)
    coordinator = has_servers and tf.distribute.coordinator.ClusterCoordinator(strategy)
    results = {}
    for name in FRONT_ENDS:
        variables, step = make_step(name, strategy)
        for number in map(tf.constant, range(STEPS)):
            if coordinator:
                coordinator.schedule(step, [number])
                coordinator.join()
            else:
                step(number)
        if coordinator and name in ("v1", "legacy", "keras2", "keras"):
            check_placement(step, variables)
        if coordinator and name == "pooled":
            check_pooling(step, variables)
        results[name] = np.concatenate([np.ravel(var.numpy()) for var in variables])
    return results


class Kill(tf_keras.callbacks.Callback):
    """Ends this process in the second epoch, as a failing host would."""

    def on_epoch_begin(self, epoch, logs=None):
        self.epoch = epoch

    def on_train_batch_end(self, batch, logs=None):
        if (self.epoch, batch) == (1, 1):
            os.kill(os.getpid(), signal.SIGKILL)


def fit(strategy, callbacks=()):
    with strategy.scope():
        layer = tf_keras.layers.Embedding(11, 3, tf.constant_initializer(TABLE))
        model = tf_keras.Sequential([tf_keras.Input([], dtype="int64"), layer])
        model.compile(legacy.RectifiedAdam(0.05, weight_decay=0.1), "mse")
    data = tf.data.Dataset.from_tensor_slices((IDS, tf.ones([STEPS, BATCH, 3])))
    history = model.fit(data, epochs=3, callbacks=list(callbacks), verbose=0)
    return {"fit": model.weights[0].numpy(), "epochs": history.epoch}


def keyed_model(strategy, version="tf_keras", capacity=12, **options):
    with strategy.scope():
        return keyed.model_of(version, lambda ours: ours.Adagrad(0.1), capacity, **options)


def keyed_workers(strategy):
    """Keras 2 in `fit`, and Keras 3 in a loop. Each worker would draw other first vectors."""
    options = {"embeddings_initializer": "uniform", "min_count": 2}
    model, table = keyed_model(strategy, **options)
    keyed.train(model, 0, 12)
    with strategy.scope():
        other = layers.DynamicEmbedding(12, keyed.WIDTH, **options)
        other.build(None)
        optimizer = optimizers.Adam(lazy=True)
        optimizer.build([other.rows])

    def step(ids, _):
        with tf.GradientTape() as tape:
            vectors = other(ids)
        optimizer.apply([tape.gradient(vectors, other.rows)], [other.rows])

    run = tf.function(lambda batch: strategy.run(step, batch))
    for batch in strategy.experimental_distribute_dataset(keyed.stream(0, 12)):
        run(batch)
    names = "records", "index", "sightings", "rows"
    both = {"keras2": table, "keras3": other}
    return {f"{k}_{name}": getattr(x, name).numpy() for k, x in both.items() for name in names}


def keyed_shards(strategy, folder):
    """A table of 41 rows trains, grows, and trains on. Another evicts."""

    def train(model, start, end):
        model.fit(keyed.stream(start, end).repeat(), steps_per_epoch=end - start, verbose=0)

    (small, first), (large, table) = (keyed_model(strategy, capacity=n) for n in (40, 90))
    train(small, 0, 6)
    small.save_weights(str(folder / "keyed.weights.h5"))
    large.load_weights(str(folder / "keyed.weights.h5"))
    train(large, 6, 26)
    evicting, tight = keyed_model(strategy, capacity=30)
    train(evicting, 0, 40)
    return {
        "rows": first.keyed_table().map.contents(None).rows,
        "devices": [var.device for var in (*table.keyed_table().shards, table.records)],
        "items": np.array(sorted((i, *x) for i, x in keyed.as_dict(table.items()).items())),
        "stats": [tight.stats()[name] for name in ("held", "refused", "step", "evicted")],
    }


def main(scenario, folder):
    cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if scenario != "parameter_server":
        strategy = tf.distribute.MultiWorkerMirroredStrategy(cluster)
    elif cluster.task_type == "chief":
        shards = tf.distribute.experimental.partitioners.FixedShardsPartitioner(2)
        strategy = tf.distribute.ParameterServerStrategy(cluster, shards)
    else:
        tf.distribute.Server(cluster.cluster_spec(), cluster.task_type, cluster.task_id).join()
    backup = tf_keras.callbacks.BackupAndRestore(str(folder / "backup"))
    if scenario == "parameter_server":
        results = custom_loops(strategy) | keyed_shards(strategy, folder)
    elif scenario == "multi_worker":
        results = custom_loops(strategy) | fit(strategy) | keyed_workers(strategy)
    else:
        dies = scenario == "killed" and cluster.task_id == 0
        results = fit(strategy, [backup, Kill()][: 1 + dies])
    np.savez(folder / f"{scenario}_{cluster.task_id}", **results)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
