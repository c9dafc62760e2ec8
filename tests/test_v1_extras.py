"""The optimizers of tf_ops.train that have no stock twin, against NumPy."""

import functools

import numpy as np
import numpy_optimizers as ref
import pytest
import tensorflow as tf
from reference import MANY_STEPS, assert_close
from v1_training import MODES, STEPS, Eager, Session, train_in_numpy, trainer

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


def case(cls, arguments, function, bias=None, **options):
    """`bias` holds the options that differ for the variable of that name."""
    return pytest.param(
        cls,
        {"learning_rate": LR} | arguments,
        functools.partial(function, lr=LR, **options),
        bias or {},
        id=cls.__name__,
    )


extend = train.extend_with_decoupled_weight_decay
DECAY = {"weight_decay": 0.02}
BERT = {"weight_decay_rate": 0.3, "exclude_from_weight_decay": ["LayerNorm", "ias$"]}
WARM_UP = {"total_steps": 10, "warmup_proportion": 0.3, "min_lr": 0.01, "weight_decay": 0.3}
CASES = [
    case(train.LazyAdamOptimizer, {}, ref.lazy_adam),
    case(train.NadamOptimizer, {}, ref.nadam),
    case(train.AMSGradOptimizer, {}, ref.adam, amsgrad=True),
    case(train.AdaMaxOptimizer, {}, ref.adamax),
    case(train.AdaBoundOptimizer, {}, ref.adabound),
    case(
        train.AdaBoundOptimizer,
        {"amsbound": True, "gamma": 0.5, "base_lr": 2 * LR},
        ref.adabound,
        amsbound=True,
        gamma=0.5,
        final_lr=0.05,
    ),
    case(train.RAdamOptimizer, {"amsgrad": True}, ref.radam, amsgrad=True),
    case(train.RAdamOptimizer, WARM_UP, ref.radam, total=10, warmup=0.3, min_lr=0.01, decay=0.3),
    case(train.AdamWOptimizer, DECAY, ref.adam, decay=0.02),
    case(
        train.MomentumWOptimizer,
        DECAY | {"momentum": 0.8, "use_nesterov": True},
        ref.momentum,
        mu=0.8,
        decay=0.02,
        nesterov=True,
    ),
    case(extend(stock.GradientDescentOptimizer), DECAY, ref.momentum, mu=0, decay=0.02),
    case(extend(PastedSGD), DECAY, ref.momentum, mu=0, decay=0.02),
    case(train.AdamWeightDecayOptimizer, BERT, ref.bert_adam, {"decay": 0}, decay=0.3),
    case(train.LAMBOptimizer, BERT, ref.lamb, {"decay": 0, "adapt": False}, decay=0.3),
    case(
        train.LAMBOptimizer,
        BERT | {"exclude_from_layer_adaptation": [], "bias_correction": False},
        ref.lamb,
        {"decay": 0},
        decay=0.3,
        corrected=False,
    ),
    case(
        train.AddSignOptimizer,
        {"sign_decay_fn": lambda step: 1 - tf.cast(step, "float32") / 16},
        ref.add_sign,
        sign_decay=lambda step: 1 - step / 16,
    ),
    case(train.PowerSignOptimizer, {"base": 2.0}, ref.power_sign, base=2.0),
]


def test_every_class_without_a_twin_has_a_case():
    others = {name for name in train.__all__ if name[0].isupper() and not hasattr(stock, name)}
    assert others <= {case.id for case in CASES}


@pytest.mark.parametrize("mode", [*MODES, "xla"])
@pytest.mark.parametrize(("cls", "arguments", "function", "bias"), CASES)
def test_training_equals_numpy(cls, arguments, function, bias, mode):
    ours = trainer(mode, cls, arguments).train(range(STEPS))
    for name, expected in train_in_numpy(function, bias).items():
        assert_close(ours[name], expected, MANY_STEPS[tf.float32], name)
    assert ours["global_step"] == (0 if cls is train.AdamWeightDecayOptimizer else STEPS)


@pytest.mark.parametrize(("cls", "arguments", "function", "bias"), CASES)
def test_resumes_from_a_checkpoint_exactly(cls, arguments, function, bias, tmp_path):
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
