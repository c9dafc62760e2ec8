"""A language model whose output layer is its embedding table, and whose logits never all exist."""

import keras
import numpy as np

import tf_ops


def tied_model(vocabulary_size, width=32):
    table = keras.layers.ReversibleEmbedding(vocabulary_size, width)
    ids = keras.Input([None], dtype="int32")
    hidden = keras.layers.Dense(4 * width, activation="relu")(table(ids))
    return keras.Model(ids, table(keras.layers.Dense(width)(hidden), reverse=True))


def main(vocabulary_size=200):
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    successor = random.permutation(vocabulary_size)  # The whole grammar of this language.
    ids = random.integers(0, vocabulary_size, (1000, 16))
    model = tied_model(vocabulary_size)
    model.compile(
        optimizer=tf_ops.optimizers.Adam(0.01),
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    tf_ops.fuse_head(model)
    model.fit(ids, successor[ids], batch_size=32, epochs=4, verbose=2)
    logits = model.predict(np.arange(vocabulary_size)[None], verbose=0)
    accuracy = np.mean(np.argmax(logits, -1) == successor)
    print(f"accuracy: {accuracy:.3f}")
    return accuracy


if __name__ == "__main__":
    main()
