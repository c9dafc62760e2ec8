"""Updates far below a 16-bit weight's last place add up, in every front end."""

import numpy as np
import pytest
import tensorflow as tf
from support import cases
from support.reference import wide

from tf_ops import keras2, legacy, optimizers, train

SIZE = 4000
LAST_PLACE = {tf.bfloat16: 2.0**-8, tf.float16: 2.0**-11}  # Of the values between 0.5 and 1.


def trained(make, dtype, steps, compile=tf.function, shape=(SIZE,)):
    """From ones, with gradients of one."""
    var, count = tf.Variable(tf.ones(shape, dtype)), tf.Variable(0, dtype=tf.int64)
    optimizer = make(count)
    extra = [count] if isinstance(optimizer, tf.compat.v1.train.Optimizer) else []

    def step():
        optimizer.apply_gradients([(tf.ones_like(var), var)], *extra)

    step = compile(step)
    for done in range(steps):
        count.assign(done)  # BERT's optimizer leaves that to its caller.
        step()
    return wide(var)


def five_sigmas(dtype, steps):
    """Of the mean. Each rounding has a deviation of at most half the gap."""
    return 5 * LAST_PLACE[dtype] / 2 * np.sqrt(steps / SIZE)


@pytest.mark.parametrize(
    ("dtype", "rate", "result"), [(tf.bfloat16, 1e-3, 0.5), (tf.float16, 1e-4, 0.95)], ids=str
)
@pytest.mark.parametrize("cls", [optimizers.Adam, keras2.Adam, legacy.Adam, train.AdamOptimizer])
def test_500_steps_of_default_adam(cls, dtype, rate, result):
    mean = trained(lambda _: cls(rate), dtype, 500).mean()
    assert abs(mean - result) < five_sigmas(dtype, 500)


@pytest.mark.sampled(case=cases.each_class)
@pytest.mark.parametrize("dtype", LAST_PLACE, ids=str)
@cases.every(cases.classes())
def test_every_class_moves_the_mean_as_in_float32(case, dtype):
    if case.name == "Prodigy":  # With a fixed rate: its estimate would feed on the noise.
        case = case.changed({"d0": 1e-4, "d_coef": 1e-6})

    def mean(dtype):
        weights = trained(lambda count: case.make(global_step=count), dtype, 7, lambda f: f)
        return weights.mean()

    assert abs(mean(dtype) - mean(tf.float32)) < five_sigmas(dtype, 7)


def test_v1_class_that_counts_its_steps_needs_no_global_step():
    var, optimizer = tf.Variable(tf.ones([SIZE], tf.bfloat16)), train.LAMBOptimizer(1e-3)
    for _ in range(20):
        optimizer.apply_gradients([(tf.ones_like(var), var)])
    assert abs(wide(var).mean() - 0.999**20) < five_sigmas(tf.bfloat16, 20)


@pytest.mark.parametrize("graph", [False, True])
def test_v1_class_without_a_counter_names_the_cure_and_writes_nothing(graph):
    with tf.Graph().as_default() if graph else tf.name_scope("eager"):
        variables = [tf.Variable(1, dtype=dtype) for dtype in (tf.float32, tf.bfloat16)]
        pairs = [(tf.ones_like(var), var) for var in variables]
        with pytest.raises(ValueError, match=r"bfloat16.*Pass `global_step`"):
            train.GradientDescentOptimizer(1.0).apply_gradients(pairs)
    assert graph or variables[0] == 1


@pytest.mark.parametrize("module", [optimizers, keras2])
def test_rounding_to_the_nearest_can_be_asked_for_and_is_saved(module):
    config = module.Adam(stochastic_rounding=False).get_config()
    assert np.all(trained(lambda _: module.Adam.from_config(config), tf.bfloat16, 3) == 1)


def test_lookahead_rounds_as_the_optimizer_inside():
    def make(_):
        return optimizers.Lookahead(optimizers.SGD(0.03, stochastic_rounding=False), 3, 0.3)

    assert len(set(trained(make, tf.bfloat16, 3, lambda f: f))) == 1
