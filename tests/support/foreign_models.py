"""Other people's models, each changed by `accelerate` alone: the time of a step, and the agreement.

Usage: python -m support.foreign_models NAME...

"recommenders" and "columns" need TF_USE_LEGACY_KERAS=1, and "hub" needs keras-hub. It fails if a
model trains otherwise than stock's does on the summed gradient.
"""

import functools
import sys

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from support.reference import MANY_STEPS
from tf_ops.python.tools.bench import accelerate_rows, workloads
from tf_ops.python.tools.bench.accelerate_rows import (
    BATCH,
    BATCHES,
    DEEPCTR_ROWS,
    batches,
    fit_step,
)
from tf_ops.python.tools.bench.sizes import size
from tf_ops.python.tools.timing import time_in_turns

STEPS = 10


def features():
    count = BATCHES * BATCH
    ids = {str(i): workloads.zipf_ids(rows, (count,), i) for i, rows in enumerate(DEEPCTR_ROWS)}
    numbers = np.float32(np.random.default_rng(0).random((count, 13)))
    return ids, numbers, np.float32(ids["0"] % 2)


def recommenders():
    """Its DLRM, with the optimizers that its documentation gives it."""
    import tensorflow_recommenders as tfrs
    import tf_keras

    class Tables(tf_keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.tables = [tf_keras.layers.Embedding(rows, 16) for rows in DEEPCTR_ROWS]

        def call(self, ids):
            return {name: self.tables[int(name)](each) for name, each in ids.items()}

    model, (ids, numbers, labels) = tfrs.experimental.models.Ranking(Tables()), features()
    data = batches(({"sparse_features": ids, "dense_features": numbers}, labels))
    model(next(iter(data))[0])
    parts = [
        (tf_keras.optimizers.legacy.Adagrad(), lambda: model.embedding_trainable_variables),
        (tf_keras.optimizers.legacy.Adam(), lambda: model.dense_trainable_variables),
    ]
    model.compile(tfrs.experimental.optimizers.CompositeOptimizer(parts))
    return model, data


def columns():
    import tf_keras

    (ids, _, labels), column = features(), tf.feature_column
    tables = [
        column.embedding_column(
            column.categorical_column_with_identity(name, DEEPCTR_ROWS[int(name)]), 16
        )
        for name in ids
    ]
    dense = [tf_keras.layers.Dense(units, "relu") for units in (256, 128)]
    model = tf_keras.Sequential(
        [tf_keras.layers.DenseFeatures(tables), *dense, tf_keras.layers.Dense(1)]
    )
    data = batches((ids, labels))
    model(next(iter(data))[0])
    model.compile("adam", tf_keras.losses.BinaryCrossentropy(from_logits=True))
    return model, data


def hub():
    """GPT-2's vocabulary under four small blocks."""
    from keras_hub import models as hub

    classes, width, length = size((50_257, 256, 128), (4000, 8, 4))
    backbone = hub.GPT2Backbone(classes, size(4, 1), 4, width, 4 * width, 0, length)
    model, tokens = (
        hub.GPT2CausalLM(backbone),
        np.int32(workloads.zipf_ids(classes, (64, length + 1))),
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adamw", loss, weighted_metrics=["accuracy"], jit_compile=False)
    inputs = {"token_ids": tokens[:, :-1], "padding_mask": tokens[:, :-1] >= 0}
    return model, batches((inputs, tokens[:, 1:]), 4)


MODELS = {
    **{
        name: functools.partial(accelerate_rows.deepctr, name)
        for name in ("DeepFM", "DCN", "xDeepFM")
    },
    **{make.__name__: make for make in (recommenders, columns, hub)},
    "rs": accelerate_rows.dlrm,
}


def on_summed_gradients(model):
    if isinstance(model, keras.Model):
        apply = model.optimizer.apply
        model.optimizer.apply = lambda grads, variables: apply(
            list(map(tf.convert_to_tensor, grads)), variables
        )


def compare(name):
    made = {kind: MODELS[name]() for kind in ("stock", "summed", "exact", "lazy")}
    start = made["stock"][0].get_weights()
    for model, _ in made.values():
        model.set_weights(start)
    on_summed_gradients(made["summed"][0])
    print(tf_ops.accelerate(made["exact"][0]))
    tf_ops.accelerate(made["lazy"][0], lazy=True)
    steps, losses = {kind: fit_step(*pair) for kind, pair in made.items()}, {}
    for kind, step in steps.items():
        losses[kind] = np.array([step()["loss"] for _ in range(STEPS)])
    apart = {kind: np.abs(losses["exact"] / losses[kind] - 1).max() for kind in ("stock", "summed")}
    del steps["summed"]
    seconds = {k: v.median for k, v in time_in_turns(steps, size(6, 0), size(7, 1)).items()}
    exact, lazy = (seconds["stock"] / seconds[kind] for kind in ("exact", "lazy"))
    print(
        f"{name}: stock {seconds['stock'] * 1e3:.1f} ms, exact {exact:.2f}x, lazy {lazy:.2f}x. The "
        f"loss is within {apart['stock']:.0e} of stock's, {apart['summed']:.0e} of the summed."
    )
    assert apart["summed"] < MANY_STEPS[tf.float32]


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        compare(argument)
