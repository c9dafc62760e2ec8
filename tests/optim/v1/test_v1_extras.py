"""The optimizers of tf_ops.train that have no stock twin, against NumPy."""

import numpy as np
import pytest
import tensorflow as tf
from support import cases
from support.reference import MANY_STEPS, assert_close
from support.v1_training import MODES, STEPS, Eager, Session, train_in_numpy, trainer

from tf_ops import train

stock = tf.compat.v1.train
LR = 0.05


class PastedSGD(stock.Optimizer):
    def __init__(self, learning_rate):
        super().__init__(False, "PastedSGD")
        self.lr = learning_rate

    def _apply_dense(self, grad, var):
        return tf.compat.v1.assign_sub(var, self.lr * grad)

    def _apply_sparse(self, grad, var):
        return tf.compat.v1.scatter_sub(var, grad.indices, self.lr * grad.values)

    _resource_apply_dense = _apply_dense

    def _resource_apply_sparse(self, grad, var, indices):
        return self._apply_sparse(tf.IndexedSlices(grad, indices), var)


extend = train.extend_with_decoupled_weight_decay
DECAY = {"learning_rate": LR, "weight_decay": 0.02}
SGDW = cases.Case("legacy", "SGDW", DECAY).reference()
CASES = [
    *(
        pytest.param(c.cls, c.arguments, c.reference(), id=str(c))
        for c in cases.main("v1", twins=False)
        if "use_locking" not in c.arguments
    ),
    pytest.param(extend(stock.GradientDescentOptimizer), DECAY, SGDW, id="extended"),
    pytest.param(extend(PastedSGD), DECAY, SGDW, id="extended-pasted"),
]


@pytest.mark.sampled(arguments=lambda _: [], function=lambda _: [])
@pytest.mark.parametrize("mode", [*MODES, "xla"])
@pytest.mark.parametrize(("cls", "arguments", "function"), CASES)
def test_training_equals_numpy(cls, arguments, function, mode):
    ours = trainer(mode, cls, arguments).train(range(STEPS))
    for name, expected in train_in_numpy(function).items():
        assert_close(ours[name], expected, MANY_STEPS[tf.float32], name)
    assert ours["global_step"] == (0 if cls is train.AdamWeightDecayOptimizer else STEPS)


@pytest.mark.parametrize(("cls", "arguments", "function"), CASES)
def test_resumes_from_a_checkpoint_exactly(cls, arguments, function, tmp_path):
    before, after = Eager(cls, arguments), Eager(cls, arguments)
    before.train(range(7))
    after.checkpoint().read(before.checkpoint().write(str(tmp_path / "model")))
    np.testing.assert_equal(after.train([7, 8]), before.train([7, 8]))


def test_bert_slots_have_their_original_names():
    with Session(train.AdamWeightDecayOptimizer, {"learning_rate": LR}).graph.as_default():
        names = {variable.op.name for variable in tf.compat.v1.global_variables()}
    assert {"kernel/adam_m", "kernel/adam_v"} <= names


@pytest.mark.parametrize("base", [stock.GradientDescentOptimizer, PastedSGD])
def test_only_decay_var_list_decays(base):
    a, b = tf.Variable(1.0), tf.Variable(1.0)
    optimizer = extend(base)(lambda: 0.5, learning_rate=0.0)
    optimizer.minimize(lambda: a + b, var_list=[a, b], decay_var_list=[a])
    assert (a.numpy(), b.numpy()) == (0.5, 1)
    optimizer.apply_gradients([(1.0, a), (1.0, b)], decay_var_list=[b])
    assert (a.numpy(), b.numpy()) == (0.5, 0.5)
    optimizer.apply_gradients([(1.0, a), (1.0, b)])
    assert (a.numpy(), b.numpy()) == (0.25, 0.25)


def test_decay_is_not_added_twice():
    with pytest.raises(TypeError, match="has weight decay of its own"):
        extend(train.AdamWOptimizer)
