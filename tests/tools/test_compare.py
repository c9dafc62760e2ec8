import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support.keras_training import assert_same, fit, make_data, make_model, state_of
from support.processes import address

import tf_ops


@pytest.mark.sampled(1)
@pytest.mark.parametrize("module", [keras, tf_ops])
def test_training_goes_on_as_if_nothing_had_been_compared(module):
    model, untouched = (fit(make_model(module.optimizers.Adam(0.01))) for _ in range(2))
    optimizer = model.optimizer
    result = tf_ops.compare(model, *make_data(), batch_size=8, seconds=0)
    assert list(result.seconds) == ["stock", "tf_ops", "tf_ops, lazy=True"]
    assert [path.split("/")[-2] for path in result.sparse] == ["table"]
    assert f"{result.speedup:.2f}x" in repr(result)
    assert model.optimizer is optimizer
    assert model.get_metrics_result() == untouched.get_metrics_result()
    assert_same(state_of(fit(model)), state_of(fit(untouched)), 0)


def test_subclassed_model_with_a_regularized_table_and_a_dataset(monkeypatch):
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.table = keras.layers.Embedding(9, 4, embeddings_regularizer="l2")
            self.norm, self.dropout = keras.layers.BatchNormalization(), keras.layers.Dropout(0.5)

        def call(self, ids, training=False):
            x = self.dropout(self.norm(self.table(ids), training=training), training=training)
            return keras.activations.softmax(x)

    model, data = Model(), tf.data.Dataset.from_tensors(([1, 2, 2], [0, 3, 1]))
    model.compile("sgd", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model(np.array([1]))
    before, calls = [var.numpy() for var in model.variables], []
    ours = tf_ops.losses.SparseCategoricalCrossentropy
    monkeypatch.setattr(ours, "call", lambda *a, call=ours.call: calls.append(1) or call(*a))
    result = tf_ops.compare(model, data, seconds=0)
    assert (result.sparse, len(result.dense_tables), len(calls)) == ([], 1, 2)
    assert "tf_ops, lazy=True" in result.seconds  # The penalty leaves the gradient.
    assert_same(model.variables, before, 0)
    assert not model.optimizer.built


@pytest.mark.parametrize("run_eagerly", [False, True])
def test_our_own_options_are_the_ones_timed(monkeypatch, run_eagerly):
    decay, seen = keras.optimizers.schedules.CosineDecay(0.1, 9), set()
    optimizer = tf_ops.optimizers.AdamW(
        lambda: 0.1, decay, lazy=True, state_dtype="bfloat16", loss_scale_factor=8.0
    )
    cls, build = type(optimizer), type(optimizer).build
    monkeypatch.setattr(cls, "build", lambda o, v: seen.add((o.lazy, o.state_dtype)) or build(o, v))
    result = tf_ops.compare(make_model(optimizer, run_eagerly=run_eagerly), *make_data(), seconds=0)
    assert (seen, len(result.sparse), result.batch_size) == ({(True, "bfloat16")}, 1, 32)


def test_model_that_has_our_loss_is_timed_beside_stocks():
    model = keras.Sequential([keras.Input([4]), keras.layers.Dense(5)])
    model.compile("sgd", tf_ops.losses.SparseCategoricalCrossentropy(True, label_smoothing=0.1))
    result = tf_ops.compare(model, np.ones([8, 4]), np.zeros(8, "int32"), batch_size=8, seconds=0)
    assert list(result.seconds)[:2] == ["stock", "tf_ops"]


def test_report_says_when_it_needs_our_loss_scale_optimizer():
    model = make_model(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD()))
    assert "These times need ours" in repr(tf_ops.compare(model, *make_data(), seconds=0))


def test_what_cannot_be_compared_is_named():
    with pytest.raises(ValueError, match="compiled with an optimizer"):
        tf_ops.compare(keras.Sequential(), [1.0])
    model = make_model("sgd")
    model.second = keras.optimizers.SGD()
    with pytest.raises(ValueError, match=r"`model\.second` is one too"):
        tf_ops.compare(model, *make_data())
    with pytest.raises(TypeError, match="Mine has no twin"):
        tf_ops.compare(make_model(type("Mine", (keras.optimizers.SGD,), {})()), *make_data())


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("make", "nearest"),
    [
        (tf_ops.optimizers.RowwiseAdagrad, "Adagrad"),
        (tf_ops.optimizers.LAMB, "Lamb"),
        (tf_ops.optimizers.LazyAdam, "Adam"),
        (tf_ops.optimizers.RectifiedAdam, "Adam"),
        (lambda: tf_ops.optimizers.LossScaleOptimizer(tf_ops.optimizers.AdaBound()), "Adam"),
        (
            tf_ops.rule(lambda var, grad, *, weight_decay=0.1: var - weight_decay * grad).keras,
            "Adam",
        ),
    ],
)
def test_class_without_a_twin_is_timed_beside_the_nearest_stock_class(make, nearest):
    result = tf_ops.compare(make_model(make()), *make_data(), seconds=0)
    assert f"stock is {nearest}, the nearest" in repr(result)


@pytest.mark.skipif(not hasattr(keras.optimizers, "MultiOptimizer"), reason="this Keras has none")
def test_multi_optimizer_of_ours_is_timed_beside_one_of_stocks(monkeypatch):
    routes = {".*embeddings": tf_ops.optimizers.RowwiseAdagrad()}
    multi = keras.optimizers.MultiOptimizer(
        keras.optimizers.OptimizerMap(tf_ops.optimizers.SGD(), routes)
    )
    stepped = set()
    for cls in (keras.optimizers.Adagrad, keras.optimizers.SGD):
        monkeypatch.setattr(cls, "update_step", lambda self, *_: stepped.add(type(self)))
    result = tf_ops.compare(make_model(multi), *make_data(), seconds=0)
    assert stepped == {keras.optimizers.Adagrad, keras.optimizers.SGD}
    assert "tf_ops, lazy=True" in result.seconds


@pytest.mark.parametrize("fused", [False, True])
def test_fused_head_is_timed_where_it_applies_and_the_model_stays_as_it_was(fused):
    model = keras.Sequential([keras.Input([4]), keras.layers.Dense(9, "softmax")])
    x, y = np.ones([8, 4]), np.arange(8)
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    tf_ops.fuse_head(model, enable=fused)
    assert list(tf_ops.compare(model, x, y, seconds=0.01).seconds) == [
        "stock",
        "tf_ops",
        "tf_ops, fuse_head",
    ]
    assert ("train_step" in vars(model)) == fused
    model.compile("adam", "sparse_categorical_crossentropy", metrics=[lambda _, p: p[:, 0]])
    assert list(tf_ops.compare(model, x, y, seconds=0.01).seconds) == ["stock", "tf_ops"]
    assert ("train_step" in vars(model)) == fused


@pytest.mark.parametrize("is_gathered", [False, True])
def test_copy_on_read_is_reported_and_never_caused(is_gathered):
    model = make_model(keras.optimizers.SGD())  # Its sparse update switches the mode on.
    table = model.weights[0]
    if is_gathered:
        tf.gather(table.value, [0])
    result = tf_ops.compare(model, *make_data(), seconds=0)
    assert list(result.copied_tables) == [table.path] * is_gathered
    assert ("copy-on-read" in repr(result)) == is_gathered
    reads = [table.value.read_value() for _ in range(2)]
    assert (address(reads[0]) != address(reads[1])) == is_gathered


def test_model_without_a_call_is_compared_and_not_trained():
    class Towers(tf_keras.Model):  # As `tfrs.Model` is.
        def __init__(self):
            super().__init__()
            self.table = tf_keras.layers.Embedding(9, 4, "ones")

        def test_step(self, batch):
            return {"loss": tf.reduce_sum(self.table(batch["user"]) * self.table(batch["item"]))}

        def train_step(self, batch):
            with tf.GradientTape() as tape:
                figures = self.test_step(batch)
            self.optimizer.minimize(figures["loss"], self.trainable_variables, tape=tape)
            return figures

    model = Towers()
    model.compile(tf_keras.optimizers.Adagrad(1.0))
    data = tf.data.Dataset.from_tensors({"user": [1, 2], "item": [3, 4]})
    assert len(tf_ops.compare(model, data, seconds=0).sparse) == 1
    assert_same(model.table.weights, [np.ones([9, 4])], 0)
