"""The family's ops, in the form that an export can hold."""

from tf_ops.python import gen_nn_ops
from tf_ops.python.nn.embedding import by_stock
from tf_ops.python.nn.portable import Portable

embedding_bag = Portable(gen_nn_ops.embedding_bag, by_stock.embedding_bag)
resource_embedding_bag = Portable(gen_nn_ops.resource_embedding_bag, by_stock.embedding_bag)
embedding_bag_grad = Portable(gen_nn_ops.embedding_bag_grad, by_stock.embedding_bag_grad)
embedding_bag_weights_grad = Portable(
    gen_nn_ops.embedding_bag_weights_grad, by_stock.embedding_bag_weights_grad
)
resource_embedding_bag_weights_grad = Portable(
    gen_nn_ops.resource_embedding_bag_weights_grad, by_stock.embedding_bag_weights_grad
)
sparse_to_bags = Portable(gen_nn_ops.sparse_to_bags, by_stock.sparse_to_bags)
