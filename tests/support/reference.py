"""Float64 NumPy references, and what "equal" means.

A rule's reference is its documented formula, run by NumPy. It shares no code with the C++.
"""

import numpy as np
import tensorflow as tf

from tf_ops.python.runtime.dtypes import compute_dtype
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
        "sum",
        "tanh",
    )
} | {
    "row_mean": lambda x: (
        x.sum(tuple(range(1, x.ndim)), keepdims=True) / max(np.prod(x.shape[1:]), 1)
    ),
    "mean": lambda x: np.sum(x) / max(np.size(x), 1),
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


def step(rule, state, grad, hypers, named=True):
    """The variable and the slots after one step with the options among `hypers`."""
    names = ["var", *RULES[rule].slots]
    scope = {
        name: wide(value) for name, value in [*hypers.items(), *zip(names, state, strict=True)]
    }
    shapes = [scope[name].shape for name in names]
    for name in names:  # So that a slot with one value for each row broadcasts.
        scope[name] = np.expand_dims(scope[name], tuple(range(scope[name].ndim, len(shapes[0]))))
    scope["named"] = named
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
    named = np.isin(np.arange(len(grad)), indices)
    if absent_rows == "skip":  # The other rows play no part, not even in a sum.
        after = list(map(wide, state))
        rows = [each[named] if each.ndim else each for each in after]
        for whole, part in zip(after, step(rule, rows, grad[named], hypers), strict=True):
            whole[named if whole.ndim else ()] = part
        return after
    mask = named.reshape(-1, *[1] * (grad.ndim - 1))
    after = step(rule, state, grad, hypers, mask)
    if absent_rows == "no_decay":
        after[0][~named] = step(rule, state, grad, hypers | {"decay": 0}, mask)[0][~named]
    if absent_rows == "slots_only":
        after[0][~named] = wide(state[0])[~named]
    return after


def sample_hyper(name, random):
    """A value that makes sense for the name. Most lie between 0 and 1."""
    if name == "step":
        return float(random.integers(1, 40))
    if name == "sma_threshold":
        return 4.5  # Below 4 the rectifier is not a real number.
    if name in ("rectify", "smooth", "nesterov"):
        return float(random.integers(2))
    if name == "lr_power":
        return float(random.choice([-0.5, -0.3]))
    return random.uniform(0.1, 0.9)


def sample_hypers(rule, random):
    return {name: sample_hyper(name, random) for name in RULES[rule].hypers}


def sample_state(rule, shape, random, dtype=tf.float32, slot_dtype=None):
    """A variable and slots. Slots are positive, and later ones larger, so variances are too."""
    info, slots = RULES[rule], []
    for i, name in enumerate(info.slots):
        own = shape[:1] if name in info.row_slots else () if name in info.scalar_slots else shape
        kind = compute_dtype(dtype) if name in info.wide_slots else slot_dtype or dtype
        slots.append(tf.cast(np.asarray(random.uniform(i + 0.1, i + 0.9, own)), kind))
    return list(map(tf.Variable, [tf.cast(random.normal(size=shape), dtype), *slots]))


def sample(shape, random, dtype=tf.float32):
    return tf.cast(random.normal(size=shape), dtype)


def assert_rounded(actual, exact):
    """Each element is one of the two 16-bit values around the exact one, or equal to it."""
    actual, exact = np.asarray(actual), wide(exact)
    below, above = (np.nextafter(actual, actual.dtype.type(end)) for end in (-np.inf, np.inf))
    assert np.all((wide(below) < exact) & (exact < wide(above))), (actual, exact)
