"""The `tf.compat.v1.train` front end."""
