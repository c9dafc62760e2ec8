"""Steps a Keras optimizer on fixed gradients, and builds a small model."""

import keras
import numpy as np
import tensorflow as tf

from support.cases import UNLIKE_STOCK
from support.reference import assert_close
from tf_ops import optimizers

WRAPPERS = ("LossScaleOptimizer", "Lookahead", "SWA")
CLASSES = {
    name: cls
    for name in optimizers.__all__
    if hasattr(cls := getattr(optimizers, name), "apply") and name not in WRAPPERS
}
TWINS = [name for name in CLASSES if hasattr(keras.optimizers, name) and name not in UNLIKE_STOCK]
SHAPES = {"embeddings": (11, 6), "kernel": (6, 5), "bias": (5,), "filters": (2, 3, 4), "gain": ()}


def make_variables(dtype="float32"):
    random = np.random.default_rng(1)
    return [
        keras.Variable(np.asarray(random.normal(size=shape)), name=name, dtype=dtype)
        for name, shape in SHAPES.items()
    ]


def gradients(step, dtype="float32", dense=False):
    """The first is sparse, with repeats and without rows 9 and 10, unless `dense`."""
    random = np.random.default_rng(step)
    ids = tf.constant(random.integers(0, 9, 7))
    slices = tf.IndexedSlices(tf.cast(random.normal(size=(7, 6)), dtype), ids, tf.constant([11, 6]))
    others = [tf.cast(np.asarray(random.normal(size=s)), dtype) for s in list(SHAPES.values())[1:]]
    return [tf.convert_to_tensor(slices) if dense else slices, *others]


class Run:
    """Stock is right only for dense gradients, so that is what a stock optimizer gets."""

    def __init__(self, optimizer, dtype="float32", compile=lambda function: function):
        self.optimizer, self.dtype, self.variables = optimizer, dtype, make_variables(dtype)
        self.dense = type(optimizer).__module__.startswith("keras")
        optimizer.build(self.variables)
        self.apply = compile(lambda grads: optimizer.apply(grads, self.variables))

    def train(self, steps, edit=lambda step, grads: grads):
        for step in steps:
            self.apply(edit(step, gradients(step, self.dtype, self.dense)))
        return self

    @property
    def state(self):
        return [*self.variables, *self.optimizer.variables]


def assert_same(ours, expected, tolerance):
    for actual, wanted in zip(ours, expected, strict=True):
        assert_close(actual, wanted, tolerance, getattr(wanted, "path", ""))


def make_model(optimizer, rows=50, loss="mse", **compile_arguments):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input([3], dtype="int32"),
            keras.layers.Embedding(rows, 4, name="table"),
            keras.layers.Flatten(),
            keras.layers.Dense(8, activation="tanh", name="hidden"),
            keras.layers.LayerNormalization(name="layer_norm"),
            keras.layers.Dense(2, name="head"),
        ]
    )
    model.compile(optimizer, loss, **{"jit_compile": False} | compile_arguments)
    return model


def make_data(batches=6, batch_size=8):
    """No id repeats within a batch, so stock Keras is a fair reference."""
    random = np.random.default_rng(2)
    ids = [random.permutation(50)[: 3 * batch_size].reshape(-1, 3) for _ in range(batches)]
    return np.concatenate(ids).astype("int32"), random.normal(size=(batches * batch_size, 2))


def fit(model, epochs=1, **arguments):
    model.fit(*make_data(), batch_size=8, epochs=epochs, shuffle=False, verbose=0, **arguments)
    return model


def state_of(model):
    return [*model.weights, *model.optimizer.variables]
