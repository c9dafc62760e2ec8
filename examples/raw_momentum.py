"""A classifier trained by `tf.gradients` and a raw momentum op, with no optimizer class."""

import numpy as np
import tensorflow.compat.v1 as tf

import tf_ops


def spirals(points=300, arms=3):
    random = np.random.default_rng(0)
    labels, radius = np.arange(points) % arms, random.uniform(0.1, 1, points)
    angle = 2 * np.pi * labels / arms + 4 * radius + random.normal(0, 0.1, points)
    return np.float32([radius * np.cos(angle), radius * np.sin(angle)]).T, labels


def main():
    points, labels = spirals()
    tf.set_random_seed(0)
    weights = [
        tf.get_variable(name, shape, use_resource=True)
        for name, shape in {"w1": [2, 64], "b1": [64], "w2": [64, 3], "b2": [3]}.items()
    ]
    w1, b1, w2, b2 = weights
    logits = tf.nn.relu(points @ w1 + b1) @ w2 + b2
    loss = tf.reduce_mean(
        tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    )

    grads = tf.gradients(loss, weights)
    velocities = [tf.Variable(tf.zeros(w.shape), use_resource=True) for w in weights]
    with tf.control_dependencies(grads):  # No weight may change before every gradient is known.
        train_op = tf.group(
            [
                tf_ops.raw_ops.ResourceApplyMomentum(
                    var=weight.handle, accum=velocity.handle, lr=0.3, grad=grad, momentum=0.9
                )
                for weight, velocity, grad in zip(weights, velocities, grads, strict=True)
            ]
        )

    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(500):
            session.run(train_op)
        accuracy = np.mean(session.run(logits).argmax(1) == labels)
    print(f"accuracy: {accuracy:.3f}")
    return accuracy


if __name__ == "__main__":
    with tf.Graph().as_default():
        main()
