"""Retrieval: the in-batch and sampled softmax, the task's layer, and its metrics."""
