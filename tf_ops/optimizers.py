"""Drop-in twins of the Keras 3 optimizers."""

from tf_ops.python.keras3.twins import Adam, AdamW, RMSprop

__all__ = ["Adam", "AdamW", "RMSprop"]
