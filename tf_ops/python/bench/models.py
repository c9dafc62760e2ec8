"""The models that the demo and the benchmark train."""

import keras

from tf_ops.python.bench.corpus import CONTEXT

NEXT_TOKEN_BATCH = 128


def next_token(vocabulary_size: int, seed: int = 0) -> keras.Model:
    """Logits of the next token, from the eight before it. One seed gives one set of weights."""
    keras.utils.set_random_seed(seed)
    return keras.Sequential(
        [
            keras.Input([CONTEXT], dtype="int32"),
            keras.layers.Embedding(vocabulary_size, 128),
            keras.layers.Flatten(),
            keras.layers.Dense(256, activation="relu"),
            keras.layers.Dense(256, activation="relu"),
            keras.layers.Dense(vocabulary_size),
        ]
    )


RECOMMENDER_BATCH = 1024
RECOMMENDER_IDS = 8


def recommender(rows: int = 1_000_000, seed: int = 0) -> keras.Model:
    """One score from eight ids."""
    keras.utils.set_random_seed(seed)
    return keras.Sequential(
        [
            keras.Input([RECOMMENDER_IDS], dtype="int32"),
            keras.layers.Embedding(rows, 32),
            keras.layers.Flatten(),
            *(keras.layers.Dense(units, activation="relu") for units in (256, 128, 32)),
            keras.layers.Dense(1),
        ]
    )
