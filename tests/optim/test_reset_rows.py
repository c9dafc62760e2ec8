"""`reset_rows` makes rows as if they were never trained, at the cost of those rows alone."""

import contextlib

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support import cases
from support.processes import address

from tf_ops import accelerate, keras2, optimizers, rule
from tf_ops.python.optim.engine import pending_rows
from tf_ops.python.runtime import copy_on_read

pytestmark = pytest.mark.filterwarnings("ignore:The pattern")  # The cases name other variables.
ROWS, WIDTH, RESET = 8, 3, [5, 2]
NEW = np.array([[0.5, -1.5, 2.0], [3.0, 0.25, -0.75]], np.float32)
MIXING = ("Adafactor", "NovoGrad", "Prodigy")
KERAS = [*cases.main("keras", "keras2")]
RARER = [c for c in (*cases.ends(), *cases.with_options()) if c.front in ("keras", "keras2")]


def slices(rows, seed, dtype):
    values = np.random.default_rng(seed).normal(size=[len(rows), WIDTH])
    return tf.IndexedSlices(tf.cast(values, dtype), tf.constant(rows), tf.constant([ROWS, WIDTH]))


def table_for(optimizer, dtype="float32"):
    start = tf.cast(np.random.default_rng(0).normal(size=[ROWS, WIDTH]), dtype)
    if isinstance(optimizer, keras.Optimizer):
        return keras.Variable(start, name="embeddings")
    return tf.Variable(start, name="embeddings")


def train(optimizer, table, rows, steps):
    for seed in steps:
        optimizer.apply_gradients([(slices(rows, seed, table.dtype), table)])


def arrays(optimizer, table):
    """The table, and all state that has a value for each of its rows."""
    found = [table, *optimizer.variables]
    return [tf.convert_to_tensor(var).numpy() for var in found if tuple(var.shape[:1]) == (ROWS,)]


def assert_rows_equal(actual, expected, rows):
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours[rows], theirs[rows])


def assert_resets(make, dtype="float32", compile=lambda function: function):
    optimizer, fresh = make(), make()
    table, unused = table_for(optimizer, dtype), table_for(fresh, dtype)
    train(optimizer, table, [2, 1, 5, 2], range(5))
    before = arrays(optimizer, table)
    compile(lambda rows, values: optimizer.reset_rows(table, rows, values))(tf.constant(RESET), NEW)
    unused.assign(tf.tensor_scatter_nd_update(unused, np.c_[RESET], tf.cast(NEW, dtype)))
    fresh.build([unused])
    assert_rows_equal(arrays(optimizer, table), arrays(fresh, unused), RESET)
    assert_rows_equal(arrays(optimizer, table), before, [0, 1, 3, 4, 6, 7])


@pytest.mark.sampled(case=cases.each_name_and_front_end)
@pytest.mark.parametrize("case", KERAS + RARER, ids=str)
def test_slots_hold_their_first_values(case):
    if case.name not in MIXING:
        return assert_resets(case.make)
    optimizer = case.make()
    train(optimizer, table := table_for(optimizer), [2], [0])
    before = arrays(optimizer, table)
    with pytest.raises(ValueError, match=f"{case.name} cannot reset rows .* mixes them"):
        optimizer.reset_rows(table, RESET, NEW)
    assert_rows_equal(arrays(optimizer, table), before, slice(None))


@rule(slots={"m": 0.5, "anchor": "var"})
def anchored(var, grad, m, anchor, *, learning_rate=0.1):
    return var - learning_rate * (m + var - anchor), 0.5 * m + grad, anchor


def scaled(inner):
    return optimizers.LossScaleOptimizer(inner, 4.0)


def routed(inner):
    return keras.optimizers.MultiOptimizer(keras.optimizers.OptimizerMap(inner))


OTHERS = {
    "compact": lambda: optimizers.Adam(0.1, state_dtype="bfloat16", lazy=True),
    "accumulating": lambda: optimizers.AdamW(0.1, gradient_accumulation_steps=3, lazy="strict"),
    "rule": lambda: anchored.keras(lazy=True),
    "rule in Keras 2": lambda: anchored.keras2(lazy=True),
    "nested": lambda: scaled(
        optimizers.SWA(optimizers.Lookahead(optimizers.Adagrad(0.1), 2), 0, 2)
    ),
}
if hasattr(keras.optimizers, "MultiOptimizer"):
    OTHERS["routed"] = lambda: scaled(routed(optimizers.Adagrad(0.1)))


@pytest.mark.parametrize("name", OTHERS)
def test_wrappers_rules_and_options(name, backend):
    assert_resets(OTHERS[name], compile=backend.compile)


@pytest.mark.parametrize("module", [optimizers, keras2])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float64"])
def test_moving_average_holds_the_values(module, dtype):
    assert_resets(lambda: module.RMSprop(0.1, use_ema=True), dtype, tf.function)


def lazy(case):
    with contextlib.suppress(ValueError):
        return optimizers.fuse(case.make(), lazy="strict")


def assert_trains_as_if_never_used(make):
    runs = []
    for used in ([2, 1, 5], [0, 1, 3]):
        optimizer = make()
        table = table_for(optimizer)
        if 2 not in used:
            table.assign(tf.tensor_scatter_nd_update(table, np.c_[RESET], NEW))
        train(optimizer, table, used, range(5))
        if 2 in used:
            optimizer.reset_rows(table, RESET, NEW)
        train(optimizer, table, [6], [5])  # It ends a round of accumulation without those rows.
        train(optimizer, table, RESET, range(6, 12))
        runs.append(arrays(optimizer, table))
    assert_rows_equal(*runs, RESET)
    assert not np.array_equal(runs[0][0][RESET], NEW)


@pytest.mark.sampled(case=cases.each_name_and_front_end)
@pytest.mark.parametrize("case", [case for case in KERAS if case.name not in MIXING], ids=str)
def test_rows_then_train_as_in_a_run_that_never_used_them(case):
    if lazy(case) is not None:
        return assert_trains_as_if_never_used(lambda: lazy(case))
    # Every row moves in every step, so only a run that has not begun has rows that are unused.
    optimizer, fresh = case.make(), case.make()
    table, unused = table_for(optimizer), table_for(fresh)
    train(optimizer, table, RESET, range(4))
    optimizer.reset_rows(table, tf.range(ROWS), unused.numpy())
    fresh.build([unused])
    assert_rows_equal(arrays(optimizer, table), arrays(fresh, unused), slice(None))


@pytest.mark.parametrize("name", OTHERS)
def test_so_they_do_with_wrappers_rules_and_options(name):
    assert_trains_as_if_never_used(OTHERS[name])


def test_no_array_is_copied_or_switched_to_copy_on_read():
    optimizer = optimizers.Adam(use_ema=True)
    train(optimizer, table := table_for(optimizer), [2], [0])
    variables = [var.value for var in (table, *optimizer.variables) if var.shape == table.shape]
    before = list(map(address, variables))
    optimizer.reset_rows(table, RESET, 0.0)
    reads = [var.read_value() for var in variables]  # A copy would now lie elsewhere.
    assert list(map(address, variables)) == list(map(address, reads)) == before


def test_last_of_a_repeated_row_counts_and_no_rows_change_nothing():
    optimizer = optimizers.Adagrad()
    optimizer.build([table := table_for(optimizer)])
    optimizer.reset_rows(table, [4, 1, 4], [NEW[0], NEW[0], NEW[1]])
    optimizer.reset_rows(table, [], np.zeros([0, WIDTH]))
    weights, sums = arrays(optimizer, table)
    np.testing.assert_array_equal(weights[[1, 4]], NEW)
    np.testing.assert_array_equal(sums, np.float32(0.1))


@pytest.mark.parametrize("module", [optimizers, keras2])
def test_every_replica_gets_the_rows(module, strategy):
    with strategy.scope():
        optimizer = module.Adam(0.1)
        optimizer.build([table := table_for(optimizer)])
    tf.function(lambda: strategy.run(lambda: train(optimizer, table, RESET, [0])))()
    optimizer.reset_rows(table, RESET, NEW)
    for var, expected in zip([table, *optimizer.variables[-2:]], [NEW, 0, 0], strict=True):
        for copy in strategy.experimental_local_results(var.value if module is optimizers else var):
            np.testing.assert_array_equal(copy.numpy()[RESET], expected)
    with pytest.raises(ValueError, match="each replica would reset its own"):
        strategy.run(lambda: optimizer.reset_rows(table, RESET, NEW))


def test_keras_2_optimizer_that_took_over_stocks_state():
    stock = tf_keras.optimizers.Adam(0.1)
    train(stock, table := table_for(stock), RESET, [0])
    optimizer = optimizers.fuse(stock)
    optimizer.reset_rows(table, RESET, NEW)
    assert [np.any(array) for array in arrays(optimizer, table)] == [True, False, False]


@pytest.mark.parametrize(
    ("rows", "values", "words"),
    [
        ([1, ROWS], 0.0, "8 is outside"),
        ([1, -1], 0.0, "-1 is outside"),
        ([1.0], 0.0, "vector of integers"),
        ([[1]], 0.0, "vector of integers"),
        ([1, 2, 3], NEW, r"of shape \(3, 3\), but is \(2, 3\)"),
    ],
)
def test_bad_input_changes_nothing(rows, values, words):
    optimizer = optimizers.Adam(0.1, state_dtype="bfloat16")
    train(optimizer, table := table_for(optimizer), [1], [0])
    before = arrays(optimizer, table)
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=words):
        optimizer.reset_rows(table, rows, values)
    assert_rows_equal(arrays(optimizer, table), before, slice(None))


def test_refusals_name_the_cause():
    class WithOwnSlot(optimizers.SGD):
        def build(self, variables):
            super().build(variables)
            self.mine = [self.add_variable_from_reference(var, "mine") for var in variables]

    norm = rule(lambda var, grad, v: (var, v + tf.norm(grad)), scalar_slots={"v": 0})
    table = table_for(optimizers.SGD())
    with pytest.raises(ValueError, match="Build the SGD before"):
        optimizers.SGD().reset_rows(table, RESET, NEW)
    for optimizer, variable, words in [
        (optimizers.SGD(), table_for(optimizers.SGD()), "not built with the variable"),
        (WithOwnSlot(), table, "its slot 'mine' is not one of ours"),
        (norm.keras(), table, "mixes them"),
        (optimizers.Lookahead(keras.optimizers.SGD()), table, "Keras's SGD cannot reset rows"),
    ]:
        optimizer.build([table])
        with pytest.raises(ValueError, match=words):
            optimizer.reset_rows(variable, RESET, NEW)


@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (keras2.Adagrad, "bfloat16"),
        (keras2.Ftrl, "float64"),
        (optimizers.RowwiseAdagrad, "float64"),
        (optimizers.Yogi, "float64"),
    ],
)
def test_first_values_are_rounded_as_in_the_build(make, dtype):
    assert_resets(make, dtype)


def test_averages_still_follow_weights_that_are_loaded_after_an_early_reset():
    table, optimizer = (
        tf.Variable(tf.zeros([3, 1])),
        keras2.SGD(1.0, use_ema=True, ema_momentum=0.5),
    )
    optimizer.build([table])
    optimizer.reset_rows(table, [1, 1], 7.0)
    table.assign(tf.fill([3, 1], 100.0))
    optimizer.apply_gradients([(tf.ones([3, 1]), table)])
    optimizer.finalize_variable_values([table])
    assert table.numpy().tolist() == [[99.5]] * 3


def test_reset_never_scans_the_accumulator(monkeypatch):
    table, optimizer = (
        tf.Variable(tf.ones([ROWS, WIDTH])),
        optimizers.Adagrad(gradient_accumulation_steps=2),
    )
    optimizer.build([table])
    tf.function(lambda: train(optimizer, table, [1, 2], [0]), jit_compile=True)()
    monkeypatch.setattr(pending_rows, "nonzero_rows", None)
    optimizer.reset_rows(table, [1], 0.0)
    assert not any(copy_on_read.is_on(var.value) for var in optimizer.variables[2:])
    monkeypatch.undo()
    train(optimizer, table, [3], [1])
    assert [row for row in range(ROWS) if table[row, 0] not in (0, 1)] == [2, 3]


@pytest.mark.parametrize("by_reference", [False, True])
def test_state_of_a_subclass_is_refused_and_left_alone(by_reference):
    class Counting(optimizers.Adam):
        def build(self, variables):
            super().build(variables)
            (var,) = variables
            add = self.add_variable_from_reference
            self.own = add(var, "momentum") if by_reference else self.add_variable(var.shape)

    train(optimizer := Counting(), table := table_for(optimizer), [1], [0])
    assert not optimizer.own.numpy().any()
    with pytest.raises(ValueError, match="is not one of ours"):
        optimizer.reset_rows(table, RESET, NEW)


def test_too_few_values_are_refused_when_shapes_are_not_known():
    optimizer = optimizers.Adam()
    optimizer.build([table := table_for(optimizer)])
    specs = [tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, WIDTH])]
    reset = tf.function(lambda rows, values: optimizer.reset_rows(table, rows, values), specs)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"`values` must be .*2 3.*1 3"):
        reset(RESET, NEW[:1])
    np.testing.assert_array_equal(table, table_for(optimizer))


@pytest.mark.parametrize("stock", [keras, tf_keras])
@pytest.mark.parametrize("name", ["Adagrad", "Ftrl"])
def test_accelerated_optimizer_resets_to_the_value_that_stock_rounded(stock, name):
    model = stock.Sequential(
        [stock.Input([], dtype="int32"), stock.layers.Embedding(2, 2, dtype="float64")]
    )
    model.compile(getattr(stock.optimizers, name)())
    model.optimizer.build(model.trainable_variables)
    before = [var.numpy() for var in model.optimizer.variables]
    accelerate(model)
    model.optimizer.reset_rows(model.trainable_variables[0], [0], 1.0)
    np.testing.assert_equal([var.numpy() for var in model.optimizer.variables], before)
