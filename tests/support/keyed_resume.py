"""A run on raw ids that is killed in its second epoch. Usage: keyed_resume.py FOLDER"""

import os
import signal
import sys
from pathlib import Path

import keras

from support.keyed import model_of, train
from tf_ops.callbacks import Evict


def fit(folder, *callbacks):
    """The backup comes before the eviction, which a run that resumes must make up for."""
    model, _ = model_of("keras", capacity=10, min_count=2)
    backup = keras.callbacks.BackupAndRestore(str(folder / "backup"))
    return model, train(model, 0, 9, epochs=3, callbacks=[backup, Evict(keep=0.5), *callbacks])


class Kill(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        if self.model.optimizer.iterations == 13:
            os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    fit(Path(sys.argv[1]), Kill())
