"""`accelerate` gives stock's numbers, without the work that stock spends on whole tables."""

import keras
import keras_rs
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support.accelerated import (
    BAG,
    BOTH,
    ROWS,
    WIDTH,
    assert_trains_alike,
    click_model,
    data,
    entry,
    fit,
    forms,
    live_ops,
    reads_whole,
    runs,
    with_known_weights,
)
from support.reference import MANY_STEPS, ONE_STEP, assert_close

import tf_ops
from tf_ops.python.convert.model import FEWEST_CLASSES
from tf_ops.python.runtime import copy_on_read

pytestmark = pytest.mark.filterwarnings("error:The L2 penalty", "error:.*is dense, so `lazy")
TABLE = [ROWS, WIDTH]
each_keras = pytest.mark.parametrize("stock", BOTH.values(), ids=BOTH)


def pair(make, **options):
    ours, theirs = make(), make()
    return ours, theirs, tf_ops.accelerate(ours, **options)


@pytest.mark.sampled(2)
@each_keras
@pytest.mark.parametrize("l2", [0.05, 0.0])
def test_click_model_trains_as_stock_without_a_dense_gradient(stock, l2):
    ours, theirs, report = pair(lambda: click_model(stock, l2=l2))
    assert_trains_alike(ours, theirs)
    assert (forms(ours, TABLE), forms(theirs, TABLE)) == (False, True)
    assert forms(theirs, [8, BAG, WIDTH]) and runs(ours, "EmbeddingBagGrad")
    assert forms(ours, [8, BAG, WIDTH]) == (stock is tf_keras)  # Its gather always runs.
    assert not reads_whole(ours)
    assert all(entry(report, part).changed for part in ("optimizer", "of table", "pooling"))
    assert max(map(len, repr(report).splitlines())) <= 100


def test_step_follows_the_formula():
    model, (ids, y) = (
        click_model(optimizer=keras.optimizers.SGD(0.5, global_clipnorm=0.25)),
        data(8),
    )
    table, kernel, bias = map(np.float64, model.get_weights())
    tf_ops.accelerate(model)
    shares = np.stack([np.bincount(bag[bag > 0], minlength=ROWS) / (bag > 0).sum() for bag in ids])
    errors = shares @ table @ kernel + bias - y
    grads = [
        shares.T @ errors @ kernel.T / 4 + 0.1 * table,
        (shares @ table).T @ errors / 4,
        errors.sum(0) / 4,
    ]
    factor = 0.25 / np.sqrt(sum((each**2).sum() for each in grads))
    loss = model.train_on_batch(ids, y)[0]
    assert_close(loss, (errors**2).mean() + 0.05 * (table**2).sum(), ONE_STEP[tf.float32])
    assert_close(model.get_weights()[0], table - 0.5 * factor * grads[0], ONE_STEP[tf.float32])


OPTIONS = [
    {"clipnorm": 0.1},
    {"global_clipnorm": 0.2},
    {"clipvalue": 0.02},
    {"weight_decay": 0.1, "use_ema": True},
    {"gradient_accumulation_steps": 2, "clipnorm": 0.1},
    {"loss_scale_factor": 64.0, "clipvalue": 0.02},
]


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", ["SGD", "Adagrad", "Adam", "Lamb"])
@pytest.mark.parametrize("options", OPTIONS, ids=lambda each: "-".join(each))
def test_penalty_is_scaled_clipped_and_accumulated_with_the_gradient(name, options):
    ours, theirs, _ = pair(
        lambda: click_model(optimizer=getattr(keras.optimizers, name)(0.05, **options))
    )
    assert_trains_alike(ours, theirs)
    assert not forms(ours, TABLE)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", ["SGD", "Adagrad", "AdamW"])
@pytest.mark.parametrize("options", OPTIONS[:4], ids=lambda each: "-".join(each))
def test_so_it_is_in_keras_2(name, options):
    make = getattr(tf_keras.optimizers, name)
    ours, theirs, _ = pair(lambda: click_model(tf_keras, make(0.05, **options)))
    assert_trains_alike(ours, theirs)
    assert not forms(ours, TABLE)


def test_keras_2_keeps_the_lookup_whose_slices_it_clips():
    ours, theirs, report = pair(
        lambda: click_model(tf_keras, tf_keras.optimizers.SGD(0.5, clipnorm=0.05), None)
    )
    assert_trains_alike(ours, theirs)
    assert not entry(report, "pooling").changed


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    "make",
    [
        lambda: tf_ops.optimizers.RectifiedAdam(0.05),
        lambda: tf_ops.optimizers.Prodigy(d0=0.01, clipvalue=0.02),
        lambda: tf_ops.optimizers.Adafactor(0.05),
        lambda: tf_ops.optimizers.SGD(
            0.1, clipvalue=0.02, groups=[tf_ops.optimizers.Group("table", l2=0.1)]
        ),
        lambda: tf_ops.optimizers.Adam(0.05, groups=[tf_ops.optimizers.Group("table", l2=0.1)]),
    ],
)
@pytest.mark.parametrize("l2", [0.05, 0.0])
def test_our_own_optimizers_train_as_they_did(make, l2):
    assert_trains_alike(*pair(lambda: click_model(optimizer=make(), l2=l2))[:2])


@pytest.mark.sampled(1)
@each_keras
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize("l2", [0.05, None])
def test_mixed_precision(stock, policy, l2):
    """Stock pools in 16 bits and we in 32, so they agree to a few roundings of bfloat16."""
    stock.mixed_precision.set_global_policy(policy)
    try:
        ours, theirs, _ = pair(lambda: click_model(stock, stock.optimizers.SGD(0.05, 0.5), l2))
    finally:
        stock.mixed_precision.set_global_policy("float32")
    assert_trains_alike(ours, theirs, tolerance=4 * 2**-8)
    if stock is keras:
        assert not forms(ours, TABLE)
        assert isinstance(ours.optimizer, tf_ops.optimizers.LossScaleOptimizer) == (
            policy == "mixed_float16"
        )


def own_step(stock, penalty=1.0, change=lambda model, grads: grads):
    class Model(stock.Model):
        def train_step(self, batch):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((self(batch[0], training=True) - batch[1]) ** 2)
                if penalty:
                    loss += penalty * tf.add_n(self.losses)
            grads = change(self, tape.gradient(loss, self.trainable_variables))
            self.optimizer.apply_gradients(zip(grads, self.trainable_variables, strict=True))
            return {"loss": loss}

    return lambda: click_model(stock, stock.optimizers.SGD(0.1, 0.5), cls=Model, metrics=None)


@pytest.mark.sampled(2)
@each_keras
@pytest.mark.parametrize("penalty", [0.5, 0])
def test_own_step_may_scale_or_ignore_the_losses(stock, penalty):
    ours, theirs, _ = pair(own_step(stock, penalty))
    assert_trains_alike(ours, theirs)
    assert not forms(ours, TABLE)


def log_norm(model, grads):
    tf.debugging.assert_non_negative(tf.linalg.global_norm(grads))
    return grads


def halve_table(model, grads):
    """As sharpness-aware steps do, it changes the weights between the gradient and the update."""
    model.weights[0].assign(model.weights[0] / 2)
    return grads


@pytest.mark.sampled(1)
@each_keras
@pytest.mark.parametrize(
    "change", [lambda _, grads: tf.clip_by_global_norm(grads, 0.1)[0], halve_table, log_norm]
)
def test_own_step_that_changes_the_gradient_or_the_table_gets_stocks_path(stock, change):
    ours, theirs, _ = pair(own_step(stock, change=change))
    with pytest.warns(UserWarning, match="stays in its gradient"):
        assert_trains_alike(ours, theirs)
    assert reads_whole(ours)


def subclassed(stock):
    class Table(stock.layers.Layer):
        def build(self, _):
            regularizer = stock.regularizers.L2(0.1)
            self.rows = self.add_weight(
                name="rows", shape=TABLE, initializer="ones", regularizer=regularizer
            )

        def call(self, ids):
            return tf.gather(tf.convert_to_tensor(self.rows), ids[:, 0])

    class Model(stock.Model):
        def __init__(self):
            super().__init__()
            self.own, self.pooling = Table(), stock.layers.GlobalAveragePooling1D()
            self.table = stock.layers.Embedding(*TABLE, "ones", embeddings_regularizer="l2")

        def call(self, ids):
            return tf.reduce_mean(self.pooling(self.table(ids)) * self.own(ids), 1, keepdims=True)

    model = Model()
    model.compile("adam", "mse", jit_compile=False)
    return model


@each_keras
def test_subclassed_model_that_is_not_built(stock):
    ours, theirs, _ = pair(lambda: subclassed(stock), lazy="strict")
    fit(ours, epochs=1)
    assert all((weights[-5:] == 1).all() for weights in ours.get_weights())  # From the first step.
    ours, theirs, _ = pair(lambda: subclassed(stock))
    assert_trains_alike(ours, theirs)
    assert not forms(ours, TABLE) and runs(ours, "EmbeddingBagGrad")


def test_rows_that_another_tape_watches_are_not_pooled_past_it():
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.table = keras.layers.Embedding(*TABLE, "ones")
            self.pooling = keras.layers.GlobalAveragePooling1D()

        def call(self, ids):
            with tf.GradientTape() as tape:
                rows = self.table(ids)
                score = tf.reduce_sum(self.pooling(rows) ** 2, 1, keepdims=True)
            return score + tf.reduce_mean(tape.gradient(score, rows))

        def build(self, _):
            self.table.build(None)

    def make():
        model = Model()
        model.compile("sgd", "mse", jit_compile=False)
        return model

    assert_trains_alike(*pair(make)[:2])


def reducing_model(form, weighted, **options):
    ids = keras.Input([None], dtype="int32", ragged=form == "ragged", sparse=form == "sparse")
    weights = [keras.Input([None], ragged=form == "ragged")] if weighted else []
    layer = keras_rs.layers.EmbedReduce(*TABLE, name="bags", **options)
    model = keras.Model((ids, *weights), keras.layers.Dense(1)(1 * layer(ids, *weights)))
    model.compile(keras.optimizers.SGD(0.1), "mse", jit_compile=False)
    return with_known_weights(model)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("combiner", ["mean", "sqrtn"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("form", ["dense", "ragged", "sparse"])
def test_keras_rs_layer(form, weighted, combiner):
    ours, theirs, report = pair(lambda: reducing_model(form, weighted, combiner=combiner))
    ids, y = data(8)
    weights = np.float32(1 + ids % 3)  # With sparse ids, some lie in the gaps.
    if form == "ragged":
        ids, weights = (tf.ragged.boolean_mask(each, ids > 0) for each in (ids, weights))
    x = (tf.sparse.from_dense(ids) if form == "sparse" else ids, weights)[: 1 + weighted]
    batch = tf.nest.map_structure(
        lambda x: tf.constant(x) if isinstance(x, np.ndarray) else x, (x, y)
    )
    assert_trains_alike(ours, theirs, [tf.data.Dataset.from_tensors(batch)])
    nodes = tf.function(ours.train_step).get_concrete_function(batch).graph.as_graph_def()
    assert ("EmbeddingBag" in str(nodes)) == (not (form == "sparse" and weighted))
    assert entry(report, "bags").changed


@pytest.mark.filterwarnings("ignore:.*mask")
def test_layer_that_our_twin_would_correct_is_left_and_reported():
    ours, theirs, report = pair(lambda: reducing_model("dense", False, mask_zero=True))
    np.testing.assert_array_equal(ours(data()[0]), theirs(data()[0]))
    assert not runs(ours, "EmbeddingBag")
    assert "pools id 0 too" in entry(report, "bags").note


def classifier(classes, loss="sparse_categorical_crossentropy", metric="accuracy"):
    model = keras.Sequential([keras.Input([BAG]), keras.layers.Dense(classes, "softmax")])
    model.compile(keras.optimizers.SGD(0.01), loss, metrics=[metric], jit_compile=False)
    return with_known_weights(model)


@pytest.mark.parametrize(("classes", "is_fused"), [(9, False), (FEWEST_CLASSES, True)])
def test_loss_is_ours_and_the_head_is_fused_where_it_gains(classes, is_fused):
    ours, theirs, report = pair(lambda: classifier(classes))
    examples = np.float32(data(8)[0] / ROWS), np.arange(8)
    assert_trains_alike(ours, theirs, examples)
    assert runs(ours, "CrossEntropy", examples) or is_fused
    assert forms(ours, [8, classes], examples) != is_fused
    assert (entry(report, "loss").changed, entry(report, "head").changed) == (True, is_fused)
    ours.compile("sgd", "sparse_categorical_crossentropy", metrics=[lambda _, scores: scores[:, 0]])
    assert forms(ours, [8, classes], examples)  # It does not raise, as `fuse_head` would.


def test_loss_is_replaced_after_training_has_built_it():
    model, examples = classifier(9), (np.float32(data(8)[0] / ROWS), np.arange(8))
    model.train_on_batch(*examples)
    tf_ops.accelerate(model)
    assert runs(model, "CrossEntropy", examples)


@pytest.mark.parametrize("order", [1, -1])
def test_fuse_head_before_or_after_still_holds(order):
    model, examples = classifier(9), (np.float32(data(8)[0]), np.arange(8))
    for call in (tf_ops.fuse_head, tf_ops.accelerate)[::order]:
        call(model)
    assert not forms(model, [8, 9], examples)


def test_copy_on_read_ends_and_costs_no_copy_if_it_returns():
    model = click_model(optimizer="sgd", l2=None)
    fit(model, epochs=1)
    table = model.weights[0].value
    assert copy_on_read.is_on(table)
    assert entry(tf_ops.accelerate(model), "copy-on-read").changed
    assert not copy_on_read.is_on(table)
    tf.gather(table, [0])
    assert not any(
        op.outputs[0].shape == TABLE for op in live_ops(model) if op.type == "ReadVariableOp"
    )


@pytest.mark.sampled(1)
@each_keras
@pytest.mark.parametrize("setting", ["jit_compile", "run_eagerly"])
def test_settings_that_are_reported_and_left(stock, setting):
    ours, theirs, report = pair(lambda: click_model(stock, **{setting: True}))
    assert_trains_alike(ours, theirs)
    assert getattr(ours, setting) and setting in repr(report)


@pytest.mark.sampled(1)
@each_keras
def test_under_a_strategy_the_optimizer_is_converted_and_the_penalty_left(stock, strategy):
    with strategy.scope():
        ours = click_model(stock, stock.optimizers.SGD(0.1, 0.5))
    report = tf_ops.accelerate(ours)
    assert (entry(report, "optimizer").changed, entry(report, "of table").changed) == (True, False)
    theirs = click_model(stock, stock.optimizers.SGD(0.1, 0.5))
    fit(ours), fit(theirs)
    assert_close(ours.get_weights()[0], theirs.get_weights()[0], MANY_STEPS[tf.float32])


@pytest.mark.sampled(1)
@each_keras
@pytest.mark.parametrize("xla", [False, True])
def test_lazy_log_estimates_a_large_tables_penalty_and_evaluate_is_exact(stock, xla):
    """The sample has over 16,384 normal weights, so its sum of squares has a deviation of 1.1%."""
    table = stock.layers.Embedding(20_000, 16, embeddings_regularizer=stock.regularizers.L2(1e-3))
    model = click_model(stock, stock.optimizers.SGD(0.0), table=table, jit_compile=xla)
    exact = model.evaluate(*data(), verbose=0)[0]
    assert "fresh sample" in entry(tf_ops.accelerate(model, lazy=True), "L2").note
    assert_close(model.evaluate(*data(), verbose=0)[0], exact, ONE_STEP[tf.float32])
    first, second = fit(model)["loss"]
    assert first != second
    np.testing.assert_allclose([first, second], exact, rtol=4 * 0.011)


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    "options", [{}, {"gradient_accumulation_steps": 2}, {"loss_scale_factor": 8.0}], ids=str
)
def test_lazy_penalty_acts_as_the_l2_of_a_group(options):
    ours = click_model(optimizer=keras.optimizers.Adam(0.05, **options))
    tf_ops.accelerate(ours, lazy=True)
    groups = [tf_ops.optimizers.Group("table", l2=0.05)]
    table = tf_ops.layers.EmbedReduce(*TABLE, mask_zero=True, name="table")
    by_hand = keras.Sequential([keras.Input([BAG], dtype="int32"), table, keras.layers.Dense(1)])
    by_hand.compile(
        tf_ops.optimizers.Adam(0.05, lazy=True, groups=groups, **options), "mse", jit_compile=False
    )
    fit(ours), fit(with_known_weights(by_hand))
    assert_close(ours.get_weights()[0], by_hand.get_weights()[0], MANY_STEPS[tf.float32])


def drawn_model(stock, seed):
    """Tables that are shared, tied, masked, frozen or nested, under one or two outputs."""
    random, layers, regularizers = np.random.default_rng(seed), stock.layers, stock.regularizers

    def draw(*choices):
        return choices[random.integers(len(choices))]

    def table():
        regularizer = draw(
            regularizers.L2(0.05),
            regularizers.L2(0.0),
            regularizers.L1L2(0, 0.1),
            regularizers.L1L2(0.01, 0.1),
            None,
        )
        return layers.Embedding(
            *TABLE,
            embeddings_regularizer=regularizer,
            mask_zero=draw(False, True),
            trainable=draw(True, True, False),
            activity_regularizer=draw(None, None, "l2"),
        )

    def pooled(table, ids):
        rows, ops = table(ids), keras.ops if stock is keras else None
        poolings = [layers.GlobalAveragePooling1D(), layers.GlobalMaxPooling1D()]
        poolings += [lambda x: ops.sum(x, axis=1), lambda x: ops.mean(x, -2)] if ops else []
        return [draw(*poolings)(rows) for _ in range(draw(1, 1, 2))]

    ids, shared, inner = (
        stock.Input([BAG], dtype="int32"),
        table(),
        stock.Input([BAG], dtype="int32"),
    )
    nested = stock.Model(inner, pooled(draw(shared, table()), inner)[0])
    features = layers.Add()(
        [*pooled(shared, ids), *pooled(draw(shared, table()), ids[:, :2]), nested(ids)]
    )
    outputs = [layers.Dense(1, kernel_regularizer=draw(None, "l2"), name="first")(features)]
    if draw(False, True) and stock is keras:
        tied = layers.ReversibleEmbedding(*TABLE, embeddings_regularizer="l2")
        outputs.append(
            layers.Dense(1, name="second")(tied(features + pooled(tied, ids)[0], reverse=True))
        )
    elif draw(False, True):
        outputs.append(layers.Dense(1, name="second")(features))
    model = stock.Model(ids, outputs if len(outputs) > 1 else outputs[0])
    options = draw({}, {"global_clipnorm": 0.5}, {"clipvalue": 0.05}, {"weight_decay": 0.1})
    optimizer = draw(stock.optimizers.Adam, stock.optimizers.Adagrad, stock.optimizers.SGD)(
        0.05, **options
    )
    model.compile(optimizer, "mse" if len(outputs) == 1 else ["mse", "mae"], jit_compile=False)
    return with_known_weights(model, seed)


@pytest.mark.sampled(2)
@pytest.mark.filterwarnings("ignore:.*mask")
@each_keras
@pytest.mark.parametrize("seed", range(20))
def test_drawn_models_train_as_stock(stock, seed):
    ours, theirs, _ = pair(lambda: drawn_model(stock, seed))
    if stock is keras:  # What we equal is its step on the summed gradient.
        apply = theirs.optimizer.apply
        theirs.optimizer.apply = lambda grads, variables: apply(
            list(map(tf.convert_to_tensor, grads)), variables
        )
    ids, y = data(seed=seed)
    np.testing.assert_equal(*(model.predict_on_batch(ids) for model in (ours, theirs)))
    assert_trains_alike(ours, theirs, (ids, (y, -y) if len(ours.outputs) > 1 else y))


def pair_with_step(stock, train_step, **options):
    cls = type("Model", (stock.Model,), {"train_step": train_step})
    return pair(
        lambda: click_model(stock, stock.optimizers.SGD(0.5), cls=cls, metrics=None), **options
    )[:2]


def descend(model, batch, optimizer):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(batch[0]) - batch[1]) ** 2) + tf.add_n(model.losses)
    optimizer.apply_gradients(zip(tape.gradient(loss, model.weights), model.weights, strict=True))
    return {"loss": loss}


@pytest.mark.sampled(1)
@each_keras
def test_gradient_is_that_of_the_weights_that_the_loss_saw(stock):
    def train_step(self, batch):
        with tf.GradientTape(persistent=True) as tape:
            loss = tf.reduce_mean(self(batch[0]) ** 2) / 9 + tf.add_n(self.losses)
        for _ in range(2):
            self.optimizer.apply_gradients(
                [(tape.gradient(loss, self.weights[0]), self.weights[0])]
            )
        return {"loss": loss}

    ours, _ = pair_with_step(stock, train_step)
    before = ours.get_weights()[0][-1]
    with pytest.warns(UserWarning, match="stays in its gradient"):
        ours.train_on_batch(*data(8))
    assert_close(ours.get_weights()[0][-1], 0.9 * before, ONE_STEP[tf.float32])


@pytest.mark.full_only
@pytest.mark.filterwarnings("ignore:The L2 penalty")
def test_penalty_has_its_second_derivative():
    def train_step(self, batch):
        table = self.weights[0]
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                loss = tf.add_n(self.losses) ** 2 / 9
            slope = tf.reduce_sum(inner.gradient(loss, table) ** 2)
        self.optimizer.apply([outer.gradient(slope, table)], [table])
        return {"loss": slope}

    assert_trains_alike(*pair_with_step(keras, train_step))


@pytest.mark.sampled(1)
@each_keras
def test_step_that_is_a_tf_function_is_traced_again(stock):
    ours, _ = pair_with_step(
        stock, tf.function(lambda self, batch: descend(self, batch, self.optimizer))
    )
    for lazy in ("strict", False, "strict"):
        tf_ops.accelerate(ours, lazy=lazy)
        before = ours.get_weights()[0][-1]
        fit(ours, epochs=1)
        assert (ours.get_weights()[0][-1] == before).all() == bool(lazy)


def test_step_may_call_the_test_step():
    def train_step(self, batch):
        descend(self, batch, self.optimizer)
        return self.test_step(batch)

    assert_trains_alike(*pair_with_step(keras, train_step))


@pytest.mark.sampled(1)
@each_keras
def test_optimizers_in_a_list_are_found(stock):
    cls = type(
        "Model", (stock.Model,), {"train_step": lambda self, x: descend(self, x, self.own[0])}
    )
    model = click_model(stock, cls=cls, metrics=None)
    model.own = [stock.optimizers.Adagrad()]
    assert entry(tf_ops.accelerate(model), "optimizer Adagrad").changed
    assert not forms(model, TABLE)


def test_coefficient_that_is_a_variable_and_a_frozen_table_stay_stocks():
    def make():
        model = click_model()
        model.layers[1].embeddings_regularizer.l2 = tf.Variable(0.05, trainable=False)
        return model

    ours, theirs, report = pair(make)
    assert_trains_alike(ours, theirs)
    assert not entry(report, "of table").changed
    frozen = click_model(tf_keras)
    frozen.layers[1].trainable = False
    tf_ops.accelerate(frozen)
    assert not forms(frozen, TABLE)  # Nor does it warn.


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("end", "is_fused"),
    [
        (lambda model, z, training: z, True),
        (lambda model, z, training: keras.ops.cast(z, "float32"), False),
        (lambda model, z, training: z / 2 if training else z, False),
        (lambda model, z, training: model.add_loss(tf.reduce_mean(z**2)) or z, False),
    ],
)
def test_subclassed_head_is_fused_only_if_it_feeds_just_the_loss(end, is_fused):
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.head = keras.layers.Dense(
                FEWEST_CLASSES, kernel_initializer=keras.initializers.GlorotNormal(0)
            )

        def call(self, x, training=False):
            return end(self, self.head(x), training)

    def make():
        model = Model()
        model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(True), jit_compile=False)
        return model

    (ours, theirs, _), examples = pair(make), (np.float32(data(8)[0] / ROWS), np.arange(8))
    assert_trains_alike(ours, theirs, examples)
    assert forms(ours, [8, FEWEST_CLASSES], examples) != is_fused


@pytest.mark.sampled(1)
@pytest.mark.parametrize("xla", [False, True])
def test_clipvalue_bounds_a_turn_as_it_bounds_each_of_its_steps(xla):
    model = click_model(optimizer=keras.optimizers.SGD(0.1, clipvalue=0.01), jit_compile=xla)
    tf_ops.accelerate(model, lazy=True)
    before = model.get_weights()[0][-5:]
    fit(model, data(56), epochs=1)  # One round of seven turns.
    expected = before - 7 * 0.1 * np.clip(0.1 * before, -0.01, 0.01)
    assert_close(model.get_weights()[0][-5:], expected, ONE_STEP[tf.float32])
