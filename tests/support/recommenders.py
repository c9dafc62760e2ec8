"""Compares our retrieval task with TensorFlow Recommenders', and converts a model of theirs.

Usage: TF_USE_LEGACY_KERAS=1 python -m support.recommenders
"""

import warnings

import keras
import numpy as np
import tensorflow as tf
import tensorflow_recommenders as tfrs
import tf_keras

import tf_ops
from support.reference import MANY_STEPS, ONE_STEP, assert_close
from tf_ops.python.compat.private_tf_calls import our_op_in

random = np.random.default_rng(0)
LAYERS = {keras: tf_ops.layers.Retrieval, tf_keras: tf_ops.keras2.layers.Retrieval}


def normal(*shape):
    return tf.constant(random.normal(size=shape), tf.float32)


def compare_task(make, call, needs_scores, count=211, further=40):
    """make(stock) gives the constructor's arguments."""
    queries = normal(count, *call.pop("vectors", ()), 13)
    candidates, found = normal(count + further, 13), []
    call |= {
        "sample_weight": tf.constant(random.uniform(0, 2, count), tf.float32),
        "candidate_ids": tf.strings.as_string(random.zipf(1.5, count + further)),
        "candidate_sampling_probability": tf.constant(
            10 ** random.uniform(-9, 0.3, count + further), tf.float32
        ),
    }
    for stock, cls in [(tf_keras, tfrs.tasks.Retrieval), *LAYERS.items()]:
        task = cls(**make(stock), loss_metrics=[stock.metrics.Mean()])
        with warnings.catch_warnings(record=True) as caught, tf.GradientTape() as tape:
            warnings.simplefilter("always")
            tape.watch([queries, candidates])
            loss = task(queries, candidates, **call) + task(queries, candidates, **call)
        said = [each for each in caught if "forms all scores" in str(each.message)]
        assert len(said) == (needs_scores and cls is not tfrs.tasks.Retrieval), said
        results = sorted(float(each.result()) for each in task.metrics)
        found.append([loss, *results, *tape.gradient(loss, [queries, candidates])])
    for ours in found[1:]:
        for actual, expected in zip(ours, found[0], strict=True):
            assert_close(actual, expected, ONE_STEP[tf.float32])


def compare_tasks():
    usual = {"temperature": 0.7, "remove_accidental_hits": True}

    def losses(stock, **options):
        return {"loss": stock.losses.CategoricalCrossentropy(True, reduction="sum", **options)}

    compare_task(lambda _: {}, {}, False)
    compare_task(lambda stock: usual | losses(stock), {}, False)
    compare_task(lambda stock: losses(stock, label_smoothing=0.1), {}, True)
    compare_task(lambda _: usual | {"num_hard_negatives": 5}, {}, True)
    compare_task(
        lambda stock: {"batch_metrics": [stock.metrics.TopKCategoricalAccuracy(50)]}, {}, True
    )
    compare_task(lambda _: usual, {"vectors": [3]}, True)
    mask = (random.random((211, 251)) < 0.5) | np.eye(211, 251, dtype=bool)
    compare_task(lambda _: usual, {"score_mask": tf.constant(mask)}, True)


class Towers(tfrs.Model):
    def __init__(self, index, has_ids, **options):
        super().__init__()
        start = [tf_keras.initializers.RandomNormal(0, 0.3, seed=seed) for seed in (1, 2)]
        self.users, self.items = (tf_keras.layers.Embedding(50, 8, each) for each in start)
        self.items.build(None)
        catalogue = tf.data.Dataset.range(50).batch(16).map(lambda ids: (ids, self.items(ids)))
        if index:
            catalogue = tfrs.layers.factorized_top_k.BruteForce().index_from_dataset(catalogue)
        metric, self.has_ids = tfrs.metrics.FactorizedTopK(catalogue, [1, 5]), has_ids
        options |= {"temperature": 0.5, "remove_accidental_hits": has_ids}
        self.task = tfrs.tasks.Retrieval(metrics=metric, name="task", **options)

    def compute_loss(self, pairs, training=False):
        vectors = self.users(pairs[0]), self.items(pairs[1])
        return self.task(*vectors, candidate_ids=pairs[1] if self.has_ids else None)


def compare_accelerated(index, has_ids, **options):
    users, found = np.random.default_rng(1).integers(0, 50, 96), []
    data = tf.data.Dataset.from_tensor_slices((users, users * 7 % 40)).batch(32)
    for accelerates in False, True:
        model = Towers(index, has_ids, **options)
        model.compile(optimizer=tf_keras.optimizers.legacy.Adagrad(0.1))
        report = accelerates and tf_ops.accelerate(model)
        history = model.fit(data, epochs=3, verbose=0).history
        found.append((history, [each.numpy() for each in model.trainable_weights]))
    (theirs, their_weights), (ours, our_weights) = found
    assert list(ours) == list(theirs)
    # Without ids, their metric may count the true candidate against itself.
    for name in (
        name for name in theirs if has_ids or ("top_1" not in name and "top_5" not in name)
    ):
        assert_close(ours[name], theirs[name], MANY_STEPS[tf.float32], name)
    assert_close(np.array(our_weights), np.array(their_weights), MANY_STEPS[tf.float32])
    graph = tf.function(model.test_step).get_concrete_function(data.element_spec).graph
    ops = [our_op_in(op.node_def) for op in graph.get_operations()]
    assert ops.count("TfOps>ProductCrossEntropy") == (1 if options else 2)
    assert [x.changed for x in report.entries if x.part == "task"] == [not options]


if __name__ == "__main__":
    compare_tasks()
    compare_accelerated(index=False, has_ids=True)
    compare_accelerated(index=True, has_ids=True, num_hard_negatives=3)
    compare_accelerated(index=False, has_ids=False)
