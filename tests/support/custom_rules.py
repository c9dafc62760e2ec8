"""A user's module that defines a rule."""

import tensorflow as tf

import tf_ops


@tf_ops.rule(slots={"m": 0.0, "u": 0.0})
def my_adamax(
    var, grad, m, u, *, step, learning_rate=0.002, beta_1=0.9, beta_2=0.999, epsilon=1e-7
):
    m = beta_1 * m + (1 - beta_1) * grad
    u = tf.maximum(beta_2 * u, tf.abs(grad))
    return var - learning_rate / (1 - beta_1**step) * m / (u + epsilon), m, u
