"""What the optimizers of Keras 3 and the default ones of Keras 2 have in common."""
