"""The parts of optimizers' docstrings that front ends share, each written once."""
