"""What optimizers do to a `DynamicEmbedding`: no row inherits anything, and no change is missed."""

import contextlib

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support import keyed
from support.keyed import KERASES, WIDTH, as_dict, model_of, state_of, stream, train
from support.reference import MANY_STEPS, assert_close

import tf_ops
from tf_ops import keras2, optimizers
from tf_ops.callbacks import Evict
from tf_ops.optimizers import Group

either_keras = pytest.mark.parametrize("version", KERASES)
SEEDED = keras.initializers.RandomUniform(-1, 1, seed=3)


def new_table(capacity, **options):
    table = tf_ops.layers.DynamicEmbedding(
        capacity, WIDTH, embeddings_initializer=SEEDED, **options
    )
    table.build(None)
    return table


def gradient(table, ids):
    """Of a loss that pulls each vector towards 1."""
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum((table(tf.constant(ids, tf.int64), training=True) - 1) ** 2)
    return tape.gradient(loss, table.rows)


def step(table, optimizer, ids):
    optimizer.apply([gradient(table, ids)], [table.rows])


class Server:
    """A copy that hears only of changes."""

    def __init__(self, table):
        self.vectors, self.step = as_dict(table.items()), table.stats()["step"]

    def update(self, table):
        changes = table.items(since=self.step)
        for id_ in changes.deleted.tolist():
            self.vectors.pop(id_, None)
        self.vectors |= as_dict(changes)
        self.step = table.stats()["step"]
        assert self.vectors == as_dict(table.items())
        return changes


class Holder(keras.Model):
    def __init__(self, capacity, evict):
        super().__init__()
        self.table, self.built = new_table(capacity, evict=evict, max_age=9), True
        self.compile(optimizers.Adam(0.1, lazy=True))


def adam(state, grad, number):
    vector, m, v = state
    m, v = 0.9 * m + 0.1 * grad, 0.999 * v + 0.001 * grad**2
    rate = 0.1 * np.sqrt(1 - 0.999**number) / (1 - 0.9**number)
    return vector - rate * m / (np.sqrt(v) + 1e-7), m, v


@pytest.mark.sampled(2)
@pytest.mark.parametrize("evict", ["lfu", "lru"])
@pytest.mark.parametrize("seed", range(4))
def test_random_steps_failures_saves_and_loads_equal_a_dict(evict, seed, tmp_path):
    random, every = np.random.default_rng(seed), keyed.hard_ids()
    first = as_dict(new_table(len(every), vocabulary=every).items())
    model, reference, updates = Holder(10, evict), {}, 0
    server = Server(model.table)
    for number in range(70):
        table, action = model.table, random.choice(["step"] * 6 + ["fail", "load", "checkpoint"])
        ids = every[(random.integers(0, 16, 5) + number) % len(every)].tolist()
        evicted, waiting = table.stats()["evicted"], as_dict(table.items()).keys() - reference
        if action == "step":
            step(table, model.optimizer, ids)
            updates += 1
            for id_ in reference.keys() & ids:
                grad = 2 * ids.count(id_) * (reference[id_][0] - 1)
                reference[id_] = adam(reference[id_], grad, updates)
        elif action == "fail":
            grad = gradient(table, ids)
            with pytest.raises(tf.errors.InvalidArgumentError, match="No variable was changed"):
                model.optimizer.apply(
                    [tf.IndexedSlices(grad.values, grad.indices + 99)], [table.rows]
                )
        elif action == "load":
            model.save_weights(tmp_path / "a.weights.h5")
            model = Holder(table.capacity + int(random.integers(0, 3)), evict)
            model.load_weights(tmp_path / "a.weights.h5")
        elif model.optimizer.built:
            path = tf.train.Checkpoint(model).write(str(tmp_path / "checkpoint"))
            model = Holder(table.capacity, evict)
            model.optimizer.build(model.trainable_variables)
            tf.train.Checkpoint(model).read(path).assert_consumed()
        found = as_dict(model.table.items())
        lost = (reference.keys() | waiting) - found.keys()
        assert len(lost) == model.table.stats()["evicted"] - evicted
        assert not (lost & {*ids} and action in ("step", "fail"))
        reference = {id_: state for id_, state in reference.items() if id_ in found}
        if action == "step":
            reference = {id_: (np.array(first[id_]), 0, 0) for id_ in found} | reference
        for id_, (vector, *_) in reference.items():
            assert_close(found[id_], vector, MANY_STEPS[tf.float32])
        if random.random() < 0.3:
            server.update(model.table)
    assert model.table.stats()["evicted"] > 20


@tf_ops.rule(slots={"total": 0.5})
def with_a_filled_slot(var, grad, total, *, learning_rate=0.1):
    total = total + grad * grad
    return var - learning_rate * grad / total, total


OPTIMIZERS = {
    "lazy": lambda: optimizers.Adam(0.1, amsgrad=True, lazy=True),
    "sweep": lambda: optimizers.AdamW(0.1, weight_decay=0.5),
    "l2": lambda: optimizers.Adam(0.1, groups=[Group("embeddings", l2=0.1)]),
    "adagrad": lambda: optimizers.Adagrad(0.1),
    "rowwise": lambda: optimizers.RowwiseAdagrad(0.1),
    "ftrl": lambda: optimizers.Ftrl(0.1),
    "ema": lambda: optimizers.SGD(0.1, momentum=0.9, use_ema=True),
    "accumulation": lambda: optimizers.Adam(0.1, lazy=True, gradient_accumulation_steps=3),
    "schedule_free": lambda: optimizers.ScheduleFreeAdamW(0.1),
    "lookahead": lambda: optimizers.Lookahead(optimizers.Adam(0.1, lazy=True), 2),
    "swa": lambda: optimizers.SWA(optimizers.Adam(0.1, lazy=True), 0, 2),
    "loss_scale": lambda: optimizers.LossScaleOptimizer(
        optimizers.Lookahead(optimizers.Adam(0.1), 2), 1.0
    ),
    "rule": with_a_filled_slot.keras,
}
PARTIAL = {"lazy", "adagrad", "rowwise", "accumulation"}  # These leave the other rows alone.


@pytest.mark.sampled(6)
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_new_id_trains_alike_in_a_used_row_a_free_one_and_a_new_table(name):
    """The three have taken as many steps. The last had no row for the others to decay or stain."""

    def state_of_new_id(capacity, earlier):
        table, optimizer = new_table(capacity), OPTIMIZERS[name]()
        for _ in range(4):
            step(table, optimizer, earlier)
        if not earlier:
            optimizer.reset_rows(table.rows, [1], new_table(1, vocabulary=[9]).items().vectors)
        for _ in range(5):
            step(table, optimizer, [9])
        arrays = [x.numpy() for x in (table.rows, *optimizer.variables) if len(x.shape)]
        return [array[capacity] for array in arrays]

    used, free, new = state_of_new_id(1, [8]), state_of_new_id(2, [8]), state_of_new_id(1, [])
    assert len(used) > 1
    np.testing.assert_equal(used, new)
    np.testing.assert_equal(free, new)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("name", [*OPTIMIZERS, "turns", "stock", "dense"])
def test_changes_are_complete(name, random):
    others = {
        "turns": lambda: optimizers.AdamW(0.1, weight_decay=0.5, lazy=True),
        "stock": lambda: keras.optimizers.Adam(0.1),
        "dense": lambda: optimizers.Adam(0.1, lazy="strict"),
    }
    table = new_table(30, evict=None if name == "stock" else "lru")
    optimizer, server, sizes = (OPTIMIZERS | others)[name](), Server(table), []
    for number in range(16):
        grad = gradient(table, random.integers(0, 8, 4) + (1 if name == "stock" else 3) * number)
        with pytest.warns() if (name, number) == ("dense", 0) else contextlib.nullcontext():
            optimizer.apply([tf.convert_to_tensor(grad) if name == "dense" else grad], [table.rows])
        sizes.append(len(server.update(table).ids))
    optimizer.finalize_variable_values([table.rows])
    server.update(table)
    assert server.step == 16
    assert (sizes[-1] < table.stats()["held"]) == (name in PARTIAL)


def test_rows_that_an_update_may_still_reach_are_not_given_away():
    """Gradients that are summed by hand, and a lookup that does not count, before an admission."""
    table, optimizer = new_table(2), optimizers.SGD(0.1)
    fresh = as_dict(new_table(9, vocabulary=[3, 4]).items())
    step(table, optimizer, [1, 1, 2])
    first, second = gradient(table, [2]), gradient(table, [3])
    optimizer.apply([tf.convert_to_tensor(first) + tf.convert_to_tensor(second)], [table.rows])
    assert table.items().ids.tolist() == [3, 2] and as_dict(table.items())[3] == fresh[3]
    with tf.GradientTape() as tape:
        loss = table(np.array([3, 2]), training=False) + table(np.array([4]), training=True)
    optimizer.apply([tape.gradient(loss, table.rows)], [table.rows])
    step(table, optimizer, [])
    assert as_dict(table.items())[4] == fresh[4]


def test_id_that_was_admitted_without_a_tape_trains_from_a_clean_state():
    table, optimizer = new_table(1), optimizers.SGD(0.25, momentum=0.9)
    for _ in range(3):
        step(table, optimizer, [1])
    table(np.array([2]), training=True)
    first = table.items().vectors
    np.testing.assert_array_equal(first, new_table(1, vocabulary=[2]).items().vectors)
    step(table, optimizer, [2])
    assert_close(table.items().vectors, (first + 1) / 2, 1e-6)  # A few roundings.


def test_skipped_steps_count():
    table = new_table(9)
    optimizer = keras.optimizers.LossScaleOptimizer(optimizers.Adam(lazy=True), 1.0)
    for factor in 1.0, np.inf, 1.0:
        grad = gradient(table, [1])
        optimizer.apply(
            [tf.IndexedSlices(grad.values * factor, *[grad.indices, grad.dense_shape])],
            [table.rows],
        )
    assert (table.stats()["step"], int(optimizer.inner_optimizer.iterations)) == (3, 2)


@either_keras
def test_clock_survives_a_new_compile(version):
    stock, _, ours = KERASES[version]
    model, table = model_of(version, lambda _: stock.optimizers.Adam(), capacity=99, evict=None)
    train(model, 0, 3)
    model.compile(ours.Adam(lazy=True), "mse")
    train(model, 3, 6)
    last = np.unique(next(iter(stream(5, 6)))[0])
    assert table.stats()["step"] == 6
    assert sorted(table.items(since=5).ids) == last.tolist()
    assert len(table.items(since=2).ids) == table.stats()["held"]


@either_keras
def test_stock_optimizer_starts_a_row_clean_under_decay(version):
    stock, ones = KERASES[version][0], {"embeddings_initializer": "ones", "evict": None}
    model, table = model_of(version, lambda _: stock.optimizers.AdamW(0.1, 1.0), 99, **ones)
    train(model, 0, 9)
    model.train_on_batch(np.array([[-1]]), np.ones([1, 1]))
    assert_close(as_dict(table.items())[-1], [0.9] * WIDTH, 1e-6)  # One rounded step of decay.


CURES = r"`tf_ops.accelerate\(model\)`.* twin .*`evict=None`"


@pytest.mark.parametrize("run_eagerly", [False, True])
@pytest.mark.parametrize(
    ("version", "make"),
    [
        ("keras", keras.optimizers.Adam),
        ("keras", optimizers.Adafactor),
        ("tf_keras", tf_keras.optimizers.Adam),
        ("tf_keras", tf_keras.optimizers.legacy.Adagrad),
        ("tf_keras", tf_ops.legacy.Adagrad),
    ],
)
def test_optimizer_that_cannot_reset_rows_raises_before_the_first_step(version, make, run_eagerly):
    model, _ = model_of(version)
    model.compile(make(), "mse", run_eagerly=run_eagerly)
    before = [var.numpy() for var in model.trainable_weights]
    with pytest.raises(ValueError, match=CURES):
        train(model, 0, 2)
    np.testing.assert_equal([var.numpy() for var in model.trainable_weights], before)


@pytest.mark.parametrize(
    ("version", "make"),
    [
        ("keras", keras.optimizers.SGD),
        ("tf_keras", tf_keras.optimizers.SGD),
        ("tf_keras", tf_ops.legacy.SGD),
        ("tf_keras", lambda: tf_ops.train.AdamOptimizer()),
    ],
)
def test_it_raises_in_ones_own_loop_too(version, make):
    table, optimizer = model_of(version)[1], make()
    with pytest.raises(ValueError, match=CURES):
        tf.function(lambda: optimizer.apply_gradients([(gradient(table, [[1]]), table.rows)]))()
    assert table.stats()["held"] == 0


@either_keras
def test_accelerate_is_a_cure(version):
    stock = KERASES[version][0]
    model, table = model_of(version, lambda _: stock.optimizers.Adam(0.1), capacity=8)
    twin, _ = model_of(version, capacity=8)
    tf_ops.accelerate(model, lazy=True)
    train(model, 0, 8)
    train(twin, 0, 8)
    np.testing.assert_equal(state_of(model), state_of(twin))
    assert table.stats()["evicted"] > 5 and not table.stats()["refused"]


@either_keras
def test_evict_callback(version):
    model, table = model_of(version, capacity=40, evict=None)
    train(model, 0, 10, callbacks=[Evict(keep=0.25)])
    assert table.stats()["held"] == 10
    train(model, 10, 17, callbacks=[Evict(every=4, max_age=1, layers=[table])])
    recent = np.concatenate([ids for ids, _ in stream(14, 17)])
    assert sorted(table.items().ids) == np.unique(recent).tolist()


def test_evict_callback_refuses_what_it_cannot_do():
    for make in keras.optimizers.Adam, optimizers.Adafactor:
        model, table = model_of("keras", lambda _, make=make: make(), capacity=99, evict=None)
        with pytest.raises(ValueError, match="do without the Evict callback"):
            train(model, 0, 2, callbacks=[Evict(keep=0)])
        assert not table.stats()["evicted"]
    table.trainable = False
    with pytest.raises(ValueError, match="no trainable DynamicEmbedding"):
        model.compile(optimizers.SGD(), "mse")
        train(model, 0, 1, callbacks=[Evict()])
    for arguments in {"keep": 100}, {"every": 0}, {"max_age": -1}, {"layers": [model]}:
        with pytest.raises((ValueError, TypeError), match=f"`{min(arguments)}` must be"):
            Evict(**arguments)


@pytest.mark.sampled
@either_keras
@pytest.mark.parametrize("evict", ["lfu", None])
def test_replicas_equal_one_device(version, evict, strategy):
    options = {"capacity": 12 if evict else 99, "evict": evict, "min_count": 2}
    alone, expected = model_of(version, lambda ours: ours.Adagrad(0.1), **options)
    with strategy.scope():
        model, table = model_of(version, lambda ours: ours.Adagrad(0.1), **options)
    train(alone, 0, 12)
    train(model, 0, 12)
    assert table.stats() == expected.stats() and (table.stats()["evicted"] or not evict)
    np.testing.assert_array_equal(table.records.numpy(), expected.records.numpy())
    for copy in strategy.experimental_local_results(table.keyed_table().shards[0]):
        assert_close(copy, expected.rows, MANY_STEPS[tf.float32])


def test_keras_2_optimizer_under_loss_scaling():
    def scaled(_):
        return tf_keras.mixed_precision.LossScaleOptimizer(
            keras2.Adam(0.1, lazy=True), initial_scale=4
        )

    (model, table), (plain, expected) = (
        model_of("tf_keras", scaled, 8),
        model_of("tf_keras", None, 8),
    )
    train(model, 0, 6)
    train(plain, 0, 6)
    np.testing.assert_equal(table.items(), expected.items())


@either_keras
def test_weights_that_go_back_without_the_optimizer(version):
    """As `EarlyStopping(restore_best_weights=True)` takes them."""
    model, table = model_of(version, lambda ours: ours.Adagrad(0.1), capacity=2)

    def fit(ids, target):
        model.fit(np.array([ids] * 3), np.full([3, 1], target), 1, verbose=0)

    fit([1, 2], 1.0)
    best = model.get_weights()
    fit([3, 4], 1000.0)
    model.set_weights(best)
    fit([1, 2], 1.0)
    fit([1, 2], 1.0)
    (sums,) = (x.numpy() for x in model.optimizer.variables if x.shape == table.rows.shape)
    assert sums[1:].max() < 10  # Those of the other ids are above 100,000.
    with pytest.raises(ValueError, match="back from step 6 to step 3"):
        table.items(since=6)
    assert len(table.items(since=3).ids) == len(table.items(since=7).ids) == 2


@either_keras
def test_weights_that_go_back_with_the_optimizer_resume_exactly(version, tmp_path):
    model, _ = model_of(version, capacity=8)
    train(model, 0, 5)
    model.save_weights(str(tmp_path / "a.weights.h5"))
    train(model, 5, 12)
    expected = state_of(model)
    model.load_weights(str(tmp_path / "a.weights.h5"))
    train(model, 5, 12)
    np.testing.assert_equal(state_of(model), expected)


@either_keras
def test_stock_averages_are_refused(version):
    stock = KERASES[version][0]
    model, _ = model_of(version, lambda _: stock.optimizers.Adam(use_ema=True), evict=None)
    with pytest.raises(ValueError, match=r"Adam averages the rows of table.*accelerate"):
        train(model, 0, 1)


def test_steps_of_a_stock_optimizer_count_inside_a_loop():
    model, table = model_of("tf_keras", capacity=99, evict=None)
    model.compile(tf_keras.optimizers.SGD(), "mse", steps_per_execution=4)
    train(model, 0, 10)
    assert table.stats()["step"] == 10


def test_changes_include_a_stock_update_without_admission():
    table = new_table(9, evict=None)
    step(table, optimizers.SGD(), [1, 2])
    server = Server(table)
    with tf.GradientTape() as tape:
        vectors = table(np.array([1]), training=False)
    keras.optimizers.SGD().apply([tape.gradient(vectors, table.rows)], [table.rows])
    assert 1 in server.update(table).ids
