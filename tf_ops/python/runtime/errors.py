import tensorflow as tf


class UsageError(ValueError):
    """A fault in what the user gave. The command line shows it as one line."""


class ArgumentError(tf.errors.InvalidArgumentError, ValueError):
    """Bad input that stock reports as either of these types, so that both handlers catch it."""

    @classmethod
    def saying(cls, message: str) -> "ArgumentError":
        return cls(None, None, message)
