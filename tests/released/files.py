"""Each kind of stored file: how a release wrote it, and how a user resumes from it.

A `write` function trains a little, stores, takes one more step and returns the state after that.
Its `resume` function must reach the same state from the file alone. Both use only public names.
"""

import pickle
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf
import tf_keras

import tf_ops
from tf_ops import legacy, losses, optimizers, train

v1 = tf.compat.v1
IDS = np.array([[1, 4, 4], [0, 7, 1], [9, 2, 4], [3, 3, 8]], "int32")
LABELS = np.array([2, 0, -1, 1], "int32")


@tf_ops.rule(slots={"m": 0.0, "s": 0.5})
def released_rule(var, grad, m, s, *, step, learning_rate=0.05, beta=0.8, weight_decay=0.01):
    m = beta * m + (1 - beta) * grad
    s = tf.maximum(beta * s, tf.abs(grad - m))
    direction = tf.where(m * grad > 0, m, 0.5 * tf.tanh(m)) / (tf.sqrt(s) + 1e-3)
    return var - learning_rate / (1 - beta**step) * (direction + weight_decay * var), m, s


def layers_of(framework):
    framework.utils.set_random_seed(0)
    layers = framework.layers
    return framework.Sequential(
        [
            framework.Input([3], dtype="int32"),
            layers.Embedding(11, 4, name="table"),
            layers.Flatten(name="flat"),
            layers.Dense(5, "tanh", name="hidden"),
            layers.Dense(3, name="head"),
        ],
        name="model",
    )


def stepped(model, steps=1):
    """The state after the steps. Labels are in range for a loss that ignores none."""
    labels = LABELS if isinstance(model, keras.Model) else np.abs(LABELS)
    for _ in range(steps):
        model.train_on_batch(IDS, labels)
    state = model.optimizer.variables
    return [v.numpy() for v in [*model.weights, *(state() if callable(state) else state)]]


@dataclass
class Keras3:
    """`optimizer` makes one for a model. `name` ends in the format's suffix."""

    name: str
    optimizer: object

    def built(self):
        model = layers_of(keras)
        loss = losses.SparseCategoricalCrossentropy(True, ignore_class=-1, label_smoothing=0.1)
        model.compile(self.optimizer(model), loss, jit_compile=False)
        model.optimizer.build(model.trainable_variables)
        return model

    def write(self, path):
        model = self.built()
        stepped(model, 3)
        if self.name.endswith(".keras"):
            model.save(path)
        elif self.name.endswith(".weights.h5"):
            model.save_weights(path)
        elif self.name.endswith(".pickle"):
            path.write_bytes(pickle.dumps(model))
        else:
            tf.train.Checkpoint(model=model).write(str(path))
        return stepped(model)

    def resume(self, path):
        if self.name.endswith(".keras"):
            return stepped(keras.saving.load_model(path))
        if self.name.endswith(".pickle"):
            return stepped(pickle.loads(path.read_bytes()))
        model = self.built()
        if self.name.endswith(".weights.h5"):
            model.load_weights(path)
        else:
            tf.train.Checkpoint(model=model).read(str(path)).assert_consumed()
        return stepped(model)


class InputOfAnyKeras2:
    """The files come from a tf_keras whose inputs store `optional`, which 2.20 refuses."""

    @staticmethod
    def from_config(config):
        assert not config.pop("optional", False)
        return tf_keras.layers.InputLayer.from_config(config)


@dataclass
class Keras2:
    name: str
    optimizer: object

    def write(self, path):
        model = layers_of(tf_keras)
        model.compile(self.optimizer(), tf_keras.losses.SparseCategoricalCrossentropy(True))
        stepped(model, 3)
        model.save(path)
        return stepped(model)

    def resume(self, path):
        return stepped(tf_keras.models.load_model(path, {"InputLayer": InputOfAnyKeras2}))


@dataclass
class Session:
    """A `Saver`'s files. With `stored_graph` the graph too is read, instead of built again."""

    name: str
    optimizer: object
    stored_graph: bool = False
    resources: bool = True

    def build(self):
        random = np.random.default_rng(0)
        table, kernel, bias = (
            v1.Variable(np.float32(random.normal(size=shape)), name=n, use_resource=self.resources)
            for n, shape in {"table": (11, 4), "kernel": (12, 3), "bias": (3,)}.items()
        )
        features = tf.reshape(tf.gather(table, IDS), [-1, 12])
        loss = tf_ops.nn.sparse_softmax_cross_entropy_with_logits(
            LABELS, features @ kernel + bias, ignore_index=-1, label_smoothing=0.1
        )
        step = v1.train.get_or_create_global_step()
        gate = v1.train.Optimizer.GATE_GRAPH  # Or a ref variable's gradients could see its update.
        self.optimizer().minimize(tf.reduce_sum(loss), step, gate_gradients=gate)
        return v1.train.Saver()

    def step(self, session):
        session.run(v1.get_collection(v1.GraphKeys.TRAIN_OP))
        return session.run(v1.global_variables())

    def write(self, path):
        with tf.Graph().as_default(), v1.Session() as session:
            saver = self.build()
            session.run(v1.global_variables_initializer())
            for _ in range(3):
                self.step(session)
            saver.save(session, str(path), write_meta_graph=self.stored_graph, write_state=False)
            return self.step(session)

    def resume(self, path):
        with tf.Graph().as_default(), v1.Session() as session:
            saver = (
                v1.train.import_meta_graph(f"{path}.meta") if self.stored_graph else self.build()
            )
            saver.restore(session, str(path))
            return self.step(session)


@dataclass
class Function:
    """A SavedModel whose function takes a Keras step, with the passes before the rule."""

    name: str

    def write(self, path):
        random, module = np.random.default_rng(0), tf.Module()
        weights = [keras.Variable(np.float32(random.normal(size=s))) for s in [(11, 4), (12, 3)]]
        table, kernel = (weight.value for weight in weights)
        first = optimizers.Adam(0.05, clipnorm=0.5, state_dtype="bfloat16", lazy=True)
        second = optimizers.Adafactor(0.05, use_ema=True)
        first.build(weights[:1])
        second.build(weights[1:])
        module.state = [table, kernel, *(v.value for v in first.variables + second.variables)]

        def step():
            with tf.GradientTape() as tape:
                features = tf.reshape(tf.gather(table, IDS), [-1, 12])
                loss = tf_ops.nn.linear_cross_entropy(
                    features, kernel, LABELS, ignore_index=-1, chunk_size=3
                )
            by_table, by_kernel = tape.gradient(loss, [table, kernel])
            first.apply([by_table])
            second.apply([by_kernel])
            tf_ops.scatter_add(table, [10, 10], 0.25)

        module.step = tf.function(step, input_signature=[], autograph=False)
        for _ in range(3):
            module.step()
        tf.saved_model.save(module, str(path))
        module.step()
        return [variable.numpy() for variable in module.state]

    def resume(self, path):
        module = tf.saved_model.load(str(path))
        module.step()
        return [variable.numpy() for variable in module.state]


def compact_with_exclusions(model):
    optimizer = optimizers.AdamW(0.05, 0.2, state_dtype="bfloat16", rounding_seed=7, lazy=True)
    optimizer.exclude_from_weight_decay([model.get_layer("head").kernel], ["bias", "table/"])
    return optimizer


def scaled_nadam(model):
    inner = optimizers.Nadam(0.05, use_ema=True, gradient_accumulation_steps=2, clipnorm=0.5)
    return optimizers.LossScaleOptimizer(inner, 8.0, 2)


def lamb(model):
    return optimizers.LAMB(0.05, 0.8, 0.9, 1e-4, 0.2, ["bias"], ["embeddings"])


def rowwise(model):
    return optimizers.RowwiseAdagrad(0.1, 0.2, weight_decay=0.1)


BERT = {"weight_decay_rate": 0.2, "exclude_from_weight_decay": ["bias"]}
FILES = [
    Keras3("compact.keras", compact_with_exclusions),
    Keras3("rowwise.keras", rowwise),
    Keras3("scaled.keras", scaled_nadam),
    Keras3("lamb.keras", lamb),
    Keras3("muon.keras", lambda model: optimizers.Muon(0.05, exclude_layers=["head"])),
    Keras3("rule.keras", lambda model: released_rule.keras(beta=0.7, weight_decay=0.2)),
    Keras3("compact.weights.h5", compact_with_exclusions),
    Keras3("radam.weights.h5", lambda model: optimizers.RectifiedAdam(0.05, amsgrad=True)),
    Keras3("compact.pickle", compact_with_exclusions),
    Keras3("compact", compact_with_exclusions),
    Keras3("rowwise", rowwise),
    Keras3("adabound", lambda model: optimizers.AdaBound(0.05, amsbound=True, use_ema=True)),
    Keras3("schedule_free", lambda model: optimizers.ScheduleFreeAdamW(0.05)),
    Keras3("muon", lambda model: optimizers.Muon(0.05)),
    Keras3("rule", lambda model: released_rule.keras()),
    Keras2("adamw.h5", lambda: legacy.AdamW(0.02, 0.05, exclude_from_weight_decay=["bias"])),
    Keras2("radam.h5", lambda: legacy.RectifiedAdam(0.05, weight_decay=0.2, total_steps=9)),
    Session("saver_lamb", lambda: train.LAMBOptimizer(0.05, **BERT)),
    Session("saver_adamax", lambda: train.AdaMaxOptimizer(0.05)),
    Session("saver_rule", lambda: released_rule.v1()),
    Session("graph_rule", lambda: released_rule.v1(lazy=True), stored_graph=True),
    Session("graph_refs", lambda: train.RAdamOptimizer(0.05), stored_graph=True, resources=False),
    Function("saved_model"),
]
