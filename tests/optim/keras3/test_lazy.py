"""`lazy=True` with accumulation and with constraints, and the warning of dense tables."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support.keras_training import Run, assert_same, gradients
from support.processes import address
from support.reference import MANY_STEPS, assert_close, wide

from tf_ops import optimizers
from tf_ops.python.optim.engine import accumulation, pending_rows

CLOSE = MANY_STEPS[tf.float32]
COMPILERS = {"eager": lambda f: f, "function": tf.function, "xla": tf.function(jit_compile=True)}
pytestmark = pytest.mark.filterwarnings("ignore:Gradients do not exist")


def slices(ids, value=1.0, width=2):
    return tf.IndexedSlices(tf.fill([len(ids), width], value), tf.constant(ids, tf.int64))


def mean_of(history):
    table = [grads[0] for grads in history if grads[0] is not None]
    values, ids = (
        tf.concat([getattr(g, part) for g in table], 0) for part in ("values", "indices")
    )
    others = [sum(each) / len(history) for each in list(zip(*history, strict=True))[1:]]
    return [tf.IndexedSlices(values / len(history), ids), *others]


@pytest.mark.sampled
@pytest.mark.parametrize("compile", COMPILERS)
@pytest.mark.parametrize("absent", [None, 1, 2])
def test_accumulation_equals_one_lazy_step_on_the_mean(compile, absent):
    options = {"learning_rate": 0.1, "weight_decay": 0.5, "lazy": True, "clipnorm": 1.0}
    ours = Run(
        optimizers.AdamW(**options, gradient_accumulation_steps=3), compile=COMPILERS[compile]
    )
    expected = Run(optimizers.AdamW(**options))
    for window in range(3):
        history = [gradients(3 * window + call) for call in range(3)]
        for call, grads in enumerate(history):
            grads[0] = (
                None
                if call == absent
                else tf.IndexedSlices(grads[0].values[:2], grads[0].indices[:2])
            )
            ours.apply(grads)
        expected.apply(mean_of(history))
    assert_same(ours.variables, expected.variables, CLOSE)


def test_lazy_group_stays_lazy_without_a_gradient_in_the_last_call():
    table, bias = keras.Variable(np.ones([2, 2]), name="table"), keras.Variable(0.0)
    groups = [optimizers.Group("table", lazy="strict")]
    optimizer = optimizers.SGD(1.0, weight_decay=0.25, gradient_accumulation_steps=2, groups=groups)
    for grad in (slices([0]), None):
        optimizer.apply([grad, tf.ones([])], [table, bias])
    assert table.numpy().tolist() == [[0.25, 0.25], [1, 1]]


@pytest.mark.parametrize("make", [lambda **k: optimizers.Adam(lazy=True, **k), optimizers.Adagrad])
def test_accumulation_reads_the_whole_table_only_in_its_first_call(make, monkeypatch):
    sweeps, sweep = [], pending_rows.nonzero_rows
    for module in (pending_rows, accumulation):
        monkeypatch.setattr(module, "nonzero_rows", lambda total: sweeps.append(1) or sweep(total))
    monkeypatch.setattr(
        accumulation.step, "_apply_group", spy(accumulation.step._apply_group, dense := [])
    )
    table, optimizer = tf.Variable(tf.zeros([9, 2])), make(gradient_accumulation_steps=2)
    for row in range(6):
        optimizer.apply([slices([row])], [table])
    assert (sweeps, dense) == ([1], [])
    assert (table.numpy()[:, 0] < 0).tolist() == [True] * 6 + [False] * 3


def spy(apply_group, dense):
    def call(group, *others):
        for _, update in group:
            skips = isinstance(update.grad, tf.IndexedSlices) and update.rule.absent_rows == "skip"
            if not skips and update.rule.name != "check":
                dense.append(update.rule.name)
        return apply_group(group, *others)

    return call


def test_row_whose_gradients_cancel_is_in_use():
    table = tf.Variable(tf.ones([2, 2]))
    optimizer = optimizers.SGD(1.0, weight_decay=0.5, lazy="strict", gradient_accumulation_steps=3)
    for grad in (slices([0]), slices([0], -1.0), slices([])):
        optimizer.apply([grad], [table])
    assert table.numpy()[:, 0].tolist() == [0.5, 1]


@pytest.mark.parametrize("calls_before", [0, 1, 2])
def test_restore_in_the_middle_of_a_window(tmp_path, calls_before):
    """Also into an optimizer that has made as many calls, with other rows."""

    def make(rows):
        table, optimizer = (
            tf.Variable(tf.zeros([9, 2])),
            optimizers.Adam(lazy=True, gradient_accumulation_steps=3),
        )
        optimizer.build([table])
        for row in rows:
            optimizer.apply([slices([row])])
        return table, optimizer, tf.train.Checkpoint(table=table, optimizer=optimizer)

    path = make([1, 2])[2].write(str(tmp_path / "checkpoint"))
    table, optimizer, checkpoint = make([7, 8][:calls_before])
    checkpoint.read(path)
    optimizer.apply([slices([3])])
    np.testing.assert_array_equal(table, make([1, 2, 3])[0])


def test_restore_is_seen_although_most_pending_rows_have_zero_sums():
    def make(row):
        table = tf.Variable(tf.zeros([9, 2]))
        optimizer = optimizers.Adam(lazy=True, gradient_accumulation_steps=2)
        values = tf.pad(tf.ones([1, 2]), [[500, 0], [0, 0]])
        optimizer.apply([tf.IndexedSlices(values, tf.constant([0] * 500 + [row]))], [table])
        return table, optimizer

    table, optimizer = make(2)
    optimizer.set_weights([var.numpy() for var in make(1)[1].variables])
    optimizer.apply([slices([3])])
    assert np.flatnonzero(table[:, 0]).tolist() == [1, 3]


def test_vector_without_a_gradient_in_the_last_call_keeps_its_unused_rows():
    table, bias = tf.Variable(tf.ones([3])), tf.Variable(1.0)
    optimizer = optimizers.SGD(1.0, weight_decay=0.25, lazy=True, gradient_accumulation_steps=2)
    for grad in (tf.IndexedSlices(tf.ones([1]), tf.constant([0])), None):
        optimizer.apply([grad, tf.ones([])], [table, bias])
    assert table.numpy().tolist() == [0.25, 1, 1]


def test_accumulation_and_constraint_on_replicas(strategy):
    def train(strategy, value):
        with strategy.scope():
            table = keras.Variable(np.ones([5, 2]))
            table.constraint = keras.constraints.UnitNorm(axis=1)
            optimizer = optimizers.Adam(0.5, lazy=True, gradient_accumulation_steps=2)
            optimizer.build([table])
        step = tf.function(
            lambda ids: strategy.run(
                lambda: optimizer.apply([tf.IndexedSlices(tf.constant([[value, -value]]), ids)])
            )
        )
        for row in (0, 1, 1, 2):
            step(tf.constant([row]))
        return table

    assert_close(train(strategy, 0.5), train(tf.distribute.get_strategy(), 1.0), CLOSE)


ROWWISE = [
    keras.constraints.UnitNorm(axis=1),
    keras.constraints.MaxNorm(0.5, axis=[-1]),
    keras.constraints.MinMaxNorm(3, 4, 0.5, axis=1),
    keras.constraints.NonNeg(),
]


@pytest.mark.parametrize("accumulate", [None, 2])
@pytest.mark.parametrize("constraint", ROWWISE, ids=lambda each: type(each).__name__)
def test_constraint_acts_on_the_rows_in_use(backend, constraint, accumulate):
    start = np.float32([[1, -2], [-1, 2], [1, -1], [-2, -2]])
    table = keras.Variable(start)
    table.constraint = constraint
    optimizer = optimizers.SGD(1.0, lazy=True, gradient_accumulation_steps=accumulate)
    optimizer.build([table])
    step = backend.compile(lambda grad: optimizer.apply([grad]))
    for _ in range(accumulate or 1):
        step(slices([2, 0, 2]))
    expected = start.copy()
    expected[[0, 2]] = constraint(start[[0, 2]] - np.float32([[1], [2]]))
    assert_close(table, expected, CLOSE)


def test_constraint_leaves_the_table_readable_without_a_copy():
    table = keras.Variable(np.ones([9, 2]))
    table.constraint = ROWWISE[0]
    optimizers.Adam(lazy=True).apply([slices([1])], [table])
    reads = [table.value.read_value() for _ in range(2)]
    assert address(reads[0]) == address(reads[1])


@pytest.mark.parametrize(
    "constraint",
    [keras.constraints.UnitNorm(axis=0), type("Own", (keras.constraints.NonNeg,), {})()],
)
def test_other_constraint_visits_the_whole_table_and_says_so_once(constraint):
    table, optimizer = keras.Variable(-np.ones([4, 2])), optimizers.SGD(0.0, lazy=True)
    table.constraint, expected = constraint, wide(constraint(table))
    with pytest.warns(UserWarning, match="visits the whole table") as caught:
        for _ in range(2):
            optimizer.apply([slices([1])], [table])
    assert len(caught) == 1
    assert_close(table, expected, CLOSE)


@pytest.mark.parametrize("how", ["alone", "in a graph", "in a group"])
def test_dense_table_of_any_name_gets_the_warning(how):
    items, users = (
        keras.Variable(np.ones([rows, 2]), name=name)
        for rows, name in ((9, "items"), (20, "users"))
    )
    kernel = keras.Variable(np.ones([2, 2]), name="kernel")
    variables = [items, kernel] if how == "alone" else [items, kernel, users]
    groups = [optimizers.Group("items", lazy=True)] if how == "in a group" else []
    optimizer = optimizers.Adam(lazy=True, groups=groups)

    def step():
        with tf.GradientTape() as tape:
            rows = tf.gather(items.value, [1]) + tf.gather(users.value, [1])
            loss = tf.reduce_sum(rows @ kernel) + tf.reduce_sum(items**2)
        optimizer.apply(tape.gradient(loss, variables), variables)

    with pytest.warns(UserWarning, match="gradient of items is dense.*`l2`") as caught:
        (tf.function(step) if how == "in a graph" else step)()
    assert sum("is dense" in str(each.message) for each in caught) == 1


def test_stable_adamw_measures_a_spike_over_the_distinct_rows_in_use(backend):
    table, row = tf.Variable(tf.ones([5, 2])), tf.Variable(tf.ones([1, 2]))
    lazy, dense = optimizers.StableAdamW(0.1, lazy=True), optimizers.StableAdamW(0.1)
    apply = backend.compile(lambda grad: lazy.apply([grad], [table]))
    for size in [0.01] * 8 + [1.0]:
        apply(slices([3, 3, 3, 3], size))
        dense.apply([tf.fill([1, 2], 4 * size)], [row])
    assert_close(table[3:4], row, CLOSE)


def test_one_warning_names_all_dense_tables():
    tables = [tf.Variable(tf.ones([2, 2]), name=f"embedding_{i}") for i in range(2)]
    with pytest.warns(UserWarning, match="embedding_0:0, embedding_1:0 is dense") as caught:
        optimizers.Adam(lazy=True).apply([tf.ones([2, 2])] * 2, tables)
    assert len(caught) == 1
