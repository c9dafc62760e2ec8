"""Private names of the frameworks stay in one module each, and still exist."""

import ast
import io
import re
from types import SimpleNamespace

import keras
import pytest
import tensorflow as tf
import tf_keras
from keras.src.saving import saving_lib
from support.processes import ROOT
from tf_keras.src.saving import saving_lib as saving_lib_2

from tf_ops.python.compat import private_tf, private_tf_keras

SOURCE = ROOT / "tf_ops/python"


def stepped(optimizer, var):
    optimizer.apply_gradients([(tf.ones_like(var), var)])
    return optimizer


def tensorflow_objects():
    from tensorflow.python.distribute import distribute_lib
    from tensorflow.python.training import optimizer

    yield from (private_tf.cond_v2, private_tf.while_v2)
    yield from (optimizer, distribute_lib, tf.function(lambda: None))
    for cls in private_tf.PREPARED:
        takes = {"MomentumOptimizer": [0.9], "AdagradDAOptimizer": [tf.Variable(0, dtype="int64")]}
        yield stepped(cls(0.1, *takes.get(cls.__name__, [])), tf.Variable([1.0]))
    with tf.Graph().as_default():
        yield tf.Variable(1.0).assign(2.0)
        yield tf.no_op()


def call_objects():
    from tensorflow.python.framework import function
    from tensorflow.python.ops.parallel_for import pfor

    yield from (function, pfor, tf.Graph())
    yield from tensorflow_objects()


def keras_objects():
    for name in ("Nadam", "Adafactor"):
        optimizer = getattr(keras.optimizers, name)(use_ema=True)
        optimizer.exclude_from_weight_decay(var_names=["bias"])
        yield stepped(optimizer, keras.Variable([[1.0]]))
    yield keras.Variable(1.0)
    yield keras.optimizers.Muon()
    yield getattr(saving_lib_2, "H5Entry", lambda _: SimpleNamespace(_group=None))(None)
    yield saving_lib.H5IOStore(io.BytesIO(), mode="w").make("vars")
    yield keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD())
    model = keras.Sequential()
    model.compile(loss="mse", metrics=["mse"])
    yield from (model, model._compile_loss, model._compile_metrics, keras.Input([1]))
    yield from (keras.Model(ids := keras.Input([1]), ids + 1), tf_keras.layers.Embedding(1, 1))
    yield from (keras.losses.SparseCategoricalCrossentropy(), keras.metrics.MeanSquaredError())
    yield keras.activations.softmax(tf.ones([1, 2]))
    if hasattr(keras.optimizers, "MultiOptimizer"):
        routes = keras.optimizers.OptimizerMap(keras.optimizers.SGD())
        yield stepped(keras.optimizers.MultiOptimizer(routes), keras.Variable(1.0))


def tf_keras_objects():
    yield tf_keras.optimizers.legacy.SGD()
    model = tf_keras.Sequential([tf_keras.layers.Embedding(1, 1, embeddings_regularizer="l2")])
    model.compile()
    ((table, regularizer),) = private_tf_keras.regularized(model.layers[0])
    assert (table.shape, regularizer) == ([1, 1], model.layers[0].embeddings_regularizer)
    yield model
    for name in ("Nadam", "Adafactor", "Adagrad", "Adadelta", "Adamax"):
        optimizer = getattr(tf_keras.optimizers, name)()
        optimizer.exclude_from_weight_decay(var_names=["bias"])
        yield stepped(optimizer, tf.Variable([[1.0]]))
    tf.train.TrackableView(optimizer).descendants()  # As a checkpoint does.
    yield optimizer


@pytest.mark.parametrize(
    ("module", "objects"),
    [
        ("tf", tensorflow_objects),
        ("tf_calls", call_objects),
        ("keras", keras_objects),
        ("tf_keras", tf_keras_objects),
    ],
)
def test_every_private_attribute_exists(module, objects):
    nodes = list(ast.walk(ast.parse((SOURCE / f"compat/private_{module}.py").read_text())))
    words = {getattr(node, "attr", None) or getattr(node, "value", None) for node in nodes}
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)} - {
        "_distributed_apply",
        "_use_weight_decay",
        "_apply_weight_decay",
    }
    names = {w for w in words if isinstance(w, str) and re.fullmatch(r"_[a-z]\w*", w)} - own
    if not hasattr(keras.optimizers, "MultiOptimizer"):  # These are newer than Keras 3.12.
        names -= {
            "_unscale_grads",
            "_optimizer_map",
            "_var_to_optimizer_idx",
            "_backend_maybe_overwrite_model_variables",
        }
    names -= {"_tf_ops", "_stored", "_node"}  # These are ours.
    names -= {"_num_workers"}  # It takes a cluster, so tests/optim/test_cluster.py covers it.
    names -= {"_replace"}  # Every named tuple has it.
    names -= {"_gradient_op_type"}  # A node's attribute, which the next test covers.
    names -= {"_loss_for_variable"}  # A local function, which `tf_keras_objects` finds.
    owners = list(objects())
    assert names
    assert {name for name in names if not any(hasattr(each, name) for each in owners)} == set()


def test_an_attribute_of_a_node_still_names_its_gradient():
    with tf.Graph().as_default() as graph, graph.gradient_override_map({"Neg": "Identity"}):
        assert tf.negative(1.0).op.get_attr("_gradient_op_type") == b"Identity"


@pytest.mark.parametrize("cls", private_tf_keras.PREPARED)
def test_keras_2_prepares_every_value(cls):
    values = stepped(cls(), tf.Variable([1.0]))._fallback_apply_state("", tf.float32)
    assert set(private_tf_keras.PREPARED[cls].values()) <= set(values)


def test_no_other_module_imports_private_packages():
    pattern = re.compile(r"(from|import) (tensorflow\.python|(tf_)?keras\.src)|tf\.__internal__")
    users = {path.name for path in SOURCE.rglob("*.py") if pattern.search(path.read_text())}
    assert {name for name in users if not name.startswith("gen_")} == {
        "private_keras.py",
        "private_tf.py",
        "private_tf_calls.py",
        "private_tf_keras.py",
    }
