"""Bad input gets an error that names its cause, and changes no variable."""

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tf_ops import raw_ops

Invalid = tf.errors.InvalidArgumentError


@pytest.fixture
def state():
    """Three variables of ones, which every test must leave as they are."""
    variables = [tf.Variable(tf.ones([4, 2]), name=name) for name in ("table", "ms", "mom")]
    yield variables
    for variable in variables:
        np.testing.assert_array_equal(variable, np.ones([4, 2]))


def sparse_rmsprop(state, **changes):
    arguments = dict(zip(("var", "ms", "mom"), (v.handle for v in state), strict=True))
    arguments |= {"lr": 0.1, "rho": 0.9, "momentum": 0.5, "epsilon": 0.1}
    arguments |= {"grad": tf.ones([2, 2]), "indices": [0, 1]}
    raw_ops.ResourceSparseApplyRMSProp(**arguments | changes)


def apply_rule(state, **changes):
    arguments = {"var": [v.handle for v in state], "slots": [], "average": [], "T": tf.float32}
    arguments |= {"grad": 3 * [tf.ones([4, 2])], "indices": [], "rule": "add"}
    raw_ops.ResourceApplyRule(**arguments | {"hypers": [], "hyper_names": []} | changes)


@pytest.mark.parametrize("index", [4, -1, 2**40])
def test_index_out_of_range(state, index):
    message = (
        rf"ResourceSparseApplyRMSProp: indices\[1\] = {index} is outside \[0, 4\), the rows of "
        r'var "table.*"\. No variable was changed\.'
    )
    with pytest.raises(Invalid, match=message):
        sparse_rmsprop(state, indices=tf.constant([0, index], tf.int64))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lr": [0.1]}, r"lr must be a scalar, but has shape \[1\]"),
        ({"grad": np.ones([2, 3], "f")}, r"grad has shape \[2,3\], but must have shape \[2,2\]"),
        ({"grad": np.ones([3, 2], "f")}, r"grad has shape \[3,2\], but must have shape \[2,2\]"),
        ({"grad": 1.0}, r"grad has shape \[\], but must have shape \[2,2\]"),
        ({"indices": [[0, 1]]}, r"indices must be a vector, but has shape \[1,2\]"),
    ],
)
def test_wrong_shape(state, changes, message):
    with pytest.raises(Invalid, match=message):
        sparse_rmsprop(state, **changes)
    with pytest.raises(ValueError, match=message):  # In a graph, while it is built.
        tf.function(lambda: sparse_rmsprop(state, **changes), autograph=False)()


def test_slot_of_the_wrong_shape_or_dtype(state):
    short, double = tf.Variable(tf.ones([3, 2])), tf.Variable(tf.ones([4, 2], tf.float64))
    with pytest.raises(Invalid, match=r"mom has shape \[3,2\], but var has shape \[4,2\]"):
        sparse_rmsprop(state, mom=short.handle)
    with pytest.raises(Invalid, match=r"mom .* has dtype double, but must have dtype float"):
        sparse_rmsprop(state, mom=double.handle)


def test_scalar_variable_has_no_rows():
    with pytest.raises(Invalid, match="var is a scalar"):
        sparse_rmsprop([tf.Variable(1.0) for _ in range(3)], grad=tf.ones([2]))


def test_uninitialized_variable(state):
    handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[4, 2], shared_name="never_assigned")
    with pytest.raises(tf.errors.FailedPreconditionError, match='"never_assigned" is not init'):
        sparse_rmsprop(state, mom=handle)


def test_handle_of_something_else(state):
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
    with pytest.raises(Invalid, match=r"mom .* cannot be used here"):
        sparse_rmsprop(state, mom=table.resource_handle)
    with pytest.raises(Invalid, match="mom must be one variable's handle"):
        sparse_rmsprop(state, mom=tf.stack([state[2].handle, state[2].handle]))


def test_one_variable_as_weight_and_slot(state):
    with pytest.raises(Invalid, match=r"var .* and ms are the same variable"):
        sparse_rmsprop(state, ms=state[0].handle)


def test_variable_listed_twice(backend, state):
    with pytest.raises(Invalid, match=r"var\[0\] .*and var\[2\] are the same variable"):
        backend.compile(lambda: apply_rule([state[0], state[1], state[0]]))()


def test_complex_numbers_are_refused():
    var, one = tf.Variable([1j]), tf.constant(1j)
    with pytest.raises(Invalid, match="complex128 is not in the list of allowed values"):
        raw_ops.ResourceApplyRMSProp(
            var=var.handle, ms=var.handle, mom=var.handle,
            lr=one, rho=one, momentum=one, epsilon=one, grad=var,
        )  # fmt: skip


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rule": "adom"}, 'there is no rule "adom". The rules are: .*adam'),
        ({"rule": "adam"}, "2 slots a variable, but 0 were given for 3"),
        ({"hypers": [1.0], "hyper_names": ["lr"]}, 'no hyperparameter "lr". It takes: grad_scale'),
        ({"hypers": [1.0, 1.0], "hyper_names": ["decay", "decay"]}, '"decay" is given twice'),
        ({"hypers": [1.0]}, "1 hypers were given with 0 hyper_names"),
        (
            {"hypers": [[0.1, 0.2]], "hyper_names": ["decay"]},
            r"one value per variable, shape \[3\]",
        ),
        ({"grad": [np.ones([4, 2], "f")]}, "1 gradients were given for 3 variables"),
        ({"grad": 3 * [np.ones([4, 2])]}, r"grad\[0\] has dtype double, but var has dtype float"),
        ({"sparse": [0]}, "sparse names 1 gradients, but there are 0"),
        ({"sparse": [3], "indices": [[0]]}, r"sparse\[0\] = 3"),
        ({"sparse": [2], "indices": [[0, 1, 2, 9]]}, r"indices\[0\]\[3\] = 9 is outside"),
        (
            {"grad": [np.ones([4, 2], "f"), np.ones([4, 2], "f"), np.ones([8], "f")]},
            r"grad\[2\] has shape \[8\], but var\[2\] has shape \[4,2\]",
        ),
    ],
)
def test_list_op_checks_everything_before_its_first_write(state, changes, message):
    with pytest.raises(Invalid, match=message):
        apply_rule(state, **changes)


def test_missing_hyperparameter(state):
    with pytest.raises(Invalid, match='needs the hyperparameter "lr"'):
        apply_rule(state[:1], rule="plain_rmsprop", slots=[state[1].handle], grad=[])


@pytest.mark.parametrize(
    "call",
    [
        lambda table, ids: tf_ops.nn.embedding_bag(table, ids[None]),
        lambda table, ids: tf_ops.nn.sparse_softmax_cross_entropy_with_logits(ids, table),
        lambda table, ids: tf_ops.nn.label_rank(table, table, ids),
        lambda table, ids: tf_ops.nn.IdMap(3)(ids),
        lambda table, ids: tf_ops.scatter_add(table, ids, tf.ones([2, 2])),
    ],
)
def test_numpy_floats_are_not_cut_to_ids(call):
    with pytest.raises((TypeError, ValueError, tf.errors.OpError), match=r"float64|double"):
        call(tf.Variable(tf.eye(2)), np.array([0.5, 1.5]))
