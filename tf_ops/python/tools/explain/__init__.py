"""`tf_ops.explain`: from any name to the source behind it."""
