"""bfloat16 state and stochastic rounding."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support.backends import CPU
from support.keras_training import CLASSES, Run, assert_same, fit, make_model, state_of
from support.reference import wide

from tf_ops import losses, optimizers
from tf_ops.python.optim import step
from tf_ops.python.optim.options import Options
from tf_ops.python.optim.rule import Rule
from tf_ops.python.tools.bench import models
from tf_ops.python.tools.bench.corpus import Corpus

COMPACT = {"state_dtype": "bfloat16"}


def rounded(backend, values, seed=0, count=0, rows=None, dtype=tf.bfloat16):
    """The values, by way of a variable of zeros."""
    var = tf.Variable(tf.zeros(np.shape(values), dtype))
    options = {"stochastic": ["var"], "rounding_seed": seed, "rounding_step": count}

    def add(grad):
        grad = grad if rows is None else tf.IndexedSlices(tf.gather(grad, rows), tf.constant(rows))
        step.apply([step.Update(Rule("add", absent_rows="skip"), var, grad)], Options(**options))

    backend.compile(add)(tf.constant(values, tf.float32))
    return wide(var)


@pytest.mark.parametrize("share", [2.0**-10, 0.25, 0.5, 0.875])
def test_rounding_is_unbiased(backend, share):
    size, gap = 400_000, 2.0**-7
    for sign in (1, -1):
        gaps = (sign * rounded(backend, np.full(size, sign * (1 + share * gap))) - 1) / gap
        assert set(gaps) == {0, 1}
        assert abs(gaps.mean() - share) < 5 * np.sqrt(share * (1 - share) / size)  # Five sigmas.


@pytest.mark.parametrize(
    ("start", "gap"), [(1, 2.0**-10), (2 - 2.0**-10, 2.0**-10), (2.0**-14, 2.0**-24), (0, 2.0**-24)]
)
def test_rounding_to_float16_is_unbiased(backend, start, gap):
    size, share, exact = 100_000, 0.125, [0, 2.0**-24, -1, 65504, np.inf, -np.inf, np.nan]
    for sign in (1, -1):
        values = [*exact, *[sign * (start + share * gap)] * size]
        ends, rest = np.split(rounded(backend, values, dtype=tf.float16), [len(exact)])
        np.testing.assert_array_equal(ends, exact)
        gaps = (sign * rest - start) / gap
        assert set(gaps) == {0, 1}
        assert abs(gaps.mean() - share) < 5 * np.sqrt(share * (1 - share) / size)  # Five sigmas.


def test_noise_is_independent_between_seeds_steps_and_positions():
    ties = np.full(100_000, 1 + 2.0**-8)
    draws = [rounded(CPU, ties, seed, count) for seed in (0, 1, 2) for count in (0, 1, 2)]
    draws += [np.roll(draws[0], shift) for shift in (1, 2, 16, 64)]
    correlations = np.corrcoef(draws) - np.eye(len(draws))
    assert np.abs(correlations).max() < 5 / np.sqrt(len(ties))  # Five sigmas.


def test_noise_follows_the_position_on_every_path(backend, random):
    values, rows = random.normal(size=(700, 3, 33)), [5, 699, 0]
    expected = rounded(CPU, values, 7, 3)
    np.testing.assert_array_equal(rounded(backend, values, 7, 3), expected)
    np.testing.assert_array_equal(rounded(backend, values, 7, 3, rows)[rows], expected[rows])


def test_exact_and_special_values_stay(backend):
    values = np.tile([0, 1, -1.5, np.inf, -np.inf, np.nan, 2.0**-120], 50)
    np.testing.assert_array_equal(rounded(backend, values), values)


@pytest.mark.parametrize("stochastic", [False, True])
def test_small_updates_add_up_only_with_stochastic_rounding(stochastic):
    var = tf.Variable(tf.ones([10_000], tf.bfloat16))
    optimizer = optimizers.SGD(2.0**-12, stochastic_rounding=stochastic)
    optimizer.build([var])
    apply = tf.function(lambda: optimizer.apply([-tf.ones_like(var)], [var]), autograph=False)
    for _ in range(256):
        apply()
    # An element's error has a deviation of 2**-7 * sqrt(256 / 32) = 0.022; the mean's, 0.00022.
    assert abs(wide(var).mean() - (1 + stochastic / 16)) < 5 * 0.00022


@pytest.mark.sampled(10)
@pytest.mark.parametrize("name", CLASSES)
def test_compact_state_follows_float32(backend, name):
    options = {"learning_rate": 0.01, "use_ema": name != "LazyAdam"}
    compact = Run(CLASSES[name](**options, **COMPACT), compile=backend.compile)
    full = Run(CLASSES[name](**options))
    start = [wide(var) for var in full.variables]
    table = compact.optimizer.engine.slots
    slots = [pair for var in compact.variables for pair in table.of(var.value)]
    slots = [(slot.name, v.dtype) for slot, v in slots if slot.extent != "factor"]
    assert {dtype for name, dtype in slots if name == "average"} <= {tf.float32}
    wide_slots = [name for name, dtype in slots if name != "average" and dtype == tf.float32]
    assert len(wide_slots) == {"RowwiseAdagrad": 3, "NovoGrad": 5, "Prodigy": 5}.get(name, 0)
    compact.train(range(4)), full.train(range(4))
    # Each of four steps may move a slot by 2**-7 of itself. Two rules' slots hold the weights.
    for ours, theirs, first in zip(compact.variables, full.variables, start, strict=True):
        scale = first if name in ("Ftrl", "ScheduleFreeAdamW") else 0.04
        assert np.abs(wide(ours) - wide(theirs)).max() <= 4 * 2.0**-7 * max(
            np.abs(scale).max(), 0.04
        )


def test_second_moment_still_decays():
    """Rounded to the nearest, 0.999 * v would be v."""
    var, optimizer = tf.Variable(tf.zeros([10_000])), optimizers.Adam(**COMPACT)
    optimizer.apply([tf.fill([10_000], 1000**0.5)], [var])
    apply = tf.function(lambda: optimizer.apply([tf.zeros_like(var)], [var]), autograph=False)
    for _ in range(200):
        apply()
    # Each step adds a deviation below 2**-9, so the mean's is below 0.0003.
    assert abs(wide(optimizer.variables[3]).mean() - 0.999**200) < 5 * 0.0003


def test_replicas_stay_equal(mirrored):
    with mirrored.scope():
        model = make_model(optimizers.Adam(0.01, **COMPACT))
    for variable in state_of(fit(model)):
        np.testing.assert_array_equal(*map(wide, variable.value.values))


@pytest.mark.parametrize("file", ["model.keras", "model.weights.h5", "checkpoint"])
def test_resumes_to_the_bit_and_never_misreads_another_dtype(file, tmp_path):
    path, arguments = str(tmp_path / file), COMPACT | {"rounding_seed": 5}
    model = fit(make_model(optimizers.Adam(0.01, **arguments)))

    def loaded(**arguments):
        other = make_model(optimizers.Adam(0.01, **arguments))
        other.optimizer.build(other.trainable_variables)
        if file == "checkpoint":
            tf.train.Checkpoint(model=other).read(path)
        else:
            other.load_weights(path)
        return other

    def save(source):
        savers = {"model.keras": source.save, "model.weights.h5": source.save_weights}
        savers.get(file, tf.train.Checkpoint(model=source).write)(path)

    save(model)
    resumed = keras.saving.load_model(path) if file == "model.keras" else loaded(**arguments)
    if file == "checkpoint":
        with pytest.raises(tf.errors.InvalidArgumentError, match="dtype bfloat16"):
            loaded()
    else:
        widened = loaded()
        assert_same(state_of(widened), state_of(model), 0)
        save(fit(widened))
        assert_same(state_of(loaded(**arguments)), state_of(widened), 2.0**-8)  # One rounding.
    assert_same(state_of(fit(resumed)), state_of(fit(model)), 0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_weights_with_averaging_and_accumulation_in_fit(dtype):
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones", dtype=dtype)
    model = keras.Sequential([keras.Input([1]), layer])
    optimizer = optimizers.SGD(0.25, use_ema=True, ema_momentum=0.5, gradient_accumulation_steps=2)
    model.compile(optimizer, "mae")
    model.fit(np.ones([4, 1]), np.zeros([4, 1]), batch_size=1, verbose=0)
    assert wide(layer.kernel) == (0.75 + 0.5) / 2


def test_options_that_cannot_work_are_refused():
    class Own(optimizers.Adam):
        def update_step(self, *arguments):
            super().update_step(*arguments)

    with pytest.raises(ValueError, match="needs the fused step"):
        Run(Own(**COMPACT)).train([0])
    with pytest.raises(ValueError, match="too little range"):
        optimizers.Adam(state_dtype="float16")
    with pytest.raises(ValueError, match="cannot go with float64"):
        Run(optimizers.Adam(**COMPACT), "float64")


@pytest.mark.slow
def test_held_out_loss_of_the_demo_is_within_one_percent():
    corpus, loss = Corpus.of(), losses.SparseCategoricalCrossentropy(from_logits=True)
    batch = models.NEXT_TOKEN_BATCH

    def held_out_loss(seed, **options):
        model = models.next_token(corpus.vocabulary_size, seed)
        model.compile(optimizers.Adam(**options), loss)
        model.fit(*corpus.examples(300 * batch, seed), batch, shuffle=False, verbose=0)
        return model.evaluate(*corpus.examples(16 * batch, 1, held_out=True), batch, verbose=0)

    for seed in range(3):
        full, compact = held_out_loss(seed), held_out_loss(seed, **COMPACT, rounding_seed=seed)
        print(f"Seed {seed}: float32 {full:.4f}, bfloat16 {compact:.4f}")
        assert abs(compact / full - 1) < 0.01
