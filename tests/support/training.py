"""Steps any case of any front end on given gradients, and says what the result must be."""

import keras
import numpy as np
import tensorflow as tf

from support import numpy_optimizers as ref
from support.reference import wide

SHAPES = {"embeddings": (11, 6), "kernel": (6, 5), "square": (4, 4), "bias": (5,), "gain": ()}
# Each step's size. After the large ones come some that would vanish in a difference with them.
SPIKES = [1, 2.0**10, 2.0**-7, 1, 2.0**-14, 2.0**7, 2.0**-7, 1]


def initial_values():
    random = np.random.default_rng(1)
    return {name: np.float32(random.normal(size=shape)) for name, shape in SHAPES.items()}


def gradients(pattern="steady", seed=0, steps=8):
    """For each step a list of arrays. The first is (values, ids), with repeats and absent rows."""
    random, history = np.random.default_rng(seed), []
    for step in range(steps):
        size = SPIKES[step % len(SPIKES)] if pattern == "spikes" else 1
        shapes = [(7, 6), *list(SHAPES.values())[1:]]
        grads = [np.float32(size * random.normal(size=shape)) for shape in shapes]
        grads[0] = (grads[0], random.integers(0, 9, 7))
        if pattern == "come and go":
            kept = random.integers(len(grads))
            grads = [g if i == kept or random.random() < 0.5 else None for i, g in enumerate(grads)]
        history.append(grads)
    return history


def to_tensor(grad, dtype, dense=False):
    if not isinstance(grad, tuple):
        return None if grad is None else tf.cast(grad, dtype)
    slices = tf.IndexedSlices(tf.cast(grad[0], dtype), tf.constant(grad[1]), tf.constant([11, 6]))
    return tf.convert_to_tensor(slices) if dense else slices


class Training:
    def __init__(self, case, stock=False, dtype="float32", compile=lambda function: function):
        self.case, self.dtype = case, dtype
        self.dense = stock and case.front == "keras"  # Stock Keras is right only for those.
        if stock and case.name == "Lion" and not any("clip" in name for name in case.arguments):
            self.dense = True  # For slices, Keras 2's divides by beta_1 and then cancels.
        make = keras.Variable if case.front == "keras" else tf.Variable
        self.variables = [
            make(np.asarray(value, dtype), name=name, dtype=dtype)
            for name, value in initial_values().items()
        ]
        self.global_step = tf.Variable(0, dtype=tf.int64)
        self.optimizer = case.make(stock, self.global_step)
        self.apply = compile(self._apply)

    def _apply(self, grads):
        extra = [self.global_step] if self.case.front == "v1" else []
        self.optimizer.apply_gradients(list(zip(grads, self.variables, strict=True)), *extra)

    def train(self, history):
        for grads in history:
            self.apply([to_tensor(grad, self.dtype, self.dense) for grad in grads])
        return self

    @property
    def means(self):
        """SWA's. They replace the weights."""
        if self.case.name != "SWA":
            return []
        self.optimizer.assign_average_vars(self.variables)
        return self.variables

    def checkpoint(self):
        parts = {"weights": self.variables, "optimizer": self.optimizer, "step": self.global_step}
        return tf.train.Checkpoint(**parts)

    @property
    def state(self):
        """The weights first."""
        optimizer = self.optimizer
        if self.case.front != "v1":
            own = optimizer.variables if self.case.front == "keras" else optimizer.variables()
            return [*self.variables, *own]
        names = optimizer.get_slot_names()
        slots = [optimizer.get_slot(var, name) for var in self.variables for name in names]
        slots = [slot for slot in slots if slot is not None]
        others = [var for var in optimizer.variables() if not any(var is slot for slot in slots)]
        return [*self.variables, *slots, *others, self.global_step]


def expected(case, history, dtype="float64"):
    """The twin's whole state or, for a class without a twin, the reference's weights and means."""
    if case.twin is None:
        return in_numpy(case, history)
    if case.name == "Muon":  # Stock fails on a float64 matrix.
        dtype = "float32"
    if case.name.startswith("Proximal") and dtype == "float64":  # Stock refuses Python floats.
        numbers = {k: v for k, v in (case.parameters | case.arguments).items() if type(v) is float}
        case = case.changed({name: np.float64(value) for name, value in numbers.items()})
    # An infinite limit is none. Stock makes NaN of it: the second only before 2.22.
    for limit in ("global_clipnorm", "clipnorm"):
        if case.arguments.get(limit) == np.inf:
            case = case.changed({limit: None})
    window = case.arguments.get("gradient_accumulation_steps")
    history = with_sums_due(history, window) if window else history
    with tf.device("/CPU:0"):  # The stand-in GPU lacks kernels that stock needs.
        return Training(case, stock=True, dtype=dtype).train(history).state


def with_sums_due(history, window):
    """Stock drops the sum of a variable that has no gradient in the last call, so it gets one."""
    history = [list(grads) for grads in history]
    for last in range(window - 1, len(history), window):
        for i, shape in enumerate(SHAPES.values()):
            earlier = [grads[i] for grads in history[last - window + 1 : last]]
            if history[last][i] is None and any(grad is not None for grad in earlier):
                history[last][i] = np.zeros(shape, "float32")
    return history


def in_numpy(case, history):
    weights = {name: wide(value) for name, value in initial_values().items()}
    states, function = {name: {} for name in weights}, case.reference()
    shared = {}
    for t, grads in enumerate(history, 1):
        steps = []
        for name, grad in zip(SHAPES, grads, strict=True):
            given = to_tensor(grad, "float64")
            dense = None if grad is None else wide(tf.convert_to_tensor(given))
            rows = ref.rows_of(given, SHAPES[name])
            steps.append(ref.Step(name, weights[name], dense, states[name], t, rows, steps, shared))
        for step in steps:
            if step.g is not None or "optimizer" in case.parameters:  # A wrapper sees them all.
                with np.errstate(divide="ignore", invalid="ignore"):
                    weights[step.name] = function(step)
    means = [states[name].get("mean", w) for name, w in weights.items() if case.name == "SWA"]
    return [*weights.values(), *means]
