"""A language model whose output layer is its embedding table, and whose logits never all exist."""

import keras
import numpy as np

import tf_ops


class TiedModel(keras.Model):
    def __init__(self, vocabulary_size, width=32):
        super().__init__()
        self.table = keras.layers.Embedding(vocabulary_size, width)
        self.hidden = keras.layers.Dense(4 * width, activation="relu")
        self.project = keras.layers.Dense(width)

    def call(self, ids):
        """Returns features. `logits` makes predictions of them."""
        return self.project(self.hidden(self.table(ids)))

    def logits(self, ids):
        return keras.ops.matmul(self(ids), keras.ops.transpose(self.table.embeddings))

    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
        losses = tf_ops.nn.linear_cross_entropy(
            y_pred, self.table.embeddings, y, transpose_kernel=True
        )
        return keras.ops.mean(losses)


def main(vocabulary_size=200):
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    successor = random.permutation(vocabulary_size)  # The whole grammar of this language.
    ids = random.integers(0, vocabulary_size, (1000, 16))
    model = TiedModel(vocabulary_size)
    model.compile(optimizer=tf_ops.optimizers.Adam(0.01))
    model.fit(ids, successor[ids], batch_size=32, epochs=4, verbose=2)
    accuracy = np.mean(np.argmax(model.logits(np.arange(vocabulary_size)), -1) == successor)
    print(f"accuracy: {accuracy:.3f}")
    return accuracy


if __name__ == "__main__":
    main()
