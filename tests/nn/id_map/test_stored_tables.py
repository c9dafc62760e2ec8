"""Saving, growing and exporting a `DynamicEmbedding`."""

import copy
import signal

import h5py
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support import keyed_resume
from support.keyed import KERASES, WIDTH, as_dict, model_of, state_of, train
from support.processes import ROOT, python
from support.reference import ONE_STEP, assert_close

import tf_ops

either_keras = pytest.mark.parametrize("version", KERASES)
OPTIONS = {"capacity": 8, "min_count": 2, "max_age": 6, "padding_id": 0}


def through(route, version, model, folder):
    stock, other = (
        KERASES[version][0],
        model_of(version, **OPTIONS, embeddings_initializer="ones")[0],
    )
    if route in ("a.keras", "a.h5"):
        model.save(folder / route)
        return stock.models.load_model(folder / route)
    if route == "checkpoint":
        path = tf.train.Checkpoint(model).write(str(folder / route))
        other.optimizer.build(other.trainable_variables)
        tf.train.Checkpoint(other).read(path).assert_existing_objects_matched()
    else:
        model.save_weights(str(folder / route))
        other.load_weights(str(folder / route))
    return other


@either_keras
@pytest.mark.parametrize("route", ["a.keras", "a.weights.h5", "checkpoint"])
def test_training_resumes_bit_for_bit(version, route, tmp_path):
    model, table = model_of(version, **OPTIONS)
    train(model, 0, 9)
    loaded = through(route, version, model, tmp_path)
    for each in model, loaded:
        train(each, 9, 24)
    assert table.stats()["evicted"] > 8
    np.testing.assert_equal(state_of(loaded), state_of(model))


def test_training_resumes_after_a_kill(tmp_path):
    killed = python("-m", "support.keyed_resume", tmp_path, check=False)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    resumed, history = keyed_resume.fit(tmp_path)
    assert history.epoch == [1, 2]
    np.testing.assert_equal(state_of(resumed), state_of(keyed_resume.fit(tmp_path / "whole")[0]))


@pytest.mark.sampled(3)
@either_keras
@pytest.mark.parametrize("is_built", [False, True])
@pytest.mark.parametrize("kind", ["Adam", "RowwiseAdagrad", "Lookahead"])
def test_grown_table_trains_as_one_that_was_large_from_the_start(version, is_built, kind, tmp_path):
    def optimizer(ours):
        if kind != "Lookahead":
            return getattr(ours, kind)(0.1)
        return (
            ours.Lookahead(ours.Adam(0.1), 4) if version == "keras" else ours.SGD(0.1, use_ema=True)
        )

    small, large, grown = (
        model_of(version, optimizer, n, min_count=2)[0] for n in (19, 3000, 3000)
    )
    train(small, 0, 6)
    small.save_weights(str(tmp_path / "a.weights.h5"))
    if is_built:
        grown.optimizer.build(grown.trainable_variables)
    grown.load_weights(str(tmp_path / "a.weights.h5"))
    train(large, 0, 6)
    for each in grown, large:
        train(each, 6, 30)
    assert grown.get_layer("table").stats()["held"] > 19
    np.testing.assert_equal(*(each.get_layer("table").items() for each in (grown, large)))


def test_growth_keeps_what_the_log_knows_and_what_it_has_forgotten(tmp_path):
    (small, table), (model, grown) = (
        model_of("keras", capacity=100),
        model_of("keras", capacity=9000),
    )
    for number in range(14):
        small.train_on_batch(np.arange(100)[None] + 100 * number, np.ones([1, 1]))
    small.save_weights(tmp_path / "a.weights.h5")
    model.load_weights(tmp_path / "a.weights.h5")
    np.testing.assert_equal(grown.items(since=4), table.items(since=4))
    with pytest.raises(ValueError, match="reaches back to step 4"):
        grown.items(since=3)


@either_keras
def test_table_that_does_not_fit_is_refused(version, tmp_path):
    model, _ = model_of(version, capacity=9, vocabulary=range(1, 10))
    model.save_weights(str(tmp_path / "a.weights.h5"))
    path = tf.train.Checkpoint(model).write(str(tmp_path / "checkpoint"))
    (small, table), (large, _) = model_of(version, capacity=8), model_of(version, capacity=10)
    with pytest.raises(ValueError, match=r"capacity of 9, but table has 8. Give it at least"):
        small.load_weights(str(tmp_path / "a.weights.h5"))
    with pytest.raises(
        ValueError, match=r"capacity of 9, but table has a capacity of 10.*weights.h5"
    ):
        tf.train.Checkpoint(large).read(path)
    assert table.stats()["held"] == 0
    stock, layers, _ = KERASES[version]
    wide = [stock.Input([1], dtype="int64"), layers.DynamicEmbedding(9, WIDTH + 1)]
    with pytest.raises(ValueError, match="Give it the stored `output_dim`"):
        stock.Sequential(wide).load_weights(str(tmp_path / "a.weights.h5"))


@pytest.mark.parametrize("number", ["0", "2", "3", "4", "6", "7"])
@pytest.mark.parametrize("how", ["noise", "shorter", "floats"])
def test_spoiled_file_raises_and_changes_nothing(number, how, random, tmp_path):
    model, table = model_of("keras", vocabulary=[1, 2])
    table(np.array([[3]]), training=True)
    model.save_weights(tmp_path / "a.weights.h5")
    with h5py.File(tmp_path / "a.weights.h5", "r+") as file:
        arrays = file["layers/dynamic_embedding/vars"]
        array = arrays.pop(number)[...]
        noise = random.integers(-(2**63), 2**63, array.shape)
        spoiled = {"noise": noise, "shorter": array[:-1], "floats": array * 1.0}[how]
        arrays[number] = spoiled[:, :1] if number == "0" else spoiled
    model, table = model_of("keras", vocabulary=[9])
    before = table.get_weights()
    with pytest.raises(ValueError, match=r"cannot load this file|The stored"):
        model.load_weights(tmp_path / "a.weights.h5")
    np.testing.assert_equal(table.get_weights(), before)


@either_keras
def test_config_and_copies(version):
    model, table = model_of(version, dtype="string", padding_id="", vocabulary=["a"], evict="lru")
    clone = type(table).from_config(table.get_config())
    assert clone.get_config() == table.get_config()
    assert as_dict(clone.items()) == as_dict(table.items())
    model.train_on_batch(tf.constant([["a"]]), np.ones([1, 1]))
    twin = copy.deepcopy(model)
    twin.compile(KERASES[version][2].SGD(), "mse")
    twin.train_on_batch(tf.constant([["b", ""]]), np.ones([1, 1]))
    assert (twin.get_layer("table").stats()["held"], table.stats()["held"]) == (2, 1)


def test_items_start_a_new_table():
    model, table = model_of("keras")
    train(model, 0, 5)
    new = tf_ops.layers.DynamicEmbedding(99, WIDTH, vocabulary=table.items())
    np.testing.assert_equal(new.items(), table.items())


def test_trained_export_serves_strings_without_tf_ops(tmp_path):
    ids, expected = np.array([[b"a", b"b"], [b"new", b""], [b"c", b"c"]]), {}
    for version, route in ("keras", "export"), ("tf_keras", "export"), ("tf_keras", "save"):
        stock, layers, optimizers = KERASES[version]
        given = stock.Input([2], dtype="string", name="ids")
        model = stock.Model(given, layers.DynamicEmbedding(5, WIDTH, "mean", padding_id="")(given))
        model.compile(optimizers.Adam(0.1), "mse")
        model.fit(tf.constant(ids[::2]), np.ones([2, WIDTH]), epochs=3, verbose=0)
        getattr(model, route)(str(tmp_path / f"export_{version}_{route}"))
        expected[f"{version}_{route}"] = model(tf.constant(ids))
    np.savez(tmp_path / "inputs", ids=ids)
    python(ROOT / "tests/support/serve.py", tmp_path)
    for name, values in expected.items():
        assert_close(np.load(tmp_path / f"result_export_{name}.npy"), values, ONE_STEP[tf.float32])


def test_subclassed_keras_2_model_loads_whole(tmp_path):
    class Model(tf_keras.Model):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.table = tf_ops.keras2.layers.DynamicEmbedding(4, 1, padding_id=0)

        def call(self, ids):
            return self.table(ids)

    model, ids = Model(), np.array([[2**40], [3]])
    model.compile(tf_ops.keras2.SGD(), "mse")
    model.fit(ids, np.ones([2, 1, 1]), epochs=2, verbose=0)
    model.save(tmp_path / "a.keras")
    loaded = tf_keras.models.load_model(tmp_path / "a.keras", {"Model": Model})
    np.testing.assert_array_equal(loaded(ids), model(ids))
