"""What differs between versions of Keras 3."""

import inspect
import re
import warnings

import keras

NEWEST_TESTED = (3, 16)


def warn_if_untested() -> None:
    version = tuple(map(int, re.findall(r"\d+", keras.__version__)[:2]))
    if version > NEWEST_TESTED:
        newest = "{}.{}".format(*NEWEST_TESTED)
        warnings.warn(
            f"tf_ops was tested with Keras up to {newest}, but this is {keras.__version__}. If an "
            f'optimizer or a loss misbehaves, run: pip install "keras=={newest}.*"',
            stacklevel=2,
        )


def stock_optimizer(name: str, argument: str) -> type | None:
    """The stock class, if this Keras has it with that argument."""
    cls = getattr(keras.optimizers, name, None)
    return cls if cls is not None and argument in inspect.signature(cls).parameters else None


class Missing:
    """The base class in place of one that this Keras lacks, or has as another algorithm."""


warn_if_untested()
