"""Losses, lookups and scatter-add, with their Keras classes."""
