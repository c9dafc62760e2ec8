import keras
import numpy as np
import pytest
import tensorflow as tf
from support.keras_training import assert_same, fit, make_data, make_model
from support.reference import ONE_STEP, assert_close

from tf_ops import optimizers
from tf_ops.callbacks import SwapAverages

X = np.linspace(1, 2, 4, dtype="float32")[:, None]
AVERAGING = {
    "schedule-free": lambda: optimizers.ScheduleFreeAdamW(0.1),
    "swa": lambda: optimizers.SWA(optimizers.SGD(0.1), average_period=4),
    "ema inside": lambda: optimizers.LossScaleOptimizer(
        optimizers.Lookahead(optimizers.SGD(0.1, use_ema=True, ema_momentum=0.5), 3), 2.0
    ),
}


def fitted(make, epochs, dtype=None, **arguments):
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones", dtype=dtype)
    model = keras.Sequential([keras.Input([1]), layer])
    model.compile(make(), "mse", run_eagerly=True)
    model.fit(X, 0 * X, batch_size=2, epochs=epochs, shuffle=False, verbose=0, **arguments)
    return model


@pytest.mark.parametrize("make", AVERAGING.values(), ids=AVERAGING)
def test_validation_and_checkpoints_see_what_the_end_would_leave(make, tmp_path):
    saver = keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras")
    model = fitted(make, 3, validation_data=(X, 0 * X), callbacks=[SwapAverages(), saver])
    shorter = fitted(make, 2)
    loss = shorter.evaluate(X, 0 * X, verbose=0)
    assert_close(model.history.history["val_loss"][1], loss, ONE_STEP[tf.float32])
    assert_same(keras.saving.load_model(tmp_path / "2.keras").weights, shorter.weights, 0)
    assert_same(model.weights, fitted(make, 3).weights, 0)


def test_16_bit_weights_go_on_as_without():
    def make():
        return optimizers.SGD(0.1, use_ema=True, ema_momentum=0.5)

    runs = (fitted(make, 3, "bfloat16", callbacks=each) for each in ([SwapAverages()], []))
    assert_same(*(run.weights for run in runs), 0)


def test_optimizer_without_averages_is_refused():
    with pytest.raises(ValueError, match="needs an optimizer that averages"):
        fitted(optimizers.SGD, 1, callbacks=[SwapAverages()])


def test_backup_holds_the_weights_that_are_being_trained(tmp_path):
    class Interrupt(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            if epoch == 1:
                raise InterruptedError

    def run(*callbacks):
        model = make_model(optimizers.SWA(optimizers.SGD(0.1), 0, 1))
        model.optimizer.build(model.trainable_variables)
        return fit(model, epochs=2, callbacks=list(callbacks), validation_data=make_data())

    backup, swap = keras.callbacks.BackupAndRestore(str(tmp_path)), SwapAverages()
    with pytest.raises(ValueError, match="List BackupAndRestore before SwapAverages"):
        run(swap, backup)
    with pytest.raises(InterruptedError):
        run(backup, swap, Interrupt())
    assert_same(run(backup, swap).weights, run(swap).weights, 0)
