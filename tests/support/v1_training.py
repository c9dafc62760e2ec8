"""Trains a small model with a v1 optimizer, in each of TensorFlow's ways to run."""

import inspect

import numpy as np
import tensorflow as tf

from support.cases import Case
from support.numpy_optimizers import Step, rows_of

v1 = tf.compat.v1
MODES = ["eager", "function", "session", "ref_session"]
STEPS = 12


def usual_arguments(cls):
    return Case("v1", cls.__name__).usual().arguments


def make(cls, arguments, global_step):
    if "global_step" in inspect.signature(cls).parameters:
        arguments = arguments | {"global_step": global_step}
    return cls(**arguments)


def initial_values(dtype="float32"):
    random = np.random.default_rng(1)
    shapes = {"table": (11, 6), "kernel": (6, 5), "bias": (5,), "unused": (2,)}
    return {name: random.normal(size=shape).astype(dtype) for name, shape in shapes.items()}


def ids_of(step):
    return np.random.default_rng(step).integers(0, 9, 7)  # With repeats, and never rows 9 and 10.


def loss_of(variables, ids):
    table, kernel, bias, _ = variables
    return tf.reduce_mean(tf.square(tf.gather(table, ids) @ kernel + bias - 1))


def state_of(optimizer, variables, global_step):
    """Variables by a name that is the same for an optimizer and its twin."""
    state = {"global_step": global_step}
    for name, var in zip(initial_values(), variables, strict=True):
        state[name] = var
        for slot in optimizer.get_slot_names():
            if optimizer.get_slot(var, slot) is not None:
                state[f"{name}/{slot}"] = optimizer.get_slot(var, slot)
    return state


class Eager:
    def __init__(self, cls, arguments, dtype="float32", compile=lambda function: function):
        self.variables = [tf.Variable(v, name=k) for k, v in initial_values(dtype).items()]
        self.global_step = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.optimizer = make(cls, arguments, self.global_step)

        def step(ids):
            self.optimizer.minimize(
                lambda: loss_of(self.variables, ids), self.global_step, self.variables
            )

        self.step = compile(step)

    def checkpoint(self):
        return tf.train.Checkpoint(
            model=self.variables, step=self.global_step, optimizer=self.optimizer
        )

    def train(self, steps):
        for step in steps:
            self.step(tf.constant(ids_of(step)))
        state = state_of(self.optimizer, self.variables, self.global_step)
        return {name: value.numpy() for name, value in state.items()}


class Session:
    def __init__(self, cls, arguments, dtype="float32", use_resource=True):
        with tf.Graph().as_default() as self.graph:
            self.variables = [
                v1.Variable(value, name=name, use_resource=use_resource)
                for name, value in initial_values(dtype).items()
            ]
            step = v1.Variable(0, dtype=tf.int64, trainable=False, use_resource=use_resource)
            self.optimizer = make(cls, arguments, step)
            self.ids = v1.placeholder(tf.int64, [None])
            # A ref variable's gradients see its update unless all are computed first.
            gate = v1.train.Optimizer.GATE_GRAPH
            self.train_op = self.optimizer.minimize(
                loss_of(self.variables, self.ids), step, gate_gradients=gate
            )
            self.state = state_of(self.optimizer, self.variables, step)
            self.saver = v1.train.Saver()
            self.session = v1.Session()
            self.session.run(v1.global_variables_initializer())

    def train(self, steps):
        for step in steps:
            self.session.run(self.train_op, {self.ids: ids_of(step)})
        return self.session.run(self.state)


def trainer(mode, cls, arguments, dtype="float32"):
    if mode.endswith("session"):
        return Session(cls, arguments, dtype, use_resource=mode == "session")
    if mode == "eager":
        return Eager(cls, arguments, dtype)
    return Eager(cls, arguments, dtype, tf.function(autograph=False, jit_compile=mode == "xla"))


def train_in_numpy(function):
    weights = {name: np.float64(value) for name, value in initial_values().items()}
    states = {name: {} for name in weights}
    for step in range(STEPS):
        tensors = [tf.constant(value) for value in weights.values()]
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            loss = loss_of(tensors, ids_of(step))
        for (name, w), grad in zip(weights.items(), tape.gradient(loss, tensors), strict=True):
            if grad is not None:
                dense, rows = tf.convert_to_tensor(grad).numpy(), rows_of(grad, w.shape)
                weights[name] = function(Step(name, w, dense, states[name], step + 1, rows))
    return weights
