"""Each kind of stored file: how a release wrote it, and how a user opens it.

`write` trains a little and stores. `open` has only the file. Both return a `Run`, and the two runs
must agree. Both use only public names.
"""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, field

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from released import models
from released.models import IDS, LABELS

v1 = tf.compat.v1


@dataclass
class Run:
    state: Callable  # Returns the weights and the optimizer's arrays.
    step: Callable
    predict: Callable = list
    optimizer: object = None

    def as_opened(self):
        return [*self.state(), *self.predict()]

    def after_next_step(self):
        self.step()
        return self.state()


def values(variables):
    return [variable.numpy() for variable in variables]


@dataclass
class Model:
    """A compiled model of either Keras.

    Attributes:
        name: It ends in the format's suffix. A checkpoint has none.
        optimizer: Makes one for a model.
        layers: The arguments of `models.classifier`.
        batches: The ids of each step. The last is for the step after saving.
        before_saving: Is given the trained model.
    """

    name: str
    optimizer: Callable
    layers: dict = field(default_factory=dict)
    batches: tuple = (IDS,) * 4
    before_saving: Callable = lambda model: None

    def write(self, path):
        model = self.compiled()
        for ids in self.batches[:-1]:
            models.train_on_batch(model, ids)
        self.before_saving(model)
        if self.name.endswith(".weights.h5"):
            model.save_weights(path)
        elif self.name.endswith((".keras", ".h5")):
            model.save(path)
        elif self.name.endswith(".pickle"):
            path.write_bytes(pickle.dumps(model))
        else:
            tf.train.Checkpoint(model=model).write(str(path))
        return self.run(model)

    def open(self, path):
        if self.name.endswith(".pickle"):
            return self.run(pickle.loads(path.read_bytes()))
        if self.name.endswith((".keras", ".h5")) and not self.name.endswith(".weights.h5"):
            return self.run(self.load(path))
        model = self.compiled()
        if self.name.endswith(".weights.h5"):
            model.load_weights(path)
        else:
            tf.train.Checkpoint(model=model).read(str(path)).assert_consumed()
        return self.run(model)

    def run(self, model):
        def state():
            own = model.optimizer.variables
            return values([*model.weights, *(own() if callable(own) else own)])

        ids = self.batches[-1]
        step, predict = lambda: models.train_on_batch(model, ids), lambda: values([model(ids)])
        return Run(state, step, predict, model.optimizer)


class Keras3(Model):
    def compiled(self):
        model = models.classifier(keras, **self.layers)
        model.compile(self.optimizer(model), models.smoothed_loss(), jit_compile=False)
        self.build(model)
        return model

    def build(self, model):
        model.optimizer.build(model.trainable_variables)

    def load(self, path):
        return keras.saving.load_model(path)


class Unbuilt(Keras3):
    """Saved before the optimizer is built. Loading builds it, so only the next step can agree."""

    def build(self, model):
        pass

    def load(self, path):
        with pytest.warns(UserWarning, match="Skipping variable loading"):  # As for stock's.
            return super().load(path)

    def run(self, model):
        run = super().run(model)
        run.as_opened = lambda: [*values(model.weights), *run.predict()]
        return run


class Keras2(Model):
    def compiled(self):
        model = models.classifier(tf_keras, **self.layers)
        model.compile(self.optimizer(model), tf_keras.losses.SparseCategoricalCrossentropy(True))
        if isinstance(model.optimizer, tf_keras.optimizers.Optimizer):
            model.optimizer.build(model.trainable_variables)
        return model

    def load(self, path):
        return tf_keras.models.load_model(path)


def initial_values():
    random, shapes = np.random.default_rng(0), {"table": (11, 4), "kernel": (12, 3), "bias": (3,)}
    return {name: np.float32(random.normal(size=shape)) for name, shape in shapes.items()}


@dataclass
class Session:
    """A `Saver`'s files. With `stored_graph` the graph too is read, instead of built again."""

    name: str
    optimizer: Callable
    stored_graph: bool = False
    resources: bool = True
    loss: Callable = models.gathered_loss

    def build(self):
        variables = [
            v1.Variable(value, name=name, use_resource=self.resources)
            for name, value in initial_values().items()
        ]
        loss, step = tf.reduce_sum(self.loss(*variables)), v1.train.get_or_create_global_step()
        gate = v1.train.Optimizer.GATE_GRAPH  # Or a ref variable's gradients could see its update.
        self.optimizer().minimize(loss, step, gate_gradients=gate)
        return v1.train.Saver()

    def run(self):
        session, variables = v1.Session(), v1.global_variables()
        train_ops = v1.get_collection(v1.GraphKeys.TRAIN_OP)
        return session, Run(lambda: session.run(variables), lambda: session.run(train_ops))

    def write(self, path):
        with tf.Graph().as_default():
            saver, (session, run) = self.build(), self.run()
            session.run(v1.global_variables_initializer())
            for _ in range(3):
                run.step()
            saver.save(session, str(path), write_meta_graph=self.stored_graph, write_state=False)
        return run

    def open(self, path):
        with tf.Graph().as_default():
            saver = (
                v1.train.import_meta_graph(f"{path}.meta") if self.stored_graph else self.build()
            )
            session, run = self.run()
            saver.restore(session, str(path))
        return run


@dataclass
class Function:
    """A SavedModel with a function that takes a step. `make` returns its variables and itself."""

    name: str
    make: Callable
    custom_gradients: bool = True

    def write(self, path):
        module = tf.Module()
        module.state, step = self.make()
        module.step = tf.function(step, autograph=False).get_concrete_function()
        for _ in range(3):
            module.step()
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=self.custom_gradients)
        tf.saved_model.save(module, str(path), options=options)
        return Run(lambda: values(module.state), module.step)

    def open(self, path):
        module = tf.saved_model.load(str(path))
        return Run(lambda: values(module.state), module.step)


@dataclass
class Pickle:
    """Settings without a model. `make` returns them, and `use` makes an optimizer of them."""

    name: str
    make: Callable
    use: Callable = lambda optimizer: optimizer

    def write(self, path):
        path.write_bytes(pickle.dumps(self.make()))
        return self.run(self.make())

    def open(self, path):
        return self.run(pickle.loads(path.read_bytes()))

    def run(self, thing):
        variables = [tf.Variable(value, name=name) for name, value in initial_values().items()]
        optimizer = self.use(thing)

        def step():
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(models.gathered_loss(*variables))
            optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))

        return Run(lambda: values(variables), step)


def fit(model):
    """Its end applies any averages."""
    model.fit(IDS, LABELS, batch_size=2, shuffle=False, verbose=0)
