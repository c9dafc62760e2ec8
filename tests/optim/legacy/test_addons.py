"""The wrappers and the decay of TensorFlow Addons, beyond the parity of their steps."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support.cases import Case
from support.reference import MANY_STEPS, assert_close
from support.training import Training, gradients

from tf_ops import legacy

stock = tf_keras.optimizers.legacy
CLOSE = MANY_STEPS[tf.float32]


def weights_after(optimizer, traced=False):
    run = Training(Case("legacy", "SGD"), compile=tf.function if traced else lambda f: f)
    run.optimizer = optimizer
    return np.concatenate([np.ravel(var) for var in run.train(gradients()).variables])


@pytest.mark.parametrize(("base", "same"), [(stock.Adam, legacy.AdamW), (stock.SGD, legacy.SGDW)])
@pytest.mark.parametrize("is_foreign", [False, True])
def test_extended_class_equals_the_ready_one(base, same, is_foreign):
    extended = legacy.extend_with_decoupled_weight_decay(
        type("Own", (base,), {}) if is_foreign else base
    )
    arguments = {"weight_decay": 0.1, "learning_rate": 0.05, "exclude_from_weight_decay": ["bias"]}
    optimizer = extended.from_config(extended(**arguments).get_config())
    assert_close(weights_after(optimizer, traced=True), weights_after(same(**arguments)), CLOSE)


@pytest.mark.parametrize(
    "base", [legacy.LAMB, legacy.Lookahead, tf_keras.optimizers.Adam, stock.Adam()]
)
def test_what_cannot_be_extended_is_refused(base):
    with pytest.raises(TypeError, match=r"of its own|wraps an optimizer|Expected a subclass"):
        legacy.extend_with_decoupled_weight_decay(base)


@pytest.mark.parametrize("clip", [{"clipnorm": 1.0}, {"clipvalue": 0.5}], ids=str)
def test_wrapper_and_inner_optimizer_may_each_clip(clip):
    inside = weights_after(legacy.Lookahead(stock.SGD(0.1, **clip), 3))
    assert_close(weights_after(legacy.Lookahead(legacy.SGD(0.1), 3, **clip)), inside, CLOSE)
    assert np.abs(weights_after(legacy.Lookahead(stock.SGD(0.1), 3)) - inside).max() > 0.01


@pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")
@pytest.mark.parametrize("wrapper", [legacy.Lookahead, legacy.SWA])
def test_fit_on_two_replicas_and_in_a_saved_model(wrapper, mirrored, tmp_path):
    def make():
        tf_keras.utils.set_random_seed(0)
        model = tf_keras.Sequential([tf_keras.layers.Dense(2, input_shape=[3])])
        model.compile(wrapper("adam", 2), "mse")
        return model

    def fit(model):
        x = np.random.default_rng(0).normal(size=(16, 3))
        rate = tf_keras.callbacks.LearningRateScheduler(lambda epoch: 0.1)
        model.fit(x, x[:, :2], batch_size=4, epochs=4, shuffle=False, verbose=0, callbacks=[rate])
        if wrapper is legacy.SWA:
            model.optimizer.assign_average_vars(model.variables)
        return model.weights[0]

    with mirrored.scope():
        replicated = make()
    model = make()
    assert_close(fit(replicated), fit(model), CLOSE)
    model.save(tmp_path / "model.h5")
    assert_close(fit(tf_keras.models.load_model(tmp_path / "model.h5")), fit(model), 0)


@pytest.mark.parametrize("inner", [legacy.Adam, legacy.LAMB, stock.Adam])
def test_config_keeps_the_inner_class(inner):
    loaded = legacy.Lookahead.from_config(legacy.Lookahead(inner()).get_config())
    assert type(loaded._optimizer) is inner


def test_lookahead_in_a_v1_graph():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        var = tf.Variable([1.0])
        step = legacy.Lookahead(legacy.SGD(1.0), 2).apply_gradients([(tf.ones([1]), var)])
        session.run(tf.compat.v1.global_variables_initializer())
        assert [(session.run(step), session.run(var)[0])[1] for _ in range(4)] == [0, 0, -1, -1]
