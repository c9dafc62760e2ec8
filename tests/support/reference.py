"""Float64 NumPy references, and what "equal" means.

A rule's reference is its documented formula, run by NumPy. It shares no code with the C++.
"""

import numpy as np
import tensorflow as tf

from tf_ops.python.runtime.library import RULES

DTYPES = [tf.float32, tf.float64, tf.float16, tf.bfloat16]

# For one step from the same state, relative to the largest value. float32 leaves room for about
# 80 roundings, float64 likewise for 4,000. The 16-bit types are allowed their one final rounding:
# half a unit in the last place, and a little for the float32 arithmetic before it.
ONE_STEP = {
    tf.float32: 1e-5,
    tf.float64: 1e-12,
    tf.float16: 2.0**-11 + 1e-5,
    tf.bfloat16: 2.0**-8 + 1e-5,
}
# For tens of steps, over which those errors add up.
MANY_STEPS = {tf.float32: 1e-4, tf.float64: 1e-11}

FUNCTIONS = {
    name: getattr(np, name)
    for name in (
        "sqrt",
        "exp",
        "abs",
        "sign",
        "maximum",
        "minimum",
        "clip",
        "where",
        "zeros_like",
        "size",
    )
} | {
    "row_mean": lambda x: (
        x.sum(tuple(range(1, x.ndim)), keepdims=True) / max(np.prod(x.shape[1:]), 1)
    ),
    "norm": lambda x: np.sqrt(np.sum(np.square(x))),
    "shrink": lambda x, amount: np.sign(x) * np.maximum(np.abs(x) - amount, 0),
}


def wide(value):
    return np.array(value.numpy() if hasattr(value, "numpy") else value).astype(np.float64)


def assert_close(actual, expected, tolerance, message=""):
    """Within `tolerance` times the largest finite expected value. NaN matches only NaN."""
    actual, expected = wide(actual), wide(expected)
    assert actual.shape == expected.shape, message
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, err_msg=message)


def step(rule, state, grad, hypers):
    """The variable and the slots after one step with the options among `hypers`."""
    names = ["var", *RULES[rule].slots]
    scope = {
        name: wide(value) for name, value in [*hypers.items(), *zip(names, state, strict=True)]
    }
    shapes = [scope[name].shape for name in names]
    for name in names:  # So that a slot with one value for each row broadcasts.
        scope[name] = np.expand_dims(scope[name], tuple(range(scope[name].ndim, len(shapes[0]))))
    limit = scope.get("clip_value", np.inf)
    scope["grad"] = np.clip(wide(grad) * scope.get("grad_scale", 1), -limit, limit)
    scope["grad"] = scope["grad"] + 2 * scope.get("l2_penalty", 0) * scope["var"]
    scope["var"] = scope["var"] * (1 - scope.get("decay", 0))
    with np.errstate(divide="ignore", invalid="ignore"):  # `where` evaluates both branches.
        exec(RULES[rule].formula, dict(FUNCTIONS), scope)
    return [np.reshape(scope[name], shape) for name, shape in zip(names, shapes, strict=True)]


def sparse_step(rule, state, values, indices, hypers, absent_rows):
    grad = np.zeros(state[0].shape)
    np.add.at(grad, indices, wide(values))
    absent = np.setdiff1d(np.arange(len(grad)), indices)
    after = step(rule, state, grad, hypers)
    if absent_rows == "no_decay":
        after[0][absent] = step(rule, state, grad, hypers | {"decay": 0})[0][absent]
    kept = {"skip": len(state), "slots_only": 1}.get(absent_rows, 0)
    for new, old in zip(after[:kept], state, strict=False):
        new[absent] = wide(old)[absent]
    return after


def sample_hyper(name, random):
    """A value that makes sense for the name. Most lie between 0 and 1."""
    if name == "step":
        return float(random.integers(1, 40))
    if name == "sma_threshold":
        return 4.5  # Below 4 the rectifier is not a real number.
    if name == "lr_power":
        return float(random.choice([-0.5, -0.3]))
    return random.uniform(0.1, 0.9)


def sample_hypers(rule, random):
    return {name: sample_hyper(name, random) for name in RULES[rule].hypers}


def sample_state(rule, shape, random, dtype=tf.float32, slot_dtype=None):
    """A variable and slots. Slots are positive, and later ones larger, so variances are too."""
    own = shape[:1] if RULES[rule].row_slots else shape
    slots = [random.uniform(i + 0.1, i + 0.9, own) for i in range(len(RULES[rule].slots))]
    return [
        tf.Variable(tf.cast(random.normal(size=shape), dtype)),
        *(tf.Variable(tf.cast(np.asarray(slot), slot_dtype or dtype)) for slot in slots),
    ]


def sample(shape, random, dtype=tf.float32):
    return tf.cast(random.normal(size=shape), dtype)
