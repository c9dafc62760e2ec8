"""`lazy=True` keeps decay and `l2` acting on all rows, by turns."""

import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import reference
from support.reference import MANY_STEPS, ONE_STEP, assert_close, sample_hypers, sample_state, wide

from tf_ops import keras2, optimizers, raw_ops, rule
from tf_ops.optimizers import Group
from tf_ops.python.optim import step
from tf_ops.python.optim.options import Options
from tf_ops.python.optim.rule import Rule

K, ROWS = 7, 20  # The turns of any small table. Its blocks have three rows, and the last has two.


@rule(slots={"m": 0})
def heavy_ball(var, grad, m, *, learning_rate=0.1):
    m = 0.5 * m + grad
    return var - learning_rate * m, m


def slices(ids, value=1.0):
    return tf.IndexedSlices(tf.fill([len(ids), 2], value), tf.constant(ids, tf.int64))


def train(optimizer, batches, compile=lambda function: function, **variable):
    table = tf.Variable(tf.ones([ROWS, 2]), name="table", **variable)
    optimizer.build([table])
    apply = compile(lambda grad: optimizer.apply_gradients([(grad, table)]) is None)
    for grad in batches:
        apply(grad)
    return table.numpy()


@pytest.mark.sampled
@pytest.mark.parametrize("l2", [None, 0.3])
@pytest.mark.parametrize("shape", [(50, 3), (23,), (11, 2100), (9000, 12)], ids=str)
@pytest.mark.parametrize("name", ["adam", "rowwise_adagrad", "novograd", "lars"])
def test_op_follows_the_formula(backend, name, shape, l2, random):
    turns, turn = random.integers(2, 5), random.integers(100)
    hypers, state = sample_hypers(name, random), sample_state(name, shape, random)
    ids = random.integers(0, shape[0], shape[0] // 2)
    values = np.float32(random.integers(-64, 65, (len(ids), *shape[1:])) / 64)  # Exact sums.
    named, grad = np.isin(np.arange(shape[0]), ids), np.zeros(shape)
    np.add.at(grad, ids, values)
    in_turn = (np.arange(shape[0]) // -(-shape[0] // turns) == turn % turns) & ~named
    steps = named | in_turn if l2 else named
    by_row = named[steps].reshape(-1, *[1] * (len(shape) - 1))
    options = {"decay": np.where(by_row, 0.1, 0.4), "l2_penalty": np.where(by_row, 0.2, l2 or 0)}
    expected = list(map(wide, state))
    rows = [each[steps] if each.ndim else each for each in expected]
    after = reference.step(name, rows, grad[steps], hypers | options)
    for whole, part in zip(expected, after, strict=True):
        whole[steps if whole.ndim else ()] = part
    expected[0][in_turn & ~steps] *= 1 - 0.4

    def apply(grad):
        update = step.Update(
            Rule(name, hypers, "skip"), state[0], grad, state[1:], turns=int(turns)
        )
        in_turn = Options(turn=int(turn), turn_decay=0.4, turn_l2_penalty=l2)
        step.apply([update], Options(l2_penalty=0.2, decay=0.1) | in_turn)

    backend.compile(apply)(tf.IndexedSlices(tf.constant(values), tf.constant(ids)))
    for actual, wanted in zip(state, expected, strict=True):
        assert_close(actual, wanted, ONE_STEP[tf.float32])


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({"turns": [1, 2]}, "2 turns were given for 1"),
        ({"turns": [-1]}, r"turns\[0\] = -1"),
        ({"turns": [2], "absent_rows": "update"}, 'needs absent_rows = "skip"'),
    ],
)
def test_op_refuses_bad_turns(attributes, words):
    lists = {name: [] for name in ("slots", "average", "grad", "indices", "hypers", "hyper_names")}
    var, usual = tf.Variable([1.0]), {"T": tf.float32, "rule": "keep", "absent_rows": "skip"}
    with pytest.raises(tf.errors.InvalidArgumentError, match=words):
        raw_ops.ResourceApplyRuleV2(var=[var.handle], **lists, **usual | attributes)


@pytest.mark.parametrize("make", [optimizers.AdamW, keras2.AdamW, heavy_ball.keras])
def test_unused_rows_have_had_all_their_decay_after_a_round(make, backend):
    optimizer = make(learning_rate=0.25, weight_decay=0.5, lazy=True)
    table = train(optimizer, [slices([4])] * K, backend.compile)
    assert_close(np.delete(table, 4, 0), np.full([ROWS - 1, 2], 0.875**K), ONE_STEP[tf.float32])
    assert not np.delete(optimizer.variables[-1].numpy(), 4, 0).any()


@pytest.mark.parametrize("make", [optimizers.SGD, keras2.SGD, heavy_ball.keras2])
def test_unused_rows_take_one_step_with_the_penalty_of_a_round(make):
    optimizer = make(learning_rate=0.25, groups=[Group("table", l2=0.125, lazy=True)])
    table = train(optimizer, [slices([0], 0.0)] * 2)
    assert table[1:, 0].tolist() == [1 - 0.25 * 2 * 0.125 * K] * 5 + [1] * (ROWS - 6)


def test_large_penalty_does_not_overshoot():
    optimizer = optimizers.SGD(1.0, lazy=True, groups=[Group("table", l2=0.25)])
    assert train(optimizer, [slices([0])])[1:4, 0].tolist() == [0, 0, 1]


@pytest.mark.parametrize("name", ["Adan", "StableAdamW", "NovoGrad"])
def test_decay_inside_a_rule_shrinks_unused_rows_as_the_exact_step_does(name):
    """A round at once differs from its steps in the second order: here by under 1% of the loss."""
    options = {"learning_rate": 0.01, "weight_decay": 0.01, "beta_1": 0.25}
    exact, lazy = (
        1
        - train(getattr(optimizers, name)(**options, lazy=lazy), [slices([0])] * 8 * K, tf.function)
        for lazy in (False, True)
    )
    np.testing.assert_allclose(lazy[1:], exact[1:], rtol=0.01)


def test_decay_of_lars_is_a_penalty_on_unused_rows():
    options = {"momentum": 0.0, "weight_decay": 0.125, "exclude_from_layer_adaptation": ["table"]}
    table = train(optimizers.LARS(0.5, lazy=True, **options), [slices([0], 0.0)])
    assert table[:4, 0].tolist() == [1 - 0.5 * 0.125, *[1 - 0.5 * 0.125 * K] * 2, 1]


@pytest.mark.parametrize("options", [{}, {"weight_decay": 0.1}])
def test_without_decay_or_l2_it_has_the_bits_of_strict(options):
    def trained(lazy):
        optimizer = optimizers.Adam(0.1, lazy=lazy, **options)
        optimizer.exclude_from_weight_decay(var_names=["table"])
        return train(optimizer, [slices([i, 9]) for i in range(K)])

    np.testing.assert_array_equal(trained(True), trained("strict"))


def test_constraint_holds_in_the_rows_whose_turn_it_was(backend):
    optimizer = optimizers.AdamW(0.5, weight_decay=0.5, lazy=True)
    constraint = keras.constraints.UnitNorm(axis=1)
    table = train(optimizer, [slices([9])] * 2, backend.compile, constraint=constraint)
    expected = [1 if row < 6 or row == 9 else 2**0.5 for row in range(ROWS)]
    assert_close(np.linalg.norm(table, axis=1), np.array(expected), MANY_STEPS[tf.float32])


@pytest.mark.parametrize("lazy", [False, True, "strict"])
@pytest.mark.parametrize("cls", [optimizers.Adam, optimizers.LazyAdam, keras2.Adam])
def test_configs_pickles_and_fuse_keep_the_mode(cls, lazy):
    group = pickle.loads(pickle.dumps(Group("table", lazy=lazy)))
    optimizer = cls(lazy=lazy, groups=[group])
    for copy in (cls.from_config(optimizer.get_config()), optimizers.fuse(optimizer, lazy=lazy)):
        assert (copy.lazy, copy.engine.roster.grouping.groups[0].lazy) == (lazy, lazy)
    assert cls(**cls(lazy=lazy).get_config()).lazy == lazy


def test_other_words_are_refused():
    with pytest.raises(ValueError, match="`lazy` must be False, True or \"strict\", but is 'yes'"):
        optimizers.Adam(lazy="yes")
