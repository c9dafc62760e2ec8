"""The ops under their registered names, with keyword arguments only, like `tf.raw_ops`."""

from tf_ops.python.gen_nn_ops import *  # noqa: F403
from tf_ops.python.gen_state_ops import *  # noqa: F403
from tf_ops.python.gen_training_ops import *  # noqa: F403
