"""A module that stands in for one of stock's has all its names."""

import importlib
import pickle

import keras
import pytest
import tensorflow as tf
import tf_keras
from tensorflow.python.ops import state_ops

import tf_ops
from tf_ops import losses, optimizers

STOCK = {
    "optimizers": keras.optimizers,
    "losses": keras.losses,
    "legacy": tf_keras.optimizers.legacy,
    "train": tf.compat.v1.train,
    "nn": tf.nn,
    "state_ops": state_ops,
    "raw_ops": tf.raw_ops,
}


@pytest.mark.parametrize("namespace", STOCK)
def test_each_name_is_ours_or_stocks(namespace):
    ours, stock = getattr(tf_ops, namespace), STOCK[namespace]
    own = dir(ours) if namespace == "raw_ops" else ours.__all__
    for name in (name for name in dir(stock) if not name.startswith("_")):
        assert (getattr(ours, name) is getattr(stock, name)) == (name not in own), name
        assert name in dir(ours) or namespace == "raw_ops"
    with pytest.raises(AttributeError, match=f"tf_ops.{namespace}' has no attribute 'Nothing'"):
        _ = ours.Nothing


def test_schedules_can_be_imported():
    from tf_ops.optimizers.schedules import CosineDecay

    assert CosineDecay is keras.optimizers.schedules.CosineDecay


def test_class_gives_our_twin_if_stock_takes_a_class():
    try:
        keras.optimizers.get(keras.optimizers.Lion)
    except ValueError:  # Keras 3.12.
        with pytest.raises(ValueError, match="Could not interpret"):
            optimizers.get(keras.optimizers.Lion)
    else:
        assert type(optimizers.get(keras.optimizers.Lion)) is optimizers.Lion


def test_names_and_configs_give_our_twins_and_instances_stay():
    stock = keras.optimizers.SGD(momentum=0.5)
    assert type(optimizers.get("adam")) is optimizers.Adam
    for read in (optimizers.get, optimizers.deserialize):
        twin = read(optimizers.serialize(stock))
        assert (type(twin), twin.momentum) == (optimizers.SGD, 0.5)
    assert (optimizers.get(stock), optimizers.get(None)) == (stock, None)

    stock = keras.losses.CategoricalCrossentropy(from_logits=True)
    for read in (losses.get, losses.deserialize):
        twin = read(losses.serialize(stock))
        assert (type(twin), twin.from_logits) == (losses.CategoricalCrossentropy, True)
    assert losses.get(stock) is stock
    assert losses.get("mse") is keras.losses.mean_squared_error


@pytest.mark.parametrize(
    "name",
    "callbacks keras2 keras2.layers layers legacy losses nn optimizers state_ops train".split(),
)
def test_classes_and_functions_carry_their_public_module(name):
    module = importlib.import_module(f"tf_ops.{name}")
    for each in module.__all__:
        value, home = getattr(module, each), "optimizers" if each == "Group" else name
        assert value.__module__ == f"tf_ops.{home}"
        assert f"ctf_ops.{home}\n{each}\n".encode() in pickle.dumps(value, 0)


@pytest.mark.parametrize("name", ["accelerate", "compare", "explain", "fuse_head", "rule"])
def test_top_level_functions_carry_the_package_as_their_module(name):
    assert f"ctf_ops\n{name}\n".encode() in pickle.dumps(getattr(tf_ops, name), 0)
