"""A model with a fused head against the same model without."""

import copy
import functools
import gc
import inspect
import pickle
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from support.heads import (
    CLASSES,
    assert_steps_alike,
    assert_trains_alike,
    compiled,
    cross_entropy,
    formed_logits,
)
from support.reference import ONE_STEP, assert_close

import tf_ops
from tf_ops.python.nn.head import head

LENGTH = 6
step_or_fit = pytest.mark.parametrize(
    "assert_alike",
    [assert_steps_alike, pytest.param(assert_trains_alike, marks=pytest.mark.full_only)],
)


def tokens(seed=0, count=20):
    """Inputs, labels and weights. Zero pads the inputs."""
    random = np.random.default_rng(seed)
    x = random.integers(1, 5, (count, LENGTH))
    y = np.where(random.random(x.shape) < 0.7, x - 1, random.integers(0, CLASSES, x.shape))
    x[np.arange(LENGTH) >= random.integers(2, LENGTH + 1, (count, 1))] = 0
    return x, y, np.float32(random.choice([0, 0.5, 2], x.shape))


def sequential(*last, mask_zero=False, built=True, **head):
    first = [keras.Input([LENGTH], dtype="int32")] if built else []
    body = [layers.Embedding(CLASSES, 8, mask_zero=mask_zero), layers.Dense(8, "tanh")]
    return keras.Sequential([*first, *body, *(last or [layers.Dense(CLASSES, **head)])])


def reversible(**options):
    table, ids = (
        layers.ReversibleEmbedding(CLASSES, 8, **options),
        keras.Input([LENGTH], dtype="int32"),
    )
    return keras.Model(ids, table(layers.Dense(8, "tanh")(table(ids)), reverse=True))


def nested():
    ids = keras.Input([LENGTH], dtype="int32")
    return keras.Model(ids, sequential()(ids))


class Subclass(keras.Model):
    def __init__(self, finish=lambda model, logits: logits):
        super().__init__()
        self.head, self.finish = layers.Dense(CLASSES), finish
        self.table, self.hidden = layers.Embedding(CLASSES, 8), layers.Dense(8)

    def call(self, ids):
        features = self.hidden(self.table(ids))
        self.add_loss(0.1 * keras.ops.mean(features**2))
        return self.finish(self, self.head(features))


def with_lora(model, index):
    model.layers[index].enable_lora(2)
    return model


def frozen_head():
    model = sequential()
    model.layers[-1].trainable = False
    return model


def under(policy, make):
    def build():
        keras.config.set_dtype_policy(policy)
        try:
            return make()
        finally:
            keras.config.set_dtype_policy("float32")

    return build


MODELS = {
    "sequential": sequential,
    "built by fit": lambda: sequential(built=False),
    "masked": lambda: sequential(mask_zero=True),
    "no bias, regularized": lambda: sequential(use_bias=False, kernel_regularizer="l2"),
    "tied": reversible,
    "untied, capped": lambda: reversible(
        tie_weights=False, logit_soft_cap=0.3, embeddings_initializer="orthogonal"
    ),
    "nested": nested,
    "subclass": Subclass,
    "LoRA on the backbone": lambda: with_lora(sequential(), 1),
    "LoRA on the head": lambda: with_lora(sequential(), -1),
    "frozen head": frozen_head,
    "float64": under("float64", reversible),
}


@pytest.mark.sampled(2)
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_trains_as_without(make):
    assert_trains_alike(make, *tokens(), weighted_metrics=["accuracy"])


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_step_is_as_without(make):
    assert_steps_alike(make, *tokens(), weighted_metrics=["accuracy"])


OBJECTIVES = {
    "ignore a class": {"loss": cross_entropy(ignore_class=1), "metrics": ["acc"]},
    "both kinds of metric": {
        "metrics": ["sparse_categorical_accuracy"],
        "weighted_metrics": ["accuracy"],
    },
    "sum": {"loss": cross_entropy(reduction="sum"), "loss_weights": 0.05},
    "mean of weights": {"loss": cross_entropy(reduction="mean_with_sample_weight", ignore_class=0)},
    "our loss": {"loss": [tf_ops.losses.SparseCategoricalCrossentropy(True, label_smoothing=0.2)]},
}
SETTINGS = OBJECTIVES | {
    "XLA": {"jit_compile": True, "loss": cross_entropy(ignore_class=1), "metrics": ["accuracy"]},
    "eager": {"run_eagerly": True, "metrics": ["accuracy"]},
    "steps per execution": {"steps_per_execution": 2, "metrics": ["accuracy"]},
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("settings", OBJECTIVES.values(), ids=OBJECTIVES)
def test_step_with_each_objective(settings, weighted):
    x, y, weights = tokens(1)
    assert_steps_alike(MODELS["masked"], x, y, weights if weighted else None, **settings)


@pytest.mark.sampled(settings=lambda settings: [settings.get("jit_compile")])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_settings_of_compile(settings, weighted):
    x, y, weights = tokens(1)
    assert_trains_alike(MODELS["masked"], x, y, weights if weighted else None, **settings)


@step_or_fit
@pytest.mark.parametrize("loss", ["sparse_categorical_crossentropy", "ce"])
def test_softmax_classifier_with_a_column_of_labels_and_class_weights(loss, assert_alike, random):
    def make():
        return keras.Sequential(
            [keras.Input([4]), layers.Dense(8), layers.Dense(CLASSES, "softmax")]
        )

    x, y = random.normal(size=(20, 4)), np.float32(random.integers(0, 3, (20, 1)))
    weights = np.float32([0, 1, 3])[np.int32(y[:, 0])]
    assert_alike(make, x, y, weights, loss=loss, metrics=["accuracy"], weighted_metrics=["acc"])


@step_or_fit
def test_labels_of_minus_100_and_a_batch_of_nothing_else(assert_alike):
    x, y, _ = tokens()
    y[:8], y[x == 0] = -100, -100
    settings = {"loss": cross_entropy(ignore_class=-100), "metrics": ["accuracy"]}
    assert_alike(reversible, x, y, **settings)
    assert_steps_alike(reversible, x[:8], y[:8], **settings)


@pytest.mark.sampled
@pytest.mark.parametrize("make", [sequential, reversible])
@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision(policy, make):
    # Both round the logits and their gradient to 16 bits, but add the products up in other orders.
    tolerance = 2 * ONE_STEP[tf.as_dtype(policy.removeprefix("mixed_"))]
    assert_trains_alike(under(policy, make), *tokens(), tolerance=tolerance)


@pytest.mark.parametrize(
    ("name", "weighted"),
    [("no bias, regularized", True), pytest.param("subclass", False, marks=pytest.mark.full_only)],
)
def test_mirrored_strategy(mirrored, name, weighted):
    x, y, weights = tokens(count=24)
    settings = {"strategy": mirrored, "metrics": ["accuracy"]}
    assert_trains_alike(MODELS[name], x, y, weights if weighted else None, **settings)


def test_logits_are_never_formed_whole():
    model, data = compiled(reversible, metrics=["accuracy"]), tokens()
    assert formed_logits(model, data)
    assert not formed_logits(tf_ops.fuse_head(model), data)
    model.compile("adam", cross_entropy())
    assert not formed_logits(tf_ops.fuse_head(model), data)
    assert formed_logits(tf_ops.fuse_head(model, enable=False), data)


@pytest.mark.parametrize(
    ("make", "step", "count"),
    [(sequential, "train_step", 3), (frozen_head, "train_step", 2), (sequential, "test_step", 1)],
)
def test_number_of_products(make, step, count):
    model = tf_ops.fuse_head(compiled(make, metrics=["accuracy"]))
    graph = (
        tf.function(getattr(model, step))
        .get_concrete_function(tuple(map(tf.constant, tokens()[:2])))
        .graph
    )
    bodies = [f.node_def for f in graph.as_graph_def().library.function]
    assert sum(node.op == "MatMul" for body in bodies for node in body) == count


def test_fusing_after_a_fit_takes_effect_and_keeps_the_state():
    x, y, _ = tokens()
    plain, fused = (compiled(sequential, metrics=["accuracy"]) for _ in range(2))
    for model in (plain, fused):
        model.train_on_batch(x, y)
    tf_ops.fuse_head(fused)
    assert fused.train_function is None
    assert_close(*(model.train_on_batch(x, y) for model in (fused, plain)), ONE_STEP[tf.float32])


def test_predicting_saving_and_export_are_as_before(tmp_path):
    x, y, _ = tokens()
    model = compiled(reversible, metrics=["accuracy"])
    before, config = model.predict(x, verbose=0), model.to_json()
    tf_ops.fuse_head(model).evaluate(x, y, verbose=0)
    np.testing.assert_array_equal(model.predict(x, verbose=0), before)
    assert model.to_json() == config
    model.fit(x, y, verbose=0)
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "served", verbose=False)
    for loaded in (
        keras.saving.load_model(tmp_path / "model.keras"),
        pickle.loads(pickle.dumps(model)),
    ):
        assert_close(
            *(each.evaluate(x, y, verbose=0) for each in (loaded, model)), ONE_STEP[tf.float32]
        )
    assert b"TfOps" not in (tmp_path / "served/saved_model.pb").read_bytes()
    served = tf.saved_model.load(tmp_path / "served")
    assert_close(served.serve(np.int32(x)), model(x), ONE_STEP[tf.float32])


class OwnLoss(keras.Sequential):
    def compute_loss(self, *args, **kwargs):
        return 2 * super().compute_loss(*args, **kwargs)


class Scaled(layers.Dense):
    def call(self, inputs):
        return 2 * super().call(inputs)


def two_outputs():
    model = sequential()
    return keras.Model(model.inputs, [model.layers[1].output, model.outputs[0]])


def regularized_as_a_whole():
    model = sequential()
    model.activity_regularizer = keras.regularizers.L2()
    return model


def quantized():
    model = sequential()
    model.quantize("int8")
    return model


@pytest.mark.parametrize(
    ("make", "settings", "words"),
    [
        (
            lambda: sequential(layers.Dense(9), layers.Dropout(0.1, name="last")),
            {},
            r"`last` \(Dropout\)",
        ),
        (lambda: sequential(layers.Dense(9, "relu")), {}, "activation `relu`"),
        (lambda: sequential(Scaled(9)), {}, r"\(Scaled\), has a `call` of its own"),
        (lambda: sequential(activity_regularizer="l2"), {}, "activity regularizer"),
        (regularized_as_a_whole, {}, "activity regularizer"),
        (quantized, {}, "is quantized"),
        (lambda: keras.Sequential([layers.ReversibleEmbedding(9, 4)]), {}, "ends in .*Reversible"),
        (two_outputs, {}, "2 outputs"),
        (lambda: OwnLoss([layers.Dense(9)]), {}, "`compute_loss` of its own"),
        (lambda: sequential(activation="softmax"), {}, "gives probabilities.*from_logits=True"),
        (
            sequential,
            {"loss": "sparse_categorical_crossentropy"},
            "gives logits.*from_logits=False",
        ),
        (sequential, {"loss": "mse"}, "the loss is `mse`"),
        (sequential, {"loss": None}, "0 losses"),
        (
            sequential,
            {"loss": keras.losses.CategoricalCrossentropy(True)},
            "`CategoricalCrossentropy`",
        ),
        (sequential, {"loss": cross_entropy(reduction=None)}, "no reduction"),
        (sequential, {"metrics": [keras.metrics.TopKCategoricalAccuracy()]}, "`TopKCategorical"),
        (
            sequential,
            {"metrics": ["sparse_categorical_crossentropy"]},
            "metric `sparse_cat.* has from_logits=False",
        ),
        (sequential, {"weighted_metrics": ["accuracy", "mae"]}, "the metric `mae`"),
    ],
)
def test_what_cannot_be_fused_is_named(make, settings, words):
    model = compiled(make, **settings)
    with pytest.raises(ValueError, match=f"fuse_head cannot fuse this model: .*{words}"):
        tf_ops.fuse_head(model)
    assert "train_step" not in vars(model)


def penalized(model, logits):
    model.add_loss(keras.ops.sum(logits**2))
    return logits


def shared_head():
    head, ids = layers.Dense(CLASSES), keras.Input([LENGTH], dtype="int32")
    return keras.Model(ids, head(head(layers.Embedding(CLASSES, CLASSES)(ids))))


@pytest.mark.parametrize(
    ("make", "settings", "words"),
    [
        (lambda: Subclass(lambda _, logits: logits / 2), {}, "does not return the result of"),
        (lambda: Subclass(penalized), {}, "used by more than the loss"),
        (shared_head, {}, "used by more than the loss"),
        (sequential, {"loss": cross_entropy(axis=1)}, "axis=1"),
    ],
)
def test_what_only_a_step_shows_is_named_then(make, settings, words):
    model = tf_ops.fuse_head(compiled(make, **settings))
    with pytest.raises(ValueError, match=words):
        model.fit(*tokens()[:2], verbose=0)
    assert model.optimizer.iterations == 0


def test_later_compile_is_checked_too():
    with pytest.raises(ValueError, match="not compiled"):
        tf_ops.fuse_head(sequential())
    model = tf_ops.fuse_head(compiled(sequential))
    model.compile("sgd", cross_entropy(), metrics=["mae"])
    with pytest.raises(ValueError, match="the metric `mae`"):
        model.evaluate(*tokens()[:2], verbose=0)


def test_dropped_model_is_freed():
    # Before TensorFlow 2.22, stock's optimizer keeps even a stock model for ever.
    stock_leaks = tf.__version__.startswith(("2.20.", "2.21."))
    optimizers = tf_ops.optimizers if stock_leaks else keras.optimizers
    model = tf_ops.fuse_head(compiled(reversible, optimizer=optimizers.SGD()))
    model.train_on_batch(*tokens()[:2])
    table = weakref.ref(model.weights[0].value.handle)  # It is the handle that keeps the memory.
    del model
    for _ in range(3):  # Each round frees the functions that the last one's finalizers let go.
        gc.collect()
    assert table() is None


def test_accuracy_tells_classes_apart_that_bfloat16_cannot():
    head = layers.Dense(30_005, kernel_initializer="zeros", dtype="mixed_bfloat16")
    model = compiled(lambda: keras.Sequential([keras.Input([1]), head]), metrics=["accuracy"])
    head.bias.assign(tf.one_hot(30_000, 30_005))
    data = tf.ones([5, 1]), tf.range(30_000, 30_005)
    assert tf_ops.fuse_head(model).test_step(data)["accuracy"] == np.float32(1 / 5)


def test_accuracy_counts_where_the_loss_has_no_weight():
    x = np.tile(np.arange(CLASSES), [LENGTH, 1]).T
    model = compiled(MODELS["masked"])
    y = np.argmax(model(x), -1)
    assert_steps_alike(MODELS["masked"], x, y, loss_weights=[0.0], metrics=["accuracy"])


def test_undoing_leaves_no_trace_and_a_deep_copy_is_fused():
    x, y = np.ones([4, 3], "float32"), np.zeros([4], "int32")
    model = compiled(lambda: keras.Sequential([keras.Input([3]), keras.layers.Dense(CLASSES)]))
    model.train_on_batch(x, y)
    before = [set(vars(each)) for each in (model, model.layers[0])]
    tf_ops.fuse_head(model).train_on_batch(x, y)
    twin = copy.deepcopy(model)
    assert formed_logits(twin, (x, y)) == []
    twin.train_on_batch(x, y)
    assert [each.optimizer.iterations.numpy() for each in (model, twin)] == [2, 3]
    tf_ops.fuse_head(model, enable=False)
    assert [set(vars(each)) for each in (model, model.layers[0])] == before
    assert formed_logits(copy.deepcopy(model), (x, y))


def with_every_metric(make, from_logits=True, ignore_class=None):
    """Models cannot share metrics, so this makes `compile` give each its own."""

    def metrics(prefix):
        options = {"from_logits": from_logits}
        if (
            "ignore_class"
            in inspect.signature(keras.metrics.SparseCategoricalCrossentropy).parameters
        ):
            options["ignore_class"] = ignore_class  # Keras 3.12's metric lacks it.
        return [
            keras.metrics.SparseCategoricalAccuracy(f"{prefix}accuracy"),
            keras.metrics.SparseTopKCategoricalAccuracy(9, f"{prefix}top_9"),
            keras.metrics.SparseCategoricalCrossentropy(f"{prefix}surprise", **options),
        ]

    def build():
        model = make()
        own = {"metrics": [*metrics(""), "sparse_top_k_categorical_accuracy"]}
        model.compile = functools.partial(model.compile, **own, weighted_metrics=metrics("w_"))
        return model

    return build


WITH_METRICS = {
    "masked": (MODELS["masked"], {}),
    "capped": (MODELS["untied, capped"], {}),
    "softmax": (
        lambda: sequential(activation="softmax"),
        {"loss": "sparse_categorical_crossentropy"},
    ),
    "ignoring": (sequential, {"loss": cross_entropy(ignore_class=1)}),
    "our smoothing": (sequential, SETTINGS["our loss"]),
}
if "label_smoothing" in cross_entropy().get_config():  # Keras 3.12's loss cannot smooth.
    WITH_METRICS["smoothing"] = (sequential, {"loss": cross_entropy(label_smoothing=0.2)})


@step_or_fit
@pytest.mark.parametrize("name", WITH_METRICS)
@pytest.mark.parametrize("way", ["chunks", "tiles"])
def test_top_k_and_cross_entropy_as_metrics(assert_alike, name, way, monkeypatch):
    if way == "tiles":
        monkeypatch.setattr(head, "_SMALL_KERNEL", 0)
    make, settings = WITH_METRICS[name]
    make = with_every_metric(make, name != "softmax", {"ignoring": 2, "masked": 0}.get(name))
    assert_alike(make, *tokens(), **settings)


@pytest.mark.parametrize("way", ["chunks", "tiles"])
def test_collapsed_head_is_in_no_top_k(way, monkeypatch):
    """Keras's own metric would give 1. Its product rounds equal columns unequally, unless zero."""
    monkeypatch.setattr(head, "_SMALL_KERNEL", 0 if way == "tiles" else 2**16)
    metrics = ["accuracy", keras.metrics.SparseTopKCategoricalAccuracy(CLASSES - 1)]
    model = compiled(
        lambda: sequential(kernel_initializer="ones" if way == "tiles" else "zeros"),
        metrics=metrics,
    )
    x, y, _ = tokens()
    _, accuracy, top_k = tf_ops.fuse_head(model).test_on_batch(x, y)
    assert (accuracy, top_k) == (np.float32(np.mean(y == 0)), 0)
