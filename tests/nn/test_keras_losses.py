import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf
from support.keras_training import assert_same, make_data, make_model, state_of
from support.reference import MANY_STEPS, ONE_STEP, assert_close, sample

from tf_ops import losses, optimizers

DENSE, SPARSE = NAMES = ["CategoricalCrossentropy", "SparseCategoricalCrossentropy"]
REDUCTIONS = ["sum_over_batch_size", "sum", "mean", "mean_with_sample_weight", None]
SMOOTHS = (
    "label_smoothing" in inspect.signature(keras.losses.SparseCategoricalCrossentropy).parameters
)


def compare(name, arguments, y_true, scores, weights=None, activation=tf.identity, mask=None):
    def run(module):
        with tf.GradientTape() as tape:
            tape.watch(scores)
            y_pred = activation(scores)
            if mask is not None:
                y_pred._keras_mask = mask
            loss = getattr(module, name)(**arguments)(y_true, y_pred, weights)
        return loss, tape.gradient(loss, scores)

    assert_same(run(losses), run(keras.losses), ONE_STEP[tf.float32])


def labels_for(name, random, shape=(4, 6), classes=5):
    labels = random.integers(0, classes, shape)
    return labels if name == SPARSE else np.eye(classes)[labels]


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("name", NAMES)
def test_reductions_weights_masks_and_options_equal_stock(name, reduction, random):
    arguments = {"from_logits": True, "reduction": reduction}
    labels, scores = labels_for(name, random), sample((4, 6, 5), random)
    compare(name, arguments, labels, scores)
    arguments |= {"ignore_class": 2} if name == SPARSE else {}
    arguments |= {"label_smoothing": 0.2} if name == DENSE or SMOOTHS else {}
    mask = tf.constant(random.random((4, 6)) < 0.7)
    compare(name, arguments, labels, scores, random.random((4, 6)), mask=mask)


@pytest.mark.parametrize("name", NAMES)
def test_probabilities(name, random):
    labels, scores = labels_for(name, random), 10 * sample((4, 6, 5), random)
    compare(name, {}, labels, scores, activation=keras.activations.softmax)
    if name == SPARSE and SMOOTHS:
        compare(
            name, {"label_smoothing": 0.1}, labels, scores, activation=keras.activations.softmax
        )
    if name == SPARSE:
        compare(name, {}, labels, scores / 10, activation=tf.sigmoid)
    else:
        with pytest.warns(UserWarning, match="Keras's own code computes it"):
            compare(name, {}, labels, scores / 10, activation=tf.sigmoid)


def test_other_axis_and_trailing_one(random):
    scores = sample((4, 5, 6), random)
    compare(DENSE, {"from_logits": True, "axis": 1}, tf.nn.softmax(scores * 2, 1), scores)
    compare(SPARSE, {"from_logits": True}, labels_for(SPARSE, random, (4, 5, 1)) + 0.5, scores)


def test_config_and_twin_keep_the_axis(random):
    scores, labels = sample((4, 5, 5), random), random.integers(0, 5, (4, 5))
    expected = keras.losses.SparseCategoricalCrossentropy(True)(labels, np.swapaxes(scores, 1, 2))
    ours = losses.SparseCategoricalCrossentropy(True, axis=1)
    stored = {"class_name": SPARSE, "config": {"from_logits": True, "axis": 1}}
    for loss in (type(ours).from_config(ours.get_config()), losses.deserialize(stored)):
        assert type(loss) is type(ours)
        assert_close(loss(labels, scores), expected, ONE_STEP[tf.float32])


def test_every_label_ignored():
    logits = tf.Variable(tf.ones([3, 4]))
    with tf.GradientTape() as tape:
        loss = losses.SparseCategoricalCrossentropy(True, ignore_class=-1)([-1, -1, -1], logits + 0)
    assert loss == 0
    assert not np.any(tape.gradient(loss, logits))


@pytest.mark.parametrize("label_dtype", ["int32", "float32"])
@pytest.mark.parametrize(("dtype", "label"), [("bfloat16", 257), ("float16", 2049)])
def test_labels_do_not_pass_through_a_narrow_float(dtype, label, label_dtype):
    logits = 8 * np.eye(1, label + 43, label)
    loss = losses.SparseCategoricalCrossentropy(True, ignore_class=label - 1, dtype=dtype)
    value = loss(np.array([label, label - 1], label_dtype), np.tile(logits, [2, 1]))
    assert value.dtype == dtype
    assert_same([value], [np.log(1 + (label + 42) / np.exp(8))], ONE_STEP[tf.as_dtype(dtype)])


def test_labels_beyond_float32s_integers():
    label = 2**24 + 1
    loss = losses.SparseCategoricalCrossentropy(from_logits=True)
    assert loss(np.array([label]), tf.one_hot([label], label + 1, 99.0, 0.0)) == 0


@pytest.mark.parametrize("name", NAMES)
def test_count_of_examples_does_not_pass_through_float16(name, random):
    loss, labels = getattr(losses, name)(True, dtype="float16"), labels_for(name, random, [70_000])
    assert_same([loss(labels, tf.zeros([70_000, 5]))], [np.log(5)], ONE_STEP[tf.float16])
    weights, mask = random.random(70_000), tf.constant(random.random(70_000) < 0.5)
    scores = sample((70_000, 5), random)
    scores._keras_mask = mask
    wanted = getattr(keras.losses, name)(True)(labels, scores, weights)
    assert_same([loss(labels, scores, weights)], [wanted], 2 * ONE_STEP[tf.float16])  # In and out.


def test_dense_labels_must_have_the_logits_shape():
    with pytest.raises(ValueError, match=r"`y_true` has shape \(1, 4\)"):
        losses.CategoricalCrossentropy(True)(tf.ones([1, 4]), tf.ones([3, 4]))


@pytest.mark.parametrize("name", NAMES)
def test_fit_equals_stock_and_resumes_from_a_file(backend, name, random, tmp_path):
    ids, labels = make_data()[0], labels_for(name, random, (48,), 2)
    ours = make_model(
        optimizers.SGD(), loss=getattr(losses, name)(from_logits=True), jit_compile=backend.xla
    )
    stock = make_model(keras.optimizers.SGD(), loss=getattr(keras.losses, name)(from_logits=True))
    for model in (ours, stock):
        model.fit(ids, labels, batch_size=8, shuffle=False, verbose=0)
    assert_same(state_of(ours), state_of(stock), MANY_STEPS[tf.float32])
    assert stock.loss.get_config().items() <= ours.loss.get_config().items()
    ours.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert (type(loaded.loss), loaded.loss.get_config()) == (
        type(ours.loss),
        ours.loss.get_config(),
    )
