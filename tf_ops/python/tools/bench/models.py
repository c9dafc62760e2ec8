"""The models that the demo and the benchmark train."""

from typing import Any

import keras

from tf_ops.python.tools.bench.corpus import CONTEXT
from tf_ops.python.tools.bench.sizes import size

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


RECOMMENDER_ROWS, RECOMMENDER_BATCH = size(1_000_000, 500), size(1024, 8)
RECOMMENDER_IDS = 8


def recommender(
    rows: int | None = RECOMMENDER_ROWS,
    seed: int = 0,
    constraint: keras.constraints.Constraint | None = None,
) -> keras.Model:
    """One score from eight ids or, without `rows`, from what the table would give for them."""
    keras.utils.set_random_seed(seed)
    first = [keras.Input([RECOMMENDER_IDS, 32])]
    if rows:
        table = keras.layers.Embedding(rows, 32, embeddings_constraint=constraint)
        first = [keras.Input([RECOMMENDER_IDS], dtype="int32"), table]
    return keras.Sequential(
        [
            *first,
            keras.layers.Flatten(),
            *(keras.layers.Dense(units, activation="relu") for units in (256, 128, 32)),
            keras.layers.Dense(1),
        ]
    )


DLRM_BATCH, DLRM_NUMBERS = size(1024, 8), 13
# 214 ids an example, in tables of 3.3 million rows in all.
DLRM_BAGS = [3, 2, 1, 2, 6, 1, 1, 1, 1, 7, 3, 8, 1, 6, 9, 5, 1, 1, 1, 12, 100, 27, 10, 3, 1, 1]
DLRM_ROWS = [
    400_000, 39_060, 17_295, 7424, 20_265, 3, 7122, 1543, 63, 400_000, 400_000, 400_000, 10, 2209,
    11_938, 155, 4, 976, 14, 400_000, 400_000, 400_000, 400_000, 12_973, 108, 36,
]  # fmt: skip
DLRM_BAGS, DLRM_ROWS = size((DLRM_BAGS, DLRM_ROWS), ([3, 1], [50, 7]))


def dlrm(table: Any, form: str, times: int = 1, **table_options: object) -> keras.Model:
    """A score from 13 numbers and 26 bags of ids, which are dense, ragged or sparse."""
    keras.utils.set_random_seed(0)
    kind = {"ragged": form == "ragged", "sparse": form == "sparse"}
    numbers = x = keras.Input([DLRM_NUMBERS])
    ids = [
        keras.Input([None if form == "ragged" else bag], dtype="int32", **kind) for bag in DLRM_BAGS
    ]
    for units in (128, 64, 32):
        x = keras.layers.Dense(units, activation="relu")(x)
    pooled = [
        table(times * rows, 32, combiner="sum", **table_options)(each)
        for rows, each in zip(DLRM_ROWS, ids, strict=True)
    ]
    features = keras.ops.stack([x, *pooled], 1)
    products = keras.layers.Flatten()(keras.layers.Dot(axes=2)([features, features]))
    x = keras.layers.Concatenate()([x, products])
    for units in (256, 128):
        x = keras.layers.Dense(units, activation="relu")(x)
    return keras.Model((numbers, *ids), keras.layers.Dense(1)(x))


NGRAM_BATCH, NGRAM_ROWS = 256, 1_000_000


def ngram_classifier(pooling: list[keras.Layer], classes: int) -> keras.Model:
    """Logits from the mean of a bag of hashed n-grams. `pooling` makes that of the ids."""
    return keras.Sequential(
        [
            *pooling,
            keras.layers.Dense(classes, kernel_initializer=keras.initializers.GlorotUniform(0)),
        ]
    )


def transformer(vocabulary_size: int = 8000, length: int = 64, width: int = 256) -> keras.Model:
    """Four blocks, and logits at every position."""
    layers = keras.layers
    tokens = keras.Input([length], dtype="int32")
    x = layers.Embedding(vocabulary_size, width)(tokens)
    for _ in range(size(4, 1)):
        y = layers.LayerNormalization()(x)
        x = x + layers.MultiHeadAttention(4, width // 4)(y, y, use_causal_mask=True)
        y = layers.LayerNormalization()(x)
        x = x + layers.Dense(width)(layers.Dense(4 * width, activation="relu")(y))
    return keras.Model(tokens, layers.Dense(vocabulary_size)(x))


GPT2_VOCABULARY = size(50_257, 300)


def language_model(length: int, width: int = 768) -> keras.Model:
    """DistilGPT-2's shapes, with its tied head."""
    layers = keras.layers
    table, tokens = (
        layers.ReversibleEmbedding(GPT2_VOCABULARY, width),
        keras.Input([length], dtype="int32"),
    )
    x = table(tokens)
    x = x + layers.Embedding(1024, width)(keras.ops.cumsum(keras.ops.ones_like(tokens), 1) - 1)
    for _ in range(size(6, 1)):
        y = layers.LayerNormalization()(x)
        x = x + layers.MultiHeadAttention(width // 64, 64)(y, y, use_causal_mask=True)
        y = layers.LayerNormalization()(x)
        x = x + layers.Dense(width)(layers.Dense(4 * width, activation="gelu")(y))
    return keras.Model(tokens, table(layers.LayerNormalization()(x), reverse=True))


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
