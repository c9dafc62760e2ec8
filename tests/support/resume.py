"""The second half of interrupted runs, in a process of its own. Usage: resume.py FOLDER"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from support.keras_training import fit, make_model, state_of
from tf_ops import optimizers

RUNS = {
    "keras": lambda: optimizers.AdamW(0.01, global_clipnorm=1.0, gradient_accumulation_steps=4),
    "weights": lambda: optimizers.LossScaleOptimizer(optimizers.Nadam(0.01, lazy=True), 8.0, 4),
    "checkpoint": lambda: optimizers.LAMB(
        0.01, weight_decay=0.1, exclude_from_weight_decay=["bias"]
    ),
    "backup": lambda: optimizers.RectifiedAdam(0.01, total_steps=12),
}


def built(kind):
    model = make_model(RUNS[kind]())
    model.optimizer.build(model.trainable_variables)
    return model


def main(folder):
    models = {kind: built(kind) for kind in RUNS if kind != "keras"}
    models["keras"] = keras.saving.load_model(folder / "model.keras")
    models["weights"].load_weights(folder / "model.weights.h5")
    tf.train.Checkpoint(model=models["checkpoint"]).read(str(folder / "checkpoint"))
    for kind, model in models.items():
        if kind == "backup":
            fit(
                model,
                epochs=2,
                callbacks=[keras.callbacks.BackupAndRestore(str(folder / "backup"))],
            )
        else:
            fit(model)
        np.savez(folder / kind, *(variable.numpy() for variable in state_of(model)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
