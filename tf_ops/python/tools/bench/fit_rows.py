"""Rows that time a whole step of `model.fit`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from tf_ops import optimizers
from tf_ops.python.tools.bench import models, workloads
from tf_ops.python.tools.bench.corpus import Corpus
from tf_ops.python.tools.bench.row import OURS, TENTH, WITHOUT, Row
from tf_ops.python.tools.bench.sizes import size
from tf_ops.python.tools.timing import Step


def fit_step(
    model: keras.Model,
    data: tuple[np.ndarray, np.ndarray],
    batch: int,
    accelerates: bool = False,
    **compile_arguments: object,
) -> Step:
    """The function that `fit` calls for each batch, on batches that are already made."""
    model.compile(**{"jit_compile": False} | compile_arguments)
    if accelerates:
        tf_ops.accelerate(model)
    stacked = tuple(array.reshape(-1, batch, *array.shape[1:]) for array in data)
    model.make_train_function()
    iterator = iter(tf.data.Dataset.from_tensor_slices(stacked).repeat())
    return lambda: model.train_function(iterator)


def recommender(
    make: Callable[[], keras.Optimizer],
    rows: int | None = models.RECOMMENDER_ROWS,
    constraint: keras.constraints.Constraint | None = None,
    trained: bool = False,
    **compile_arguments: Any,
) -> Step:
    """The ids always come from the first million rows. If `trained`, all rows have momentum."""
    batch, optimizer = models.RECOMMENDER_BATCH, make()
    shape = (64 * batch, models.RECOMMENDER_IDS)
    ids = workloads.zipf_ids(models.RECOMMENDER_ROWS, shape).astype("int32")
    data = (
        ids if rows else workloads.normal((*shape, 32)).numpy(),
        (ids[:, :1] % 2).astype("float32"),
    )
    model = models.recommender(rows, constraint=constraint)
    if trained:
        optimizer.apply([workloads.normal(w.shape) for w in model.weights], model.weights)
    return fit_step(model, data, batch, optimizer=optimizer, loss="mse", **compile_arguments)


def recommenders(make: Callable[[], keras.Optimizer], trained: bool = False) -> dict[str, Step]:
    return {
        OURS: recommender(make, trained=trained),
        "Keras": recommender(keras.optimizers.Adam, trained=trained),
        "Keras XLA": recommender(keras.optimizers.Adam, trained=trained, jit_compile=True),
    }


def lazy_recommenders() -> dict[str, Step]:
    return recommenders(lazy_adam) | {WITHOUT: recommender(lazy_adam, None)}


def compiled_recommenders() -> dict[str, Step]:
    makers = {OURS: lazy_adam, "Keras XLA": keras.optimizers.Adam}
    return {name: recommender(make, jit_compile=True) for name, make in makers.items()}


def classifier(make: Callable[[], keras.Model], data: Any, batch: int) -> dict[str, Step]:
    def contestant(**options: Any) -> Step:
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        return fit_step(make(), data, batch, optimizer="adam", loss=loss, **options)

    return {
        OURS: contestant(accelerates=True),
        "Keras": contestant(),
        "Keras XLA": contestant(jit_compile=True),
    }


def demo() -> dict[str, Step]:
    corpus, batch = Corpus.of(), models.NEXT_TOKEN_BATCH
    data = corpus.examples(64 * batch, seed=0)
    return classifier(lambda: models.next_token(corpus.vocabulary_size), data, batch)


def transformer() -> dict[str, Step]:
    tokens = workloads.zipf_ids(8000, (64 * 8, 65)).astype("int32")
    return classifier(models.transformer, (tokens[:, :-1], tokens[:, 1:]), 8)


def language_model(batch: int, length: int, width: int = 768) -> dict[str, Step]:
    length, width = size((length, width), (4, 64))
    tokens = workloads.zipf_ids(models.GPT2_VOCABULARY, (16 * batch, length + 1)).astype("int32")
    return {
        name: fit_step(
            models.language_model(length, width),
            (tokens[:, :-1], tokens[:, 1:]),
            batch,
            accelerates=name == OURS,
            optimizer="adamw",
            loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            weighted_metrics=["accuracy"],
        )
        for name in (OURS, "Keras")
    }


def convolutional_net() -> dict[str, Step]:
    images = workloads.normal((8 * 64, 32, 32, 3)).numpy()
    return classifier(models.convolutional_net, (images, np.arange(len(images)) % 10), 64)


def lazy_adam() -> keras.Optimizer:
    return optimizers.Adam(lazy=True)


def rows() -> Iterator[Row]:
    yield Row("fit after accelerate, demo", demo, {"Keras": 1.6})
    yield Row(
        "fit after accelerate, language model", partial(language_model, 4, 128), {"Keras": 1.25}
    )
    yield Row(
        "fit after accelerate, language model, width 256", partial(language_model, 4, 128, 256), {}
    )
    # A share of memory takes new processes, and the head's row tests that at the tiny size.
    larger = partial(language_model, 8, 256)
    yield Row(
        "fit after accelerate, language model, 8 x 256", larger, {}, memory_share=size(0.8, None)
    )
    yield Row("fit after accelerate, transformer", transformer, {})
    yield Row("fit after accelerate, convolutional net", convolutional_net, {})
    yield Row("fit, recommender", partial(recommenders, optimizers.Adam), {})
    yield Row(
        "fit, recommender, every row trained",
        partial(recommenders, optimizers.Adam, trained=True),
        {},
        traffic=24 * 32 * models.RECOMMENDER_ROWS,
        bandwidth_share=0.85,
    )
    yield Row("fit with lazy=True, recommender", lazy_recommenders, {WITHOUT: 1 / 1.33})
    yield Row("fit with lazy=True under XLA, recommender", compiled_recommenders, {})
    for label, make in (("lazy=True", lazy_adam), ("Adagrad", optimizers.Adagrad)):
        yield Row(
            f"fit with {label} and ten times the rows, recommender",
            lambda make=make: {  # type: ignore[misc]
                OURS: recommender(make, 10 * models.RECOMMENDER_ROWS),
                TENTH: recommender(make),
            },
            {TENTH: 1 / 1.5},
        )
