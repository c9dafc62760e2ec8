"""The ends of ranges, and values beyond them."""

from math import inf, nan

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import cases
from support.cases import every
from support.training import Training, gradients

import tf_ops
from tf_ops import legacy, losses, optimizers, train

OUTSIDE = {
    **{name: [-0.1, 1.1, nan] for name in ("beta_1", "beta_2", "beta_3", "beta1", "beta2", "beta")},
    **{name: [-0.1, 1.1] for name in ("momentum", "warmup_proportion")},
    **{name: [-1e-9, nan] for name in ("epsilon", "final_lr", "gamma", "total_steps")},
    **{name: [nan, inf, "0.1"] for name in ("learning_rate", "weight_decay", "weight_decay_rate")},
    **{name: [nan] for name in ("alpha", "base_lr", "min_lr")},
    "initial_accumulator_value": [-0.1],
    "warmup_steps": [-1],
    "sma_threshold": [3.9],
    **{name: [0.0, -2.0] for name in ("base", "d0", "d_coef")},
    **{name: [-0.1] for name in ("l1_regularization_strength", "l2_regularization_strength")},
    **{name: [0, 1.5] for name in ("sync_period", "average_period")},
    "start_averaging": [-1, 0.5],
    "slow_step_size": [-0.1, 1.1],
    "trust_coefficient": [-0.1, nan],
    "growth_rate": [0.9],
}


@every(cases.classes(twins=False))
def test_class_without_a_twin_refuses_what_is_out_of_range(case):
    for name, (usual, *ends) in case.values.items():
        if not isinstance(usual, int | float):
            continue
        open_end = [1.0] if name.startswith("beta") and 1.0 not in ends else []
        for value in OUTSIDE[name] + open_end:
            with pytest.raises(ValueError, match=f"`{name}` must be .*, but is {value!r}"):
                case.changed({name: value}).make()


def test_other_constructors_name_the_argument():
    with pytest.raises(ValueError, match="`beta1` must be"):
        train.LazyAdamOptimizer(0.1, np.float32(2))
    with pytest.raises(ValueError, match="`label_smoothing` must be between 0 and 1"):
        losses.SparseCategoricalCrossentropy(label_smoothing=1.5)
    with pytest.raises(ValueError, match="`rounding_seed` must be a whole number"):
        optimizers.Adam(rounding_seed=0.5)


def test_what_the_twin_accepts_is_accepted():
    assert optimizers.Adam(beta_1=1.5, epsilon=-1.0).beta_1 == 1.5
    assert legacy.Adam(beta_1=1.5).beta_1 == 1.5


def weight_after(optimizer, *grads):
    var = tf.Variable([1.0])
    for grad in grads:
        optimizer.apply_gradients([(tf.constant([grad], tf.float32), var)])
    return float(var[0])


@pytest.mark.parametrize("option", ["clipnorm", "global_clipnorm"])
@pytest.mark.parametrize("module", [optimizers, legacy])
def test_infinite_limit_clips_nothing(module, option):
    assert weight_after(module.SGD(0.1, **{option: inf}), 1) == pytest.approx(0.9)
    assert weight_after(module.SGD(0.1, **{option: inf}), 0) == 1


def test_moving_average_neither_cancels_nor_turns_overflow_into_nan():
    assert weight_after(optimizers.RMSprop(0.1, rho=0), 100, 0.01) == pytest.approx(0.8, abs=1e-4)
    assert weight_after(optimizers.RMSprop(0.1), 2e19, 1, 1) == 1
    # Stock's Adam has both faults. Each step here is the rate times the gradient's sign.
    adam = optimizers.Adam(0.1, beta_1=0, beta_2=0)
    assert weight_after(adam, 100, 0.01) == pytest.approx(0.8, abs=1e-4)
    assert weight_after(optimizers.Adam(0.1), 2e19, 1, 1) == 1


def test_centered_variance_is_exactly_zero_at_a_rho_of_zero(backend, random):
    grad, var = np.float32(100 * random.normal(size=50)), tf.Variable(tf.zeros([50]))
    optimizer = optimizers.RMSprop(1.0, rho=0, epsilon=2.0**-20, centered=True)
    optimizer.build([var])
    backend.compile(lambda grad: optimizer.apply([grad]))(tf.constant(grad))
    np.testing.assert_allclose(var, -grad * 2.0**10, rtol=1e-6)  # A few roundings.


@pytest.mark.parametrize(("options", "value"), [({"epsilon": 0}, 1), ({"global_clipnorm": 1}, inf)])
def test_sweep_skips_untrained_rows_only_where_a_step_would_not_change_them(options, value):
    def result(module, convert):
        var = keras.Variable(np.ones([100, 8], "float32"))
        grad = tf.IndexedSlices(
            tf.fill([1, 8], float(value)), tf.constant([0]), tf.constant([100, 8])
        )
        module.Adam(**options).apply([convert(grad)], [var])
        return np.isnan(var.numpy())

    wanted = result(keras.optimizers, tf.convert_to_tensor)
    assert wanted[1:].all()
    np.testing.assert_array_equal(result(optimizers, lambda grad: grad), wanted)


def test_scale_that_never_grows_still_halves():
    optimizer = tf_ops.optimizers.LossScaleOptimizer(optimizers.SGD(), 8.0, dynamic_growth_steps=0)
    weight_after(optimizer, inf, 1)
    assert optimizer.dynamic_scale.numpy() == 4


@every(cases.classes(twins=False))
def test_gradient_whose_square_overflows_leaves_the_weights_finite(case):
    history = gradients(steps=4)
    history[0][1][0, 0] = history[2][1][0, 0] = 1e20
    assert np.isfinite(Training(case).train(history).variables[1]).all()
