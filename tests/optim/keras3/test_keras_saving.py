import keras
import numpy as np
import pytest
import tensorflow as tf
from support import resume
from support.keras_training import (
    CLASSES,
    TWINS,
    Run,
    assert_same,
    fit,
    make_data,
    make_model,
    state_of,
)
from support.processes import python
from support.reference import MANY_STEPS

from tf_ops import optimizers


class Interrupt(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 1:
            raise InterruptedError


def test_run_resumed_in_a_new_process_equals_the_uninterrupted_one_to_the_bit(tmp_path):
    fit(resume.built("keras")).save(tmp_path / "model.keras")
    fit(resume.built("weights")).save_weights(tmp_path / "model.weights.h5")
    tf.train.Checkpoint(model=fit(resume.built("checkpoint"))).write(str(tmp_path / "checkpoint"))
    backup = keras.callbacks.BackupAndRestore(str(tmp_path / "backup"))
    with pytest.raises(InterruptedError):
        fit(resume.built("backup"), epochs=2, callbacks=[backup, Interrupt()])
    python("tests/support/resume.py", tmp_path)
    for kind in resume.RUNS:
        resumed = np.load(tmp_path / f"{kind}.npz").values()
        assert_same(resumed, state_of(fit(resume.built(kind), epochs=2)), 0)


@pytest.mark.filterwarnings("ignore:.*is dense")
@pytest.mark.parametrize("name", CLASSES)
def test_keras_file_restores_class_config_and_state(name, tmp_path):
    model = make_model(CLASSES[name](0.01, clipnorm=1.0))
    model.optimizer.apply([tf.ones_like(weight) for weight in model.weights], model.weights)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert type(loaded.optimizer) is CLASSES[name]
    assert loaded.optimizer.get_config() == model.optimizer.get_config()
    assert_same(state_of(loaded), state_of(model), 0)


@pytest.mark.sampled(6)
@pytest.mark.parametrize("to_stock", [False, True], ids=["in", "out"])
@pytest.mark.parametrize("name", TWINS)
def test_state_goes_both_ways_with_stock(name, to_stock, tmp_path):
    classes = [getattr(keras.optimizers, name), CLASSES[name]]
    first, second = classes[::-1] if to_stock else classes
    before, after = Run(first(use_ema=True)).train(range(3)), Run(second(use_ema=True))
    path = tf.train.Checkpoint(w=before.variables, o=before.optimizer).write(str(tmp_path / "c"))
    tf.train.Checkpoint(w=after.variables, o=after.optimizer).read(path).assert_consumed()
    assert_same(after.train([3]).state, before.train([3]).state, MANY_STEPS[tf.float32])

    source, target = make_model(first()), make_model(second())
    source.optimizer.apply([tf.ones_like(weight) for weight in source.weights], source.weights)
    source.save_weights(tmp_path / "model.weights.h5")
    target.optimizer.build(target.trainable_variables)
    target.load_weights(tmp_path / "model.weights.h5")
    assert_same(state_of(target), state_of(source), 0)


def test_exported_model_serves_without_tf_ops(tmp_path):
    model, (ids, _) = fit(make_model(optimizers.Adam())), make_data()
    model.export(str(tmp_path / "served"), verbose=False)
    np.save(tmp_path / "ids", ids)
    script = (
        "import sys; sys.modules['tf_ops'] = None; import numpy as np, tensorflow as tf;"
        "model = tf.saved_model.load('served'); np.save('out', model.serve(np.load('ids.npy')))"
    )
    python("-c", script, cwd=tmp_path)
    assert_same([np.load(tmp_path / "out.npy")], [model(ids)], MANY_STEPS[tf.float32])


def load_into(saved, loading, path):
    """Returns the state that the loading optimizer had before."""
    source, target = make_model(saved), make_model(loading)
    saved.apply([tf.ones_like(weight) for weight in source.weights], source.weights)
    source.save_weights(path / "model.weights.h5")
    loading.build(target.trainable_variables)
    before = [variable.numpy() for variable in loading.variables]
    target.load_weights(path / "model.weights.h5")
    assert_same(target.weights, source.weights, 0)
    return before


@pytest.mark.parametrize(
    ("saved", "loading"),
    [
        (optimizers.Adam, optimizers.Adadelta),
        (keras.optimizers.Adam, optimizers.Adadelta),
        (keras.optimizers.Adam, optimizers.ScheduleFreeAdamW),
        (lambda: optimizers.Adam(name="mine"), optimizers.Adamax),
        (lambda: optimizers.Lookahead("adam"), lambda: optimizers.Lookahead("adadelta")),
    ],
)
def test_weights_file_leaves_another_algorithms_state_out(saved, loading, tmp_path):
    loading = loading()
    with pytest.warns(UserWarning, match="the optimizer keeps its own state"):
        before = load_into(saved(), loading, tmp_path)
    assert_same(loading.variables, before, 0)


@pytest.mark.filterwarnings("error:The file holds")
@pytest.mark.parametrize("module", [optimizers, keras.optimizers])
def test_adams_state_loads_into_adamw(module, tmp_path):
    saved, loading = module.Adam(0.5), optimizers.AdamW()
    load_into(saved, loading, tmp_path)
    assert_same(loading.variables, saved.variables, 0)
