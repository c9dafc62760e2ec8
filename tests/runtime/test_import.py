"""What `import tf_ops` loads, and what it is enough for."""

import importlib
import pickle

import keras
import pytest
from support.processes import ROOT, python

import tf_ops
from tf_ops.python.compat import keras_versions
from tf_ops.python.runtime import keras_names

WITHOUT_KERAS = """
import pickle, sys
import keras, tensorflow as tf

sys.modules["keras.src.trainers.data_adapters"] = None  # As if Keras had moved it.
del keras.src.trainers.data_adapters
assert pickle.loads(b"ctf_ops.python.v1.twins\\nAdamOptimizer\\n.").__name__ == "AdamOptimizer"
import tf_ops

@tf_ops.rule
def descend(var, grad):
    return var - grad

var = tf.Variable([[1.0, 2.0]])
for optimizer in (tf_ops.train.AdamOptimizer(), descend.v1()):
    loss = tf_ops.nn.sparse_softmax_cross_entropy_with_logits
    optimizer.minimize(lambda: loss([0], var), var_list=[var])
tf_ops.scatter_add(var, [0], 1.0)
assert not any("private_keras" in name or "ops.python.tools" in name for name in sys.modules)
try:
    tf_ops.optimizers
except ImportError:
    print("only the Keras classes fail")
"""


def test_raw_ops_and_v1_need_nothing_private_of_keras():
    assert "only the Keras classes fail" in python("-c", WITHOUT_KERAS).stdout


LOAD = """
import sys, keras, tf_ops
model = keras.saving.load_model(sys.argv[1])
assert type(model.optimizer.inner_optimizer) is tf_ops.optimizers.Nadam
assert type(model.loss) is tf_ops.losses.SparseCategoricalCrossentropy
"""


def test_import_is_enough_to_load_a_model(tmp_path):
    model, path = keras.Sequential([keras.Input([1]), keras.layers.Dense(2)]), tmp_path / "m.keras"
    optimizer = tf_ops.optimizers.LossScaleOptimizer(tf_ops.optimizers.Nadam())
    model.compile(optimizer, tf_ops.losses.SparseCategoricalCrossentropy())
    optimizer.build(model.trainable_variables)
    model.save(path)
    python("-c", LOAD, str(path))


@pytest.mark.skipif(
    "input_axes" not in keras.initializers.GlorotUniform().get_config(),
    reason="this Keras cannot read its own layers as Keras 3.16 wrote them",
)
def test_import_is_enough_to_load_a_model_of_the_first_release():
    python("-c", LOAD, str(ROOT / "tests/released/version_1/files/scaled.keras"))


@pytest.mark.parametrize("module", keras_names.CLASSES)
def test_every_keras_class_has_a_stand_in_until_it_is_imported(module):
    public = importlib.import_module(module)
    classes = {name for name in public.__all__ if hasattr(getattr(public, name), "from_config")}
    assert set(keras_names.CLASSES[module]) == classes
    for name in classes:
        assert keras.saving.get_registered_object(f"tf_ops>{name}") is getattr(public, name)


@pytest.mark.parametrize(
    ("module", "name", "namespace"),
    [
        ("keras3.twins", "AdamW", "optimizers"),
        ("keras3.losses", "CategoricalCrossentropy", "losses"),
        ("keras2.addons", "LAMB", "legacy"),
        ("cross_entropy", "softmax_cross_entropy_with_logits", "nn"),
    ],
)
def test_pickle_with_a_released_path_finds_its_class(module, name, namespace):
    found = pickle.loads(f"ctf_ops.python.{module}\n{name}\n.".encode())
    assert found is getattr(getattr(tf_ops, namespace), name)


def test_newer_keras_gets_a_warning(monkeypatch, recwarn):
    monkeypatch.setattr(keras, "__version__", "3.16.9")
    keras_versions.warn_if_untested()
    assert not recwarn
    monkeypatch.setattr(keras, "__version__", "3.100.0.dev1")
    with pytest.warns(UserWarning, match=r"up to 3\.16, but this is 3\.100"):
        keras_versions.warn_if_untested()


def test_version_is_the_distributions():
    assert tf_ops.__version__ == importlib.metadata.version("tf_ops")
    assert set(tf_ops.__all__) <= set(dir(tf_ops))
