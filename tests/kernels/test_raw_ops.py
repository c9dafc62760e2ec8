"""Every op with a stock signature, against its twin in tf.raw_ops."""

import inspect
import re
import sys

import numpy as np
import pytest
import tensorflow as tf
from support.reference import DTYPES, MANY_STEPS, ONE_STEP, assert_close, sample_hyper, wide
from tensorflow.python.framework import op_def_registry

from tf_ops import raw_ops
from tf_ops.python import gen_nn_ops, gen_state_ops, gen_training_ops

TRAINING_OP = re.compile(r"(Resource)?(Sparse)?Apply[A-Z]")
OPS = [name for name in dir(tf.raw_ops) if TRAINING_OP.match(name)]


OTHER_OPS = {
    "ScatterAdd": gen_state_ops,
    "ResourceScatterAdd": gen_state_ops,
    "SoftmaxCrossEntropyWithLogits": gen_nn_ops,
    "SparseSoftmaxCrossEntropyWithLogits": gen_nn_ops,
}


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


@pytest.mark.parametrize("name", [*OPS, *OTHER_OPS])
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

    module = vars(sys.modules[getattr(tf.raw_ops, name).__module__])
    snake = next(key for key in module if key.islower() and key.replace("_", "") == name.lower())
    wrapper = getattr(OTHER_OPS.get(name, gen_training_ops), snake)
    assert parameters(wrapper) == parameters(module[snake])
    with pytest.raises(TypeError, match="only takes keyword args"):
        getattr(raw_ops, name)(None)


@pytest.mark.sampled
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


def test_no_stock_training_op_is_missing():
    assert [name for name in OPS if not hasattr(raw_ops, name)] == []
    assert len(OPS) == 57


@pytest.mark.parametrize("seed", range(40))
def test_random_shapes_repeats_and_hyperparameters(seed):
    random = np.random.default_rng(seed)
    for _ in range(5):
        name, flags = RESOURCE_VARIANTS[random.integers(len(RESOURCE_VARIANTS))].values
        shape = tuple(random.integers(1, 20, random.integers(1, 4)))
        # Few repeats of a row: one gradient after another would bring a variance to zero.
        count = random.integers(0, shape[0] + 3)
        state, others = sample_inputs(name, shape, tf.float64, random, count)
        ours = run(getattr(raw_ops, name), state, others, flags)
        assert_same_state(ours, run_stock(name, state, others, flags), ONE_STEP[tf.float64])


def test_20000_repeats_of_one_id_are_all_applied_in_order(random):
    """Stock splits these among threads and loses some."""
    grad, var, accum = random.normal(size=(20_000, 16)), np.ones([3, 16]), np.ones([3, 16])
    others = {"lr": np.float64(0.1), "grad": grad, "indices": np.ones(20_000, np.int32)}
    ours = run(raw_ops.ResourceSparseApplyAdagrad, {"var": var, "accum": accum}, others, {})
    sums = 1 + np.cumsum(grad**2, axis=0)
    var[1], accum[1] = 1 - np.sum(0.1 * grad / np.sqrt(sums), axis=0), sums[-1]
    assert_same_state(ours, {"var": var, "accum": accum}, MANY_STEPS[tf.float64])


def assert_refused(name, state, others, message):
    variables = {key: tf.Variable(value) for key, value in state.items()}
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        getattr(raw_ops, name)(**{key: var.handle for key, var in variables.items()}, **others)
    for key, value in state.items():
        np.testing.assert_array_equal(variables[key], value)


@pytest.mark.parametrize("name", [name for name in OPS if name.startswith("ResourceSparse")])
def test_bad_last_index_writes_nothing(name, random):
    state, others = sample_inputs(name, (6, 4), tf.float32, random)
    others["indices"][-1] = 6
    assert_refused(name, state, others, rf"{name}: indices\[4\] = 6 is outside \[0, 6\)")


@pytest.mark.parametrize(
    ("name", "hyper", "value", "wanted"),
    [
        ("ResourceApplyProximalAdagrad", "lr", 0, "positive"),
        ("ResourceSparseApplyProximalAdagrad", "l1", -1, "zero or positive"),
        ("ResourceSparseApplyFtrl", "lr_power", 1, "zero or negative"),
        ("ResourceSparseApplyFtrlV2", "l2_shrinkage", -1, "zero or positive"),
    ],
)
def test_values_that_stock_refuses(name, hyper, value, wanted, random):
    state, others = sample_inputs(name, (6, 4), tf.float32, random)
    others[hyper] = np.float32(value)
    assert_refused(name, state, others, f"{hyper} must be {wanted}, but is {value}")


@pytest.mark.parametrize("name", ["ResourceApplyFtrl", "ResourceSparseApplyFtrl"])
def test_ftrl_keeps_a_weight_with_nothing_accumulated_at_zero(name, random):
    state, others = sample_inputs(name, (1, 4), tf.float32, random)
    state["accum"][:] = state["linear"][:] = others["grad"][:] = 0
    others["l1"] = others["l2"] = np.float32(0)
    assert not np.any(run(getattr(raw_ops, name), state, others, {})["var"])
