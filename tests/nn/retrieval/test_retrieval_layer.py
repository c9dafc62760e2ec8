"""`layers.Retrieval` in the models of either Keras, and TensorFlow Recommenders' task beside it."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf
from support.keyed import KERASES
from support.processes import python
from support.reference import MANY_STEPS, assert_close

import tf_ops

PAIRS = np.stack([np.arange(16), np.arange(16) * 5 % 12], 1)


def towers(version, across_replicas=False, has_metric=True, **settings):
    stock, layers, optimizers = KERASES[version]
    metrics = tf_ops.metrics if version == "keras" else tf_ops.keras2.metrics

    class Towers(stock.Model):
        def __init__(self):
            super().__init__()
            start = [stock.initializers.RandomNormal(seed=seed) for seed in (1, 2)]
            self.users, self.items = (stock.layers.Embedding(16, 8, each) for each in start)
            self.heat = self.add_weight(name="heat", shape=(), initializer="ones")
            every = lambda: self.items(tf.range(12))  # noqa: E731
            top_k = metrics.FactorizedTopK(every, [1]) if has_metric else None
            options = {"remove_accidental_hits": True, "across_replicas": across_replicas}
            self.task = layers.Retrieval(metrics=top_k, temperature=self.heat, **options)

        def call(self, pairs, training=False):
            users, items = (tf.cast(pairs[:, i], tf.int64) for i in range(2))
            vectors = self.users(users), self.items(items)
            loss = self.task(*vectors, candidate_ids=items, compute_metrics=not training)
            replicas = tf.distribute.get_strategy().num_replicas_in_sync
            self.add_loss(loss * replicas)  # Keras divides by their number.
            return vectors[0]

    model = Towers()
    model(tf.constant(PAIRS), training=True)
    model.compile(optimizers.Adam(0.03), **{"jit_compile": False} | settings)
    return model


def fit(model):
    model.fit(tf.data.Dataset.from_tensors(PAIRS).repeat(20), verbose=0)
    return model.evaluate(tf.data.Dataset.from_tensors(PAIRS), return_dict=True, verbose=0)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("version", KERASES)
@pytest.mark.parametrize("how", ["eager", "xla", "mirrored"])
def test_fit_learns_and_is_the_same_wherever_it_runs(version, how, mirrored):
    plain = towers(version)
    expected = fit(plain)
    assert expected["recall_at_1"] == 1 and plain.heat.numpy() < 0.9
    with mirrored.scope() if how == "mirrored" else contextlib.nullcontext():
        model = towers(
            version, True, how != "xla", run_eagerly=how == "eager", jit_compile=how == "xla"
        )
    found = fit(model)
    assert how == "xla" or found["mrr"] == expected["mrr"]
    for actual, wanted in zip(model.trainable_weights, plain.trainable_weights, strict=True):
        assert_close(actual, wanted, 10 * MANY_STEPS[tf.float32])  # Adam magnifies small gradients.


@pytest.mark.parametrize("version", KERASES)
def test_functional_model_is_saved(version, tmp_path):
    stock, layers, _ = KERASES[version]
    metrics = tf_ops.metrics if version == "keras" else tf_ops.keras2.metrics
    inputs, x = [stock.Input([3]), stock.Input([3])], [tf.eye(3), tf.eye(3)]
    task = layers.Retrieval(metrics=metrics.FactorizedTopK(x[0], [2]), temperature=0.5, name="task")
    model = stock.Model(inputs, task(*inputs, compute_metrics=False))
    model.save(tmp_path / "a.keras")
    loaded = stock.models.load_model(tmp_path / "a.keras")
    assert loaded(x) == model(x) and loaded.get_layer("task").factorized_metrics[0].ks == (2,)


@pytest.mark.parametrize(
    ("version", "name"),
    [("keras", "m.keras"), *(("tf_keras", x) for x in ("m.keras", "m.h5", "m"))],
)
def test_trained_temperature_loss_and_metrics_are_saved(version, name, tmp_path):
    stock, layers, _ = KERASES[version]
    heat = stock.Variable(0.5) if version == "keras" else tf.Variable(0.5)
    loss = stock.losses.CategoricalCrossentropy(from_logits=True, reduction="sum")
    task = layers.Retrieval(loss, loss_metrics=[stock.metrics.Mean(name="m")], temperature=heat)
    inputs, given = [stock.Input([3]), stock.Input([3])], [tf.eye(3), tf.eye(3)]
    model = stock.Model(inputs, task(*inputs))
    heat.assign(0.25)
    model.save(str(tmp_path / name))
    loaded = stock.models.load_model(str(tmp_path / name))
    assert [float(each) for each in loaded.trainable_weights] == [0.25]
    assert loaded(given) == model(given) and loaded.layers[-1].loss_metrics[0].name == "m"


def test_errors_name_the_arguments_of_the_layer():
    make, given = tf_ops.layers.Retrieval, (tf.eye(4), tf.eye(4))
    with pytest.raises(TypeError, match=r"Use keras\.Variable"):
        make(temperature=tf.Variable(1.0))
    with pytest.raises(ValueError, match="`candidate_ids` has 9 values"):
        make(metrics=tf_ops.metrics.FactorizedTopK(tf.eye(4)))(*given, candidate_ids=tf.range(9))
    with pytest.raises(ValueError, match="`candidate_sampling_probability` has 3 values"):
        make()(*given, candidate_sampling_probability=tf.ones(3))
    with pytest.warns(match="all scores"), pytest.raises(ValueError, match="`sample_weight` has 3"):
        make(num_hard_negatives=2.0)(*given, sample_weight=tf.ones(3))


def test_bad_arguments():
    with pytest.raises(ValueError, match="`temperature` must be positive and finite, but is 0"):
        tf_ops.layers.Retrieval(temperature=0)
    with pytest.raises(ValueError, match="the call needs `candidate_ids`"):
        tf_ops.layers.Retrieval(remove_accidental_hits=True)(tf.eye(2), tf.eye(2))


def test_equals_tensorflow_recommenders():
    python("-m", "support.recommenders", TF_USE_LEGACY_KERAS="1")
