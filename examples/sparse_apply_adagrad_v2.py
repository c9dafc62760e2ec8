"""The SparseApplyAdagradV2 example of MindSpore's comparison with TensorFlow, in both its forms."""

import numpy as np
import tensorflow.compat.v1 as tf

import tf_ops

VAR = np.ones([3, 3], np.float32)
ACCUM = np.float32([[2, 2, 1], [1, 1, 2], [1, 1, 2]])
GRAD = np.float32([[0.01, 0.02, 0.01], [0.01, 0.02, 0.02]])
INDICES = [1, 1]  # The row takes two steps, one after the other.


def tensorflow_form(lr):
    """Ref variables in a session. The op returns the variable."""
    with tf.Graph().as_default(), tf.Session() as session:
        var, accum = (tf.Variable(value, use_resource=False) for value in (VAR, ACCUM))
        out = tf_ops.raw_ops.SparseApplyAdagradV2(
            var=var, accum=accum, lr=lr, epsilon=0.001, grad=GRAD, indices=INDICES
        )
        session.run(tf.global_variables_initializer())
        return session.run(out), session.run(accum)


class SparseApplyAdagradV2:
    """MindSpore's form: hyperparameters at construction, and `(var, accum)` returned."""

    def __init__(self, lr, epsilon, use_locking=False, update_slots=True):
        self.arguments = {
            "lr": lr,
            "epsilon": epsilon,
            "use_locking": use_locking,
            "update_slots": update_slots,
        }

    def __call__(self, var, accum, grad, indices):
        tf_ops.raw_ops.ResourceSparseApplyAdagradV2(
            var=var.handle, accum=accum.handle, grad=grad, indices=indices, **self.arguments
        )
        return var.value(), accum.value()


def mindspore_form(lr):
    op = SparseApplyAdagradV2(lr=lr, epsilon=0.001)
    var, accum = op(tf.Variable(VAR), tf.Variable(ACCUM), GRAD, INDICES)
    return var.numpy(), accum.numpy()


if __name__ == "__main__":
    for form, lr in ((tensorflow_form, 0.1), (mindspore_form, 0.01)):
        var, accum = form(lr)
        print(f"{form.__name__}, lr={lr}\nvar:\n{var}\naccum:\n{accum}")
