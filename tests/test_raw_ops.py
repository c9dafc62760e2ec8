"""Every op with a stock signature, against its twin in tf.raw_ops."""

import inspect
import re

import numpy as np
import pytest
import tensorflow as tf
from reference import DTYPES, MANY_STEPS, ONE_STEP, assert_close, sample_hyper, wide
from tensorflow.python.framework import op_def_registry
from tensorflow.python.ops import gen_training_ops as stock_wrappers

from tf_ops import raw_ops
from tf_ops.python import gen_training_ops

TRAINING_OP = re.compile(r"(Resource)?(Sparse)?Apply[A-Z]")
OPS = [name for name in dir(tf.raw_ops) if TRAINING_OP.match(name) and hasattr(raw_ops, name)]


def variants(names):
    """Each op, and again with each flag turned."""
    for name in names:
        yield pytest.param(name, {}, id=name)
        for attr in op_def_registry.get(name).attr:
            if attr.type == "bool" and attr.name != "use_locking":
                yield pytest.param(
                    name, {attr.name: not attr.default_value.b}, id=f"{name}-{attr.name}"
                )


RESOURCE_VARIANTS = list(variants(name for name in OPS if name.startswith("Resource")))


def sample_inputs(name, shape, dtype, random, count=5, repeats=True):
    """An op's variables and its other inputs as NumPy arrays, each by name."""
    state, others, numpy_dtype = {}, {}, dtype.as_numpy_dtype
    indices = random.choice(shape[0], count, replace=repeats) if "Sparse" in name else None
    for i, arg in enumerate(op_def_registry.get(name).input_arg):
        if arg.is_ref or arg.type == tf.resource:
            # Later slots are larger, so that variances are positive.
            value = random.uniform(i - 0.9, i - 0.1, shape) if i else random.normal(size=shape)
            state[arg.name] = np.asarray(value).astype(numpy_dtype)
        elif arg.name in ("grad", "delta"):
            grad_shape = shape if indices is None else (count, *shape[1:])
            others[arg.name] = np.asarray(random.normal(size=grad_shape)).astype(numpy_dtype)
        elif arg.name == "indices":
            others[arg.name] = indices.astype(random.choice(["int32", "int64"]))
        elif arg.name == "global_step":
            others[arg.name] = random.integers(1, 4)
        else:
            others[arg.name] = np.asarray(sample_hyper(arg.name, random)).astype(numpy_dtype)
    return state, others


def run(op, state, others, flags, compile=lambda function: function, steps=1):
    variables = {name: tf.Variable(value) for name, value in state.items()}
    function = compile(
        lambda inputs: op(**{k: v.handle for k, v in variables.items()}, **inputs, **flags) and None
    )
    for _ in range(steps):
        function({name: tf.constant(value) for name, value in others.items()})
    return variables


def run_stock(name, state, others, flags, steps=1):
    """In float64, where stock's own rounding cannot hide a fault of ours."""

    def widen(arrays):
        return {k: v if v.dtype.kind == "i" else wide(v) for k, v in arrays.items()}

    with tf.device("/CPU:0"):
        return run(getattr(tf.raw_ops, name), widen(state), widen(others), flags, steps=steps)


def assert_same_state(ours, stock, tolerance):
    for name, expected in stock.items():
        # The 1 is the scale of the inputs, for a variable too small to have a scale of its own.
        assert ours[name].shape == expected.shape
        assert_close(np.append(wide(ours[name]), 1), np.append(expected, 1), tolerance, name)


@pytest.mark.parametrize("name", OPS)
def test_signature_is_stocks(name):
    ours, stock = op_def_registry.get(f"TfOps>{name}"), op_def_registry.get(name)

    def arguments(op):
        return [(a.name, a.type, a.type_attr, a.is_ref) for a in [*op.input_arg, *op.output_arg]]

    assert arguments(ours) == arguments(stock)
    assert [(a.name, a.type, a.default_value) for a in ours.attr] == [
        (a.name, a.type, a.default_value) for a in stock.attr
    ]

    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    snake = next(
        f for f in dir(stock_wrappers) if f.replace("_", "") == name.lower() and f.islower()
    )
    assert parameters(getattr(gen_training_ops, snake)) == parameters(
        getattr(stock_wrappers, snake)
    )
    with pytest.raises(TypeError, match="only takes keyword args"):
        getattr(raw_ops, name)(None)


@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: dtype.name)
@pytest.mark.parametrize(("name", "flags"), RESOURCE_VARIANTS)
def test_one_step_equals_stock(name, flags, dtype, random):
    shapes = [(9,), (6, 1), (7, 16), (5, 3, 11), (6, 2100)]
    for shape in shapes if "Sparse" in name else [(), (0,), (40_001,), *shapes]:
        # A 16-bit row is rounded after each of its slices, which the float64 twin is not.
        state, others = sample_inputs(name, shape, dtype, random, repeats=dtype.size > 2)
        ours = run(getattr(raw_ops, name), state, others, flags)
        assert_same_state(ours, run_stock(name, state, others, flags), ONE_STEP[dtype])


@pytest.mark.parametrize(("name", "flags"), RESOURCE_VARIANTS)
def test_many_steps_equal_stock_in_float32(name, flags, random):
    state, others = sample_inputs(name, (30, 21), tf.float32, random)
    for slow in {"rho", "beta2"} & others.keys():
        others[slow] = np.float32(0.99)  # Keeps a constant gradient's variance away from zero.
    ours = run(getattr(raw_ops, name), state, others, flags, steps=30)
    stock = run(getattr(tf.raw_ops, name), state, others, flags, steps=30)
    assert_same_state(ours, stock, MANY_STEPS[tf.float32])


@pytest.mark.parametrize(("name", "flags"), [v for v in RESOURCE_VARIANTS if "Sparse" not in v.id])
def test_dense_ops_on_each_backend(backend, name, flags, random):
    state, others = sample_inputs(name, (7, 19), tf.float32, random)
    ours = run(getattr(raw_ops, name), state, others, flags, backend.compile)
    assert_same_state(ours, run_stock(name, state, others, flags), ONE_STEP[tf.float32])


@pytest.mark.parametrize(
    ("name", "flags"), variants(n for n in OPS if not n.startswith("Resource"))
)
def test_ref_form_in_a_session_returns_the_updated_ref(name, flags, random):
    state, others = sample_inputs(name, (7, 19), tf.float32, random)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        variables = {k: tf.compat.v1.Variable(v, use_resource=False) for k, v in state.items()}
        out = getattr(raw_ops, name)(**variables, **others, **flags)
        assert out.dtype == variables["var"].dtype != tf.float32
        assert out.shape == (7, 19)
        with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialized"):
            session.run(out)
        session.run(tf.compat.v1.global_variables_initializer())
        returned, ours = session.run(out), session.run(variables)
    np.testing.assert_array_equal(returned, ours["var"])
    assert_same_state(
        ours, run_stock(f"Resource{name}", state, others, flags), ONE_STEP[tf.float32]
    )
