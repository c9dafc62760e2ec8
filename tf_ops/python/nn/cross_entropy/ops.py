"""The family's ops, in the form that an export can hold."""

from tf_ops.python import gen_nn_ops
from tf_ops.python.nn.cross_entropy import by_stock
from tf_ops.python.nn.portable import Portable

cross_entropy = Portable(gen_nn_ops.cross_entropy, by_stock.cross_entropy)
cross_entropy_grad = Portable(gen_nn_ops.cross_entropy_grad, by_stock.cross_entropy_grad)
cross_entropy_v2 = Portable(gen_nn_ops.cross_entropy_v2, by_stock.cross_entropy_v2)
cross_entropy_grad_v2 = Portable(gen_nn_ops.cross_entropy_grad_v2, by_stock.cross_entropy_grad)
cross_entropy_and_grad = Portable(
    gen_nn_ops.cross_entropy_and_grad, by_stock.cross_entropy_and_grad
)
