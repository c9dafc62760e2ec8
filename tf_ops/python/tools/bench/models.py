"""The models that the demo and the benchmark train."""

import keras

from tf_ops.python.tools.bench.corpus import CONTEXT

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


def transformer(vocabulary_size: int = 8000, length: int = 64, width: int = 256) -> keras.Model:
    """Four blocks, and logits at every position."""
    layers = keras.layers
    tokens = keras.Input([length], dtype="int32")
    x = layers.Embedding(vocabulary_size, width)(tokens)
    for _ in range(4):
        y = layers.LayerNormalization()(x)
        x = x + layers.MultiHeadAttention(4, width // 4)(y, y, use_causal_mask=True)
        y = layers.LayerNormalization()(x)
        x = x + layers.Dense(width)(layers.Dense(4 * width, activation="relu")(y))
    return keras.Model(tokens, layers.Dense(vocabulary_size)(x))


def convolutional_net() -> keras.Model:
    """Logits of ten classes, for 32 x 32 images."""
    layers = keras.layers
    model = keras.Sequential([keras.Input([32, 32, 3])])
    for filters in (32, 64, 128):
        model.add(layers.Conv2D(filters, 3, padding="same", activation="relu"))
        model.add(layers.MaxPooling2D())
    for layer in (layers.Flatten(), layers.Dense(256, activation="relu"), layers.Dense(10)):
        model.add(layer)
    return model
