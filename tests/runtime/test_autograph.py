"""In a plain `tf.function`, AutoGraph rewrites the user's code that we call, and none of ours."""

import keras
import pytest
import tensorflow as tf
import tf_keras
from support import cases
from support.training import Training, gradients
from tensorflow.python.autograph.impl import api

import tf_ops
from tf_ops import keras2, legacy, optimizers, train


@pytest.fixture
def rewritten(monkeypatch):
    """The module of each function that AutoGraph converts, or takes from its cache."""
    modules, convert = [], api._convert_actual
    monkeypatch.setattr(
        api, "_convert_actual", lambda f, *a: modules.append(f.__module__) or convert(f, *a)
    )
    return modules


@cases.every(case for case in cases.classes() if case.name in ("Adam", "AdamOptimizer"))
def test_no_step_is_rewritten(case, rewritten):
    Training(case, compile=tf.function).train(gradients(steps=1))
    assert set(rewritten) == {"support.training"}


def test_no_lookup_or_loss_is_rewritten(rewritten):
    table = tf.Variable(tf.ones([3, 2]))

    @tf.function
    def loss():
        features = tf_ops.nn.embedding_bag(table, [[0, 1]])
        return tf_ops.nn.linear_cross_entropy(features, table, [2], transpose_kernel=True)

    loss()
    assert set(rewritten) == {__name__}


def halved_if_positive(x):
    """Only AutoGraph can trace this."""
    if tf.reduce_sum(x) > 0:
        x = x / 2
    return x


def decay(step=0):
    return halved_if_positive(tf.cast(step, tf.float32) + 1)


def schedule_of(framework):
    base = framework.optimizers.schedules.LearningRateSchedule
    return type("Mine", (base,), {"__call__": lambda self, step: decay(step)})()


def weight_after_step(optimizer, var, grad=0.0):
    @tf.function
    def step():
        optimizer.apply_gradients([(tf.fill(var.shape, grad), var)])

    step()
    return float(tf.reduce_sum(var))


@pytest.mark.parametrize("is_schedule", [False, True])
@pytest.mark.parametrize(("module", "framework"), [(optimizers, keras), (keras2, tf_keras)])
def test_users_decay_is_converted(module, framework, is_schedule):
    optimizer = module.SGD(1.0, weight_decay=schedule_of(framework) if is_schedule else decay)
    assert weight_after_step(optimizer, tf.Variable(1.0)) == 0.5


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (optimizers.SGD, 0.5),
        (keras2.SGD, 0.5),
        (legacy.SGD, 0.5),
        (lambda: train.GradientDescentOptimizer(0.1), 0.5),
        (lambda: optimizers.Lookahead("sgd", 1), 0.375),  # Again after the step back, from 0.75.
    ],
)
def test_users_constraint_is_converted(make, expected):
    assert weight_after_step(make(), tf.Variable(1.0, constraint=halved_if_positive)) == expected


def test_users_sign_decay_is_converted():
    var, count = tf.Variable(1.0), tf.Variable(0)
    optimizer = train.AddSignOptimizer(0.25, sign_decay_fn=decay)

    @tf.function
    def step():
        optimizer.apply_gradients([(tf.ones([]), var)], count)

    step()
    assert var == 1 - 0.25 * (1 + 0.5)


def test_users_hooks_are_converted():
    class Keras3(optimizers.SGD):
        def apply(self, grads, variables=None):
            super().apply([halved_if_positive(grads[0])], variables)

    class Keras2(keras2.SGD):
        def aggregate_gradients(self, pairs):
            return [(halved_if_positive(pairs[0][0]), pairs[0][1])]

    class Legacy(legacy.SGD):
        def apply_gradients(self, pairs, *args, **kwargs):
            pairs = [(halved_if_positive(pairs[0][0]), pairs[0][1])]
            return super().apply_gradients(pairs, *args, **kwargs)

    class V1(train.GradientDescentOptimizer):
        def _prepare(self):
            self._learning_rate_tensor = decay()

        def _finish(self, update_ops, name_scope):
            return super()._finish([*update_ops, decay()], name_scope)

    class Muon(optimizers.Muon):
        def zeropower_via_newtonschulz5(self, x, steps):
            return 2 * halved_if_positive(x)

        def lr_adjust(self, x):
            return halved_if_positive(x)

    class Built(optimizers.SGD):
        def build(self, variables):
            super().build(variables)
            halved_if_positive(tf.ones([]))

    for optimizer in [
        optimizers.SWA(Keras3(1.0)),
        Built(0.5),
        optimizers.SWA(Built(0.5)),
        Keras2(1.0),
        legacy.SWA(Legacy(1.0)),
        V1(1.0),
        Muon(1.0, weight_decay=None, nesterov=False),
    ]:
        assert weight_after_step(optimizer, tf.Variable([[1.0]]), grad=1.0) == 0.5, optimizer
