"""Fifty steps beside the implementations that our newer optimizers follow: `make peer-check`."""

import importlib
import os
import sys
import types
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support.reference import MANY_STEPS, assert_close

from tf_ops import legacy, optimizers

pytestmark = pytest.mark.peers
SHAPES, STEPS = [(11, 6), (6, 5), (5,)], 50
CLOSE = MANY_STEPS[tf.float32]


def problem():
    """The first weights, and a function of the step and the weights that gives noisy gradients."""
    random = np.random.default_rng(0)
    start, goal = ([random.normal(size=shape) for shape in SHAPES] for _ in range(2))
    noise = [[random.normal(size=shape) / 4 for shape in SHAPES] for _ in range(STEPS)]
    return start, lambda t, ws: [
        np.asarray(w) - g + n for w, g, n in zip(ws, goal, noise[t], strict=True)
    ]


def in_tensorflow(optimizer, sparse=False, dtype="float32", steps=range(STEPS), variables=None):
    start, gradients = problem()
    make = keras.Variable if isinstance(optimizer, keras.Optimizer) else tf.Variable
    variables = variables or [make(each.astype(dtype), dtype=dtype) for each in start]
    for t in steps:
        grads = [tf.cast(each, dtype) for each in gradients(t, [v.numpy() for v in variables])]
        if sparse:
            ids = tf.constant([t % 11, 3, 3, t * 7 % 9])
            grads[0] = tf.IndexedSlices(tf.gather(grads[0], ids), ids)
        optimizer.apply_gradients(zip(grads, variables, strict=True))
    return variables


def in_torch(make):
    import torch

    start, gradients = problem()
    weights = [torch.tensor(each) for each in start]
    optimizer = make(weights)
    for t in range(STEPS):
        for weight, grad in zip(weights, gradients(t, weights), strict=True):
            weight.grad = torch.tensor(grad)
        optimizer.step()
    return weights


def in_optax(make):
    import jax
    import optax

    jax.config.update("jax_enable_x64", True)
    (weights, gradients), transform = problem(), make(optax)
    state = transform.init(weights)
    for t in range(STEPS):
        updates, state = transform.update(gradients(t, weights), state, weights)
        weights = optax.apply_updates(weights, updates)
    return weights


def assert_same(ours, theirs):
    """The distance travelled too, since some take small steps."""
    for mine, other, start in zip(ours, theirs, problem()[0], strict=True):
        assert_close(mine, other, CLOSE)
        assert_close(mine.numpy() - start, np.asarray(other) - start, 100 * CLOSE)


def module_alone(package, name):
    """Without its package's `__init__`, which imports much that no longer works or is not here."""
    folder = next(
        Path(each) / package.replace(".", "/")
        for each in sys.path
        if (Path(each) / package.split(".")[0]).is_dir()
    )
    for depth, parent in enumerate([folder, folder.parent]):
        key = package.rsplit(".", depth)[0]
        sys.modules.setdefault(key, types.ModuleType(key)).__path__ = [str(parent)]
    return importlib.import_module(f"{package}.{name}")


@pytest.fixture(scope="module")
def addons():
    assert os.environ["TF_USE_LEGACY_KERAS"] == "1"
    base = tf_keras.optimizers.legacy.Optimizer
    stand_in = types.ModuleType("types")  # Its own needs a Keras of 2023.
    stand_in.FloatTensorLike = stand_in.Optimizer = object
    utils = types.SimpleNamespace(types=stand_in, __path__=[])
    sys.modules |= {"tensorflow_addons.utils": utils, "tensorflow_addons.utils.types": stand_in}
    module_alone("tensorflow_addons.optimizers", "utils")
    sys.modules["tensorflow_addons.optimizers"].KerasLegacyOptimizer = base
    files = {
        "AdaBelief": "adabelief",
        "Yogi": "yogi",
        "NovoGrad": "novograd",
        "Lookahead": "lookahead",
        "SWA": "stochastic_weight_averaging",
    }
    return {
        k: getattr(module_alone("tensorflow_addons.optimizers", v), k) for k, v in files.items()
    }


ADDONS = [
    *((name, {}) for name in ("AdaBelief", "Yogi", "NovoGrad", "Lookahead")),
    ("AdaBelief", {"learning_rate": 0.02, "rectify": False, "amsgrad": True, "weight_decay": 0.1}),
    (
        "AdaBelief",
        {"learning_rate": 0.05, "beta_2": 0.9, "total_steps": 40, "min_lr": 0.01, "epsilon": 1e-3},
    ),
    ("Yogi", {"beta1": 0.0, "l1_regularization_strength": 0.1, "l2_regularization_strength": 0.2}),
    ("Yogi", {"beta2": 0.9, "activation": "tanh", "initial_accumulator_value": 0.1}),
    (
        "NovoGrad",
        {"learning_rate": 0.05, "beta_2": 0.25, "grad_averaging": True, "weight_decay": 0.1},
    ),
    ("Lookahead", {"sync_period": 4, "slow_step_size": 0.8}),
    # These end on a snapshot. Otherwise ours would add one, and Addons' would not.
    ("SWA", {"start_averaging": (STEPS - 1) % 10}),
    ("SWA", {"start_averaging": 6 + (STEPS - 1) % 3, "average_period": 3}),
]


def make(cls, module, arguments):
    return cls(*[module.Adam(0.02)] if cls.__name__ in ("Lookahead", "SWA") else [], **arguments)


def finished(optimizer, **options):
    variables = in_tensorflow(optimizer, **options)
    if hasattr(optimizer, "assign_average_vars"):
        optimizer.assign_average_vars(variables)
    return variables


@pytest.mark.parametrize("form", ["keras", "legacy", "legacy, sparse"])
@pytest.mark.parametrize(("name", "arguments"), [*ADDONS, ("NovoGrad", {"amsgrad": True})], ids=str)
def test_addons(addons, name, arguments, form):
    module = optimizers if form == "keras" else legacy
    # Addons' NovoGrad fails on slices with amsgrad.
    sparse = "sparse" in form and not (name == "NovoGrad" and "amsgrad" in arguments)
    theirs = finished(make(addons[name], tf_keras.optimizers.legacy, arguments), sparse=sparse)
    assert_same(finished(make(getattr(module, name), module, arguments), sparse=sparse), theirs)


@pytest.mark.parametrize(("name", "arguments"), ADDONS, ids=str)
def test_checkpoint_and_config_of_addons_resume(addons, name, arguments, tmp_path):
    theirs = make(addons[name], tf_keras.optimizers.legacy, arguments)
    variables = in_tensorflow(theirs, steps=range(10))
    path = tf.train.Checkpoint(optimizer=theirs, weights=variables).write(str(tmp_path / "c"))
    ours, copies = (
        getattr(legacy, name).from_config(theirs.get_config()),
        [tf.Variable(0 * v) for v in variables],
    )
    status = tf.train.Checkpoint(optimizer=ours, weights=copies).read(path)
    rest = range(10, STEPS)
    assert_same(
        finished(ours, steps=rest, variables=copies),
        finished(theirs, steps=rest, variables=variables),
    )
    status.assert_consumed()


SCHEDULE = keras.optimizers.schedules.PolynomialDecay


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda: optimizers.AdEMAMix(), lambda o: o.contrib.ademamix(1e-3)),
        (
            lambda: optimizers.AdEMAMix(
                0.02, 0.8, 0.95, SCHEDULE(0.8, 30, 0.99), SCHEDULE(0.0, 30, 3), 1e-3, 0.1
            ),
            lambda o: o.contrib.ademamix(
                0.02,
                0.8,
                0.95,
                o.linear_schedule(0.8, 0.99, 30),
                o.linear_schedule(0, 3, 30),
                1e-3,
                weight_decay=0.1,
            ),
        ),
        (lambda: optimizers.LARS(), lambda o: o.lars(0.1)),
        (
            lambda: optimizers.LARS(0.5, 0.8, 0.02, 0.1, 0.05, True),
            lambda o: o.lars(0.5, 0.05, True, 0.02, 0.1, momentum=0.8, nesterov=True),
        ),
    ],
)
def test_optax(ours, theirs):
    assert_same(in_tensorflow(ours()), in_optax(theirs))


PRODIGY = {
    "weight_decay": 0.1,
    "use_bias_correction": True,
    "safeguard_warmup": True,
    "d0": 1e-3,
    "d_coef": 2,
    "growth_rate": 1.2,
}


@pytest.mark.parametrize(
    ("name", "ours", "theirs"),
    [
        ("Adan", {}, {}),
        (
            "Adan",
            {"learning_rate": 0.02, "beta_2": 0.5, "weight_decay": 0.5},
            {"lr": 0.02, "betas": (0.98, 0.5, 0.99), "weight_decay": 0.5},
        ),
        ("Adan", {"weight_decay": 2.0, "no_prox": True}, {"weight_decay": 2.0, "no_prox": True}),
        ("StableAdamW", {}, {"lr": 1e-3}),
        (
            "StableAdamW",
            {"learning_rate": 0.05, "beta_2": 0.8, "epsilon": 0.1, "weight_decay": 0.3},
            {"lr": 0.05, "betas": (0.9, 0.8), "eps": 0.1, "weight_decay": 0.3},
        ),
        ("Prodigy", {}, {}),
        (
            "Prodigy",
            PRODIGY | {"learning_rate": 0.5, "beta_3": 0.9},
            PRODIGY | {"lr": 0.5, "beta3": 0.9},
        ),
    ],
    ids=str,
)
def test_pytorch(name, ours, theirs):
    module = {
        "Adan": lambda: module_alone("timm.optim", "adan"),
        "StableAdamW": lambda: importlib.import_module("optimi"),
        "Prodigy": lambda: importlib.import_module("prodigyopt"),
    }[name]()
    expected = in_torch(lambda weights: getattr(module, name)(weights, **theirs))
    # Prodigy's first steps are of a few units in float32's last place, and decide its rate.
    dtype = "float64" if name == "Prodigy" else "float32"
    assert_same(in_tensorflow(getattr(optimizers, name)(**ours), dtype=dtype), expected)


@pytest.mark.parametrize("options", [{}, {"weight_decay": 0.1, "warmup_steps": 7}])
def test_schedule_free(options):
    import schedulefree
    import torch

    start, gradients = problem()
    weights = [torch.tensor(each) for each in start]
    theirs = schedulefree.AdamWScheduleFree(weights, 0.05, (0.8, 0.95), **options)
    theirs.train()
    for t in range(STEPS):
        for weight, grad in zip(weights, gradients(t, weights), strict=True):
            weight.grad = torch.tensor(grad)
        theirs.step()
    ours = optimizers.ScheduleFreeAdamW(0.05, 0.8, 0.95, **options)
    variables = in_tensorflow(ours)
    assert_same(variables, weights)
    ours.eval(), theirs.eval()
    assert_same(variables, weights)
