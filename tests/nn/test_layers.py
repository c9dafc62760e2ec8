"""EmbedReduce against keras-rs's layer."""

import inspect
import itertools

import keras
import keras_rs
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support.processes import python
from support.reference import MANY_STEPS, ONE_STEP, assert_close
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from tf_ops import keras2, optimizers
from tf_ops.layers import EmbedReduce
from tf_ops.python.compat.private_tf_calls import our_op_in

TABLE = np.float32(np.random.default_rng(1).normal(size=(10, 5)))


def both(**arguments):
    return [
        cls(10, 5, weights=TABLE, **arguments) for cls in (EmbedReduce, keras_rs.layers.EmbedReduce)
    ]


def inputs(random):
    """Ids and weights in each form that keras-rs takes."""
    dense, weights = random.integers(-3, 10, (4, 3)), np.float32(random.uniform(-1, 2, (4, 3)))
    dense, weights = tf.constant(dense), tf.constant(weights)
    ragged = [tf.RaggedTensor.from_tensor(x, [2, 0, 3, 1]) for x in (dense % 10, weights)]
    sparse = [x.to_sparse() for x in ragged]
    cube = [tf.reshape(x, [2, 2, 3]) for x in (dense, weights)]
    pairs = [(dense, weights), ragged, sparse, cube, (dense[:, 0], weights[:, 0])]
    yield from pairs
    yield from ((ids, None) for ids, _ in pairs)
    yield from [
        (dense, weights[:, 0]),
        (tf.cast(dense, "float32"), None),
        (sparse[0], tf.sparse.to_dense(sparse[1])),
        (tf.sparse.from_dense([3, 0, 5]), None),
        (tf.sparse.from_dense([3, 0, 5]), tf.constant([2.0, 0, -1])),
    ]


def test_arguments_and_config_are_keras_rss():
    ours, theirs = both(combiner="sum", name="table")
    defaults = [
        {p.name: p.default for p in inspect.signature(type(each)).parameters.values()}
        for each in (ours, theirs)
    ]
    assert defaults[0].pop("padding_id") is None
    assert list(defaults[0].items()) == list(defaults[1].items())
    assert ours.get_config() == theirs.get_config()
    assert [w.path for w in ours.weights] == [w.path for w in theirs.weights]


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
def test_values_and_gradients(backend, combiner, random):
    layers = both(combiner=combiner)
    for ids, weights in itertools.islice(inputs(random), 0, None, 4 if backend.xla else 1):

        def run(layer, ids=ids, weights=weights):
            with tf.GradientTape() as tape:
                pooled = layer(ids, weights)
                loss = tf.reduce_sum(tf.sin(pooled))
            return pooled, tf.convert_to_tensor(tape.gradient(loss, layer.embeddings))

        ours = backend.compile(lambda run=run: run(layers[0]))()
        for actual, expected in zip(ours, run(layers[1]), strict=True):
            assert_close(actual, expected, ONE_STEP[tf.float32], f"{ids} {weights}")


@pytest.mark.parametrize("ids", [[3, 0, 5], [[3, 0], [0, 5]]])
def test_gap_in_sparse_ids_is_no_use_of_row_0(ids):
    layer, _ = both(combiner="sum")
    with tf.GradientTape() as tape:
        pooled = layer(tf.sparse.from_dense(ids), tf.ones_like(ids, tf.float32))
    assert tape.gradient(pooled, layer.embeddings).indices.numpy().tolist() == [3, 5]
    assert_close(np.sum(pooled, 0), TABLE[3] + TABLE[5], ONE_STEP[tf.float32])


def test_second_derivative_with_ids_that_count_from_the_end():
    layer, _ = both(combiner="sum")

    def second_derivative(ids):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                loss = tf.reduce_sum(tf.sin(layer(tf.constant(ids))))
            size = tf.reduce_sum(inner.gradient(loss, layer.embeddings).values ** 2)
        return tf.convert_to_tensor(outer.gradient(size, layer.embeddings))

    assert_close(second_derivative([[-1, 2], [-3, 0]]), second_derivative([[9, 2], [7, 0]]), 0)


def test_graph_for_serving_gives_the_same(random):
    for combiner in ("sum", "mean", "sqrtn"):
        layer, _ = both(combiner=combiner)
        for ids, weights in inputs(random):
            served = tf.function(lambda: layer(ids, weights), autograph=False)  # noqa: B023
            frozen = convert_variables_to_constants_v2(served.get_concrete_function())
            assert not any(map(our_op_in, frozen.graph.as_graph_def().node))  # Nor a mark.
            assert_close(frozen()[0], layer(ids, weights), ONE_STEP[tf.float32])


def test_mixed_policy_does_not_cast_the_table():
    ours, theirs = both(dtype="mixed_bfloat16")
    ids = tf.constant([[1, 2]])

    @tf.function
    def gradient():
        with tf.GradientTape() as tape:
            pooled = ours(ids)
        return tape.gradient(pooled, ours.trainable_variables)

    ops = gradient.get_concrete_function().graph.get_operations()
    assert [op.name for op in ops if any(out.shape == TABLE.shape for out in op.outputs)] == []
    assert ours(ids).dtype == theirs(ids).dtype == tf.bfloat16
    assert_close(ours(ids), TABLE[1:3].mean(0)[None], ONE_STEP[tf.bfloat16])


def make_model(cls, optimizer, **arguments):
    keras.utils.set_random_seed(0)
    ids = keras.Input([3], dtype="int32")
    model = keras.Model(ids, keras.layers.Dense(1)(cls(10, 5, weights=TABLE)(ids)))
    model.compile(optimizer, "mse", **{"jit_compile": False} | arguments)
    return model


IDS = np.int32(np.random.default_rng(2).integers(0, 10, (16, 3)))


def fitted(model):
    model.fit(IDS, np.ones(16), batch_size=8, epochs=2, shuffle=False, verbose=0)
    return model


@pytest.mark.parametrize("jit_compile", [False, True])
def test_stock_optimizer_is_right_with_repeated_ids(jit_compile):
    ours = fitted(make_model(EmbedReduce, keras.optimizers.Adam(0.1), jit_compile=jit_compile))
    expected = fitted(make_model(keras_rs.layers.EmbedReduce, optimizers.Adam(0.1)))
    assert_close(ours.weights[0], expected.weights[0], MANY_STEPS[tf.float32])


def test_two_replicas_equal_one_device(mirrored):
    def train(strategy):
        with strategy.scope():
            layer, optimizer = both()[0], optimizers.Adam(0.1, lazy=True)

        def step():
            context = tf.distribute.get_replica_context()
            share = 16 // context.num_replicas_in_sync
            first = share * context.replica_id_in_sync_group
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(layer(tf.constant(IDS)[first : first + share]) ** 2)
            optimizer.apply(tape.gradient(loss, layer.weights), layer.weights)

        tf.function(lambda: strategy.run(step))()
        return layer.weights[0]

    assert_close(train(mirrored), train(tf.distribute.get_strategy()), ONE_STEP[tf.float32])


def test_saved_model_trains_on_and_exported_one_serves_without_tf_ops(tmp_path):
    model = fitted(make_model(EmbedReduce, optimizers.Adagrad(0.1)))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"EmbeddingBag: ids\[0, 2\] = 10"):
        model.predict(np.array([[0, 1, 10]]), verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(fitted(loaded).weights[0], fitted(model).weights[0])
    model.export(tmp_path / "export", verbose=False)
    script = f"""
import sys, tensorflow as tf
served = tf.saved_model.load({str(tmp_path / "export")!r})
print(float(served.serve(tf.constant([[1, 2, 2]]))[0, 0]))
assert "tf_ops" not in sys.modules
"""
    assert_close(
        float(python("-c", script).stdout), model(np.array([[1, 2, 2]]))[0, 0], ONE_STEP[tf.float32]
    )


T = np.float32([[1], [2], [4]])
each_keras = pytest.mark.parametrize(
    ("framework", "cls"), [(keras, EmbedReduce), (tf_keras, keras2.layers.EmbedReduce)]
)


def on_t(cls, **arguments):
    layer = cls(3, 1, **arguments)
    layer.build([None, None])
    layer.set_weights([T])
    return layer


@pytest.mark.parametrize(
    ("arguments", "pad"),
    [({"mask_zero": True}, 0), ({"padding_id": -1}, -1), ({"padding_id": 9}, 9)],
)
@each_keras
def test_padding_never_counts_also_after_saving(framework, cls, arguments, pad):
    layer = on_t(cls, **arguments)
    ids = tf.constant([[1, 2, pad, pad], [pad] * 4])
    copy = cls.from_config(layer.get_config())
    assert copy.padding_id == pad
    assert layer(ids).numpy().tolist() == [[3], [0]]
    assert layer(ids, tf.constant([[3.0, 1, 5, 5]] * 2)).numpy().tolist() == [[2.5], [0]]
    assert layer(tf.RaggedTensor.from_tensor(ids)).numpy().tolist() == [[3], [0]]


@each_keras
def test_mask_has_the_pooled_shape(framework, cls):
    ids, layer = framework.Input([2, 2], dtype="int32"), on_t(cls, mask_zero=True)
    model = framework.Model(ids, framework.layers.GlobalAveragePooling1D()(layer(ids)))
    assert model(tf.constant([[[1, 2], [0, 0]]])) == 3
    assert layer.compute_mask(tf.constant([[1, 0]])) is None
    with pytest.raises(ValueError, match="pads with 0, but `padding_id` is 1"):
        cls(3, 1, mask_zero=True, padding_id=1)


def test_layer_that_was_saved_pooling_zeros_goes_on_until_told():
    config = keras_rs.layers.EmbedReduce(3, 1, mask_zero=True).get_config()
    for _ in range(2):
        with pytest.warns(UserWarning, match="set its `padding_id` to 0"):
            layer = on_t(lambda *_, config=config: EmbedReduce.from_config(config))
        config = layer.get_config()
        assert layer(tf.constant([[1, 2, 0, 0]])) == 2
    layer.padding_id = 0
    assert layer(tf.constant([[1, 2, 0, 0]])) == 3


def test_sparse_weights_may_lack_entries_and_come_in_any_order():
    layer, ids = on_t(EmbedReduce, combiner="sum"), tf.sparse.from_dense([[1, 2], [0, 2]])
    weights = tf.SparseTensor([[1, 1], [1, 0], [0, 0]], [3.0, 5.0, 2.0], [2, 2])
    assert layer(ids, weights).numpy().tolist() == [[4], [12]]


def test_id_out_of_range_is_skipped_under_xla_outside_a_tape():
    assert tf.function(on_t(EmbedReduce), jit_compile=True)(tf.constant([[1, 2, 7]])) == 3


@each_keras
def test_fit_under_a_strategy_trains_the_table(framework, cls, strategy):
    with strategy.scope():
        ids = framework.Input([2], dtype="int32")
        model = framework.Model(ids, on_t(cls)(ids))
        model.compile((optimizers if framework is keras else keras2).SGD(0.5), "mse")
    history = model.fit(np.int32([[0, 1], [0, 1]]), np.zeros([2, 1]), verbose=0).history
    assert (history["loss"], model.get_weights()[0].tolist()) == ([2.25], [[0.25], [1.25], [4]])


def test_keras_2_model_is_saved_and_exported(tmp_path):
    layer = keras2.layers.EmbedReduce(3, 2, mask_zero=True, combiner="sum")
    model = tf_keras.Sequential([tf_keras.Input([3], dtype="int32"), layer])
    ids = tf.constant([[1, 2, 0]])
    expected = model(ids)
    model.save(tmp_path / "model.keras")
    tf.saved_model.save(model, str(tmp_path / "served"))
    assert b"TfOps>" not in (tmp_path / "served/saved_model.pb").read_bytes()
    for copy in (
        tf_keras.models.load_model(tmp_path / "model.keras"),
        tf.saved_model.load(str(tmp_path / "served")),
    ):
        assert_close(copy(ids), expected, ONE_STEP[tf.float32])


@pytest.mark.parametrize(
    ("framework", "cls", "cure"),
    [(tf_keras, EmbedReduce, "keras2.layers"), (keras, keras2.layers.EmbedReduce, "layers")],
)
def test_layer_of_the_other_keras_is_refused(framework, cls, cure):
    layer = cls(3, 1)
    subclass = type("Mine", (framework.Model,), {"call": lambda self, ids: layer(ids)})
    with pytest.raises(TypeError, match=f"Use tf_ops.{cure}.EmbedReduce"):
        layer(framework.Input([2], dtype="int32"))
    with pytest.raises(TypeError, match=f"Use tf_ops.{cure}.EmbedReduce"):
        subclass()(tf.constant([[0, 1]]))
