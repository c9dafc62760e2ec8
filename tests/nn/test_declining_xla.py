"""With a GPU, Keras turns XLA on. Data that XLA would compile again for turns it off."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from support.reference import MANY_STEPS, assert_close

import tf_ops
from tf_ops.python.compat import private_tf
from tf_ops.python.runtime import devices

pytestmark = pytest.mark.filterwarnings("ignore:`shuffle=True`", "ignore:Gradients do not exist")
KERAS_WARNING = "Model doesn't support `jit_compile=True`"
START = keras.initializers.RandomNormal(seed=1)


@pytest.fixture(autouse=True)
def keras_sees_a_gpu(monkeypatch):
    gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda *_: [gpu])


def batches(form):
    """Each has another number of ids."""
    lengths = np.random.default_rng(0).integers(1, 6, 24)
    ids = tf.RaggedTensor.from_row_lengths(np.arange(lengths.sum()) % 9, lengths)
    data = tf.data.Dataset.from_tensor_slices((ids, np.float32(lengths)[:, None])).ragged_batch(4)
    convert = {
        "ragged": lambda x: x,
        "sparse": lambda x: x.to_sparse(),
        "dense": lambda x: x.to_tensor(shape=[None, 5]),
    }[form]
    return data.map(lambda x, y: (convert(x), y))


class Late(keras.Model):
    """It makes its parts only when it meets data, after `compile` has chosen XLA."""

    def __init__(self, make):
        super().__init__()
        self.make, self.traces = make, np.zeros(2, int)  # Without XLA, and with it.

    def build(self, shape):
        self.head = keras.layers.Dense(1, kernel_initializer=START)
        self.table = self.add_weight(shape=[9, 3], initializer=START)
        self.part = self.make(self)

    def call(self, ids, training=False):
        vectors = self.part(ids)
        self.traces[int(private_tf.in_xla())] += 1
        return self.head(vectors)


def reducing(_):
    return tf_ops.layers.EmbedReduce(9, 3, START)


def keyed(_):
    return tf_ops.layers.DynamicEmbedding(16, 3, "mean", embeddings_initializer="zeros")


def by_function(model):
    return lambda ids: tf_ops.nn.safe_embedding_lookup_sparse(model.table, ids)


def in_a_function(model):
    return tf.function(by_function(model))


def after_a_loss(model):
    """The loss is traced for XLA, and for a batch of unknown size."""

    def part(ids):
        first = tf.gather(model.table.value, ids.row_lengths())
        model.add_loss(tf.reduce_mean(tf_ops.nn.in_batch_softmax_loss(first, first)))
        return tf_ops.nn.embedding_bag(model.table, ids)

    return part


def with_loss(loss):
    def make(model):
        def part(ids):
            vectors = tf_ops.nn.embedding_bag(model.table, ids)
            model.add_loss(tf.reduce_sum(loss(model.table, vectors, ids[:, :1])))
            return vectors

        return part

    return make


@with_loss
def sampled(table, vectors, labels):  # It draws all nine classes.
    return 0 * tf_ops.nn.sampled_softmax_loss(table, tf.zeros([9]), labels, vectors, 9, 9)


@with_loss
def string_ids(table, vectors, labels):
    return tf_ops.nn.in_batch_softmax_loss(vectors, vectors, tf.strings.as_string(labels[:, 0]))


def compiled(make, **settings):
    model = Late(make)
    model.compile(tf_ops.optimizers.SGD(0.1, 0.5), "mse", **settings)
    return model


@pytest.fixture
def compiled_calls(monkeypatch):
    """The steps that were finished for XLA to compile."""
    from tensorflow.python.eager.polymorphic_function import transform

    found = []

    def note(function):
        if getattr(
            function.function_def.attr.get("_XlaMustCompile"), "b", False
        ) and "one_step" in str(function.name):
            found.append(function.name)

    monkeypatch.setattr(transform, "CONCRETE_FUNCTION_CALLBACKS", [note])
    return found


@pytest.mark.parametrize(
    ("make", "form", "steps"),
    [
        (reducing, "ragged", 1),
        (reducing, "sparse", 2),
        (by_function, "sparse", 1),
        (in_a_function, "ragged", 1),
        (after_a_loss, "ragged", 2),
        (keyed, "dense", 1),
        (sampled, "dense", 1),
        (string_ids, "dense", 1),
    ],
)
def test_model_that_is_not_built_leaves_xla_in_its_first_step(make, form, steps, compiled_calls):
    model, data = compiled(make, steps_per_execution=steps), batches(form)
    assert model.jit_compile
    with pytest.warns(UserWarning, match=KERAS_WARNING) as caught:
        model.fit(data, validation_data=data, epochs=2, verbose=0)
        predicted = model.predict(data, verbose=0)
    assert sum(KERAS_WARNING in str(each.message) for each in caught) == 1
    assert not model.jit_compile and not compiled_calls
    plain = compiled(make, jit_compile=False)
    plain.fit(data, epochs=2, verbose=0)
    assert_close(predicted, plain.predict(data, verbose=0), MANY_STEPS[tf.float32])
    model.compile()
    assert not model.jit_compile


@pytest.mark.parametrize("method", ["predict", "evaluate"])
def test_dense_ids_keep_xla_until_ragged_ones_come(method, compiled_calls):
    model = compiled(reducing)
    model.fit(batches("dense"), verbose=0)
    assert model.jit_compile and compiled_calls and not model.traces[0]
    compiled_calls.clear()
    with pytest.warns(UserWarning, match=KERAS_WARNING):
        getattr(model, method)(batches("ragged"), verbose=0)
    model.fit(batches("ragged"), verbose=0)
    assert not model.jit_compile and not compiled_calls


@pytest.mark.parametrize("form", ["dense", "ragged", "sparse"])
def test_functional_model_chooses_by_its_input_without_a_warning(form):
    ids = keras.Input([None], dtype="int64", ragged=form == "ragged", sparse=form == "sparse")
    model = keras.Model(ids, reducing(None)(ids))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.compile()
    assert model.jit_compile == (form == "dense")


def test_function_that_the_user_marked_for_xla_stays_so(compiled_calls):
    def make(model):
        return tf.function(lambda ids: tf_ops.nn.embedding_bag(model.table, ids), jit_compile=True)

    model = compiled(make)
    model.predict(batches("ragged").take(1), verbose=0)
    assert model.jit_compile and compiled_calls


@pytest.mark.parametrize("form", ["dense", "ragged"])
def test_accelerate_on_a_gpu_turns_xla_off_for_stock_layers_and_says_so(form, monkeypatch):
    def make(model):
        return lambda ids: tf.reduce_sum(tf.gather(model.table, ids), 1)

    model = compiled(make)
    monkeypatch.setattr(devices, "is_gpu", lambda device: device is None)
    (entry,) = (each for each in tf_ops.accelerate(model).entries if each.part == "jit_compile")
    assert entry.changed and "ragged" in entry.note
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", KERAS_WARNING)
        model.evaluate(batches(form), verbose=0)
    assert model.jit_compile == (form == "dense")
