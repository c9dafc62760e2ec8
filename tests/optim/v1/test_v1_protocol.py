"""What tf.compat.v1.train.Optimizer promises, beyond the arithmetic."""

import inspect

import numpy as np
import pytest
import tensorflow as tf
from support.reference import MANY_STEPS, assert_close
from support.v1_training import MODES, Eager, ids_of, loss_of, make, trainer, usual_arguments

from tf_ops import train

v1 = tf.compat.v1
CLASSES = [cls for name in train.__all__ if inspect.isclass(cls := getattr(train, name))]
every_class = pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)


def assert_same(ours, expected, tolerance=MANY_STEPS[tf.float32]):
    for name, value in expected.items():
        assert_close(ours[name], value, tolerance, name)


@every_class
def test_learning_rate_may_be_a_tensor_or_a_callable(cls):
    arguments = usual_arguments(cls)
    expected = Eager(cls, arguments).train(range(3))
    rate = arguments["learning_rate"]
    rates = [tf.constant(rate), tf.Variable(rate)]
    if not cls.__name__.startswith(("Ftrl", "Proximal", "AdagradDA")):  # Nor can their twins.
        rates.append(lambda: arguments["learning_rate"])
    for rate in rates:
        assert_same(Eager(cls, arguments | {"learning_rate": rate}).train(range(3)), expected)


@pytest.mark.sampled
@every_class
@pytest.mark.parametrize("mode", ["eager", "ref_session"])
def test_float16_weights_train_with_float32_slots(cls, mode):
    arguments = usual_arguments(cls)
    half = trainer(mode, cls, arguments, "float16").train([0])
    assert {v.dtype for name, v in half.items() if "/" in name} <= {np.dtype("float32")}
    # The model itself runs in float16, so its gradients are right to about 1%.
    assert_close(half["bias"], Eager(cls, arguments).train([0])["bias"], 0.01)


@pytest.mark.sampled(6)
@every_class
def test_two_replicas_equal_one_device(cls, strategy):
    arguments = usual_arguments(cls)
    with strategy.scope():
        run = Eager(cls, arguments)

    def replica(ids):
        run.optimizer.minimize(
            lambda: loss_of(run.variables, ids) / 2, run.global_step, run.variables
        )

    one = Eager(cls, arguments)
    step = tf.function(lambda ids: strategy.run(replica, [ids]), autograph=False)
    for i in range(3):
        ids = tf.constant(ids_of(i)[:6])
        one.step(ids)
        halves = tf.reshape(ids, [2, 3])
        step(
            strategy.experimental_distribute_values_from_function(
                lambda c, h=halves: h[c.replica_id_in_sync_group]
            )
        )
    assert_same(run.train([]), one.train([]))
    for var in [*run.variables, *run.optimizer.variables(), run.global_step]:
        for copy in getattr(var, "values", ()):
            np.testing.assert_array_equal(copy, var)


@pytest.mark.parametrize("use_resource", [False, True])
def test_partitioned_embedding_equals_stock(use_resource):
    def result(module):
        with tf.Graph().as_default(), v1.Session() as session:
            table = v1.get_variable(
                "table", [10, 4], initializer=v1.ones_initializer(),
                partitioner=v1.fixed_size_partitioner(3), use_resource=use_resource,
            )  # fmt: skip
            rows = v1.nn.embedding_lookup(table, [0, 3, 3, 7])  # None of them in the last shard.
            train_op = module.AdamOptimizer(0.1).minimize(tf.reduce_sum(rows**2 * [1, 2, 3, -4]))
            session.run(v1.global_variables_initializer())
            for _ in range(5):
                session.run(train_op)
            assert v1.get_collection(v1.GraphKeys.TRAIN_OP) == [train_op]
            return session.run({v.op.name: v for v in v1.global_variables()})

    assert_same(result(train), result(v1.train))


@pytest.mark.parametrize("mode", MODES)
def test_subclass_hooks_run_with_unique_ids_and_may_call_super(mode):
    class Doubled(train.MomentumOptimizer):
        def _apply_dense(self, grad, var):
            return super()._apply_dense(2 * grad, var)

        def _resource_apply_dense(self, grad, var):
            return super()._resource_apply_dense(2 * grad, var)

        def _apply_sparse(self, grad, var):
            return super()._apply_sparse(
                tf.IndexedSlices(self.twice(grad.values, grad.indices), grad.indices), var
            )

        def _resource_apply_sparse(self, grad, var, indices):
            return super()._resource_apply_sparse(self.twice(grad, indices), var, indices)

        def twice(self, grad, indices):
            unique = tf.equal(tf.size(indices), tf.size(tf.unique(indices).y))
            return grad * 2 * tf.cast(unique, grad.dtype)

    ours = trainer(mode, Doubled, {"learning_rate": 0.05, "momentum": 0.8}).train(range(4))
    twin = Eager(v1.train.MomentumOptimizer, {"learning_rate": 0.1, "momentum": 0.8}).train(
        range(4)
    )
    assert_same(ours, {name: twin[name] for name in ("table", "kernel", "bias")})


@pytest.mark.parametrize("use_resource", [False, True])
def test_constraint_follows_the_update(use_resource):
    with tf.Graph().as_default(), v1.Session() as session:
        var = v1.Variable([1.0, 3.0], constraint=tf.nn.relu, use_resource=use_resource)
        optimizer = train.GradientDescentOptimizer(2.0)
        train_op = optimizer.minimize(tf.reduce_sum(var))
        session.run(var.initializer)
        session.run(train_op)
        np.testing.assert_array_equal(session.run(var), [0, 1])
        with pytest.raises(RuntimeError, match="Cannot use a constraint function on a sparse"):
            optimizer.minimize(tf.gather(var, 0))


@every_class
def test_no_gradient_at_all_is_an_error(cls):
    optimizer = make(cls, usual_arguments(cls), tf.Variable(0, dtype=tf.int64))
    with pytest.raises(ValueError, match="No gradients provided"):
        optimizer.apply_gradients([(None, tf.Variable(1.0))], tf.Variable(0, dtype=tf.int64))
