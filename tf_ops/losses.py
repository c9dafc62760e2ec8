"""Twins of the cross-entropy classes of `keras.losses`."""

from tf_ops.python.keras3.losses import CategoricalCrossentropy, SparseCategoricalCrossentropy

__all__ = ["CategoricalCrossentropy", "SparseCategoricalCrossentropy"]
