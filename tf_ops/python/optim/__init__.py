"""Optimizers. A front end calls an algorithm, whose rule the step hands to an op."""
