"""Groups and exclusions stay with the variables that they name, in Keras 3 and Keras 2."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from tf_ops import keras2, optimizers
from tf_ops.optimizers import Group

pytestmark = [
    pytest.mark.filterwarnings(
        "ignore:Skipping variable", "ignore:You are saving a model"
    ),  # Keras's.
    pytest.mark.parametrize(
        ("stock", "ours"), [(keras, optimizers), (tf_keras, keras2)], ids=["keras3", "keras2"]
    ),
]
# Without a gradient, only the decay of the rate's share moves a weight.
SETTINGS = {
    "group of layers": lambda ours, layer: decaying(ours, groups=[Group([layer], 0)]),
    "group by name": lambda ours, layer: decaying(ours, groups=[Group(f"{layer.name}/", 0)]),
    "excluded variables": lambda ours, layer: decaying(ours, var_list=layer.weights),
    "excluded by name": lambda ours, layer: decaying(ours, var_names=[f"{layer.name}/"]),
}


def decaying(ours, groups=None, **excluded):
    optimizer = ours.SGD(1.0, weight_decay=0.5, groups=groups)
    optimizer.exclude_from_weight_decay(**excluded)
    return optimizer


def unit(stock, name=None):
    return stock.layers.Dense(1, use_bias=False, kernel_initializer="ones", name=name)


def moved(optimizer, layers):
    variables = [layer.kernel for layer in layers]
    before = [var.numpy() for var in variables]
    optimizer.apply_gradients([(tf.zeros([1, 1]), var) for var in variables])
    return [bool(var.numpy() != old) for var, old in zip(variables, before, strict=True)]


@pytest.mark.filterwarnings("ignore:.*matches no variable", "ignore:The config excludes")
@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("first", ["block_1", "block_2"])
def test_config_does_not_pass_a_setting_to_a_layer_of_the_same_shape(stock, ours, setting, first):
    layers = {name: unit(stock, name) for name in ("block_1", "block_2")}
    stock.Sequential([stock.Input([1]), *layers.values()])
    optimizer = SETTINGS[setting](ours, layers["block_1"])
    assert moved(optimizer, [layers[first]]) == [first == "block_2"]
    for name, layer in layers.items():
        again = type(optimizer).from_config(optimizer.get_config())
        assert moved(again, [layer]) == [name == "block_2"]


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("state", ["unbuilt model", "unbuilt", "built", "partly frozen"])
def test_setting_follows_its_layer_when_automatic_names_shift(
    stock, ours, setting, state, tmp_path
):
    class Chain(stock.Model):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.steps = [unit(stock) for _ in range(3)]

        def call(self, x):
            return self.steps[2](self.steps[1](self.steps[0](x)))

    stock.backend.clear_session()
    model = Chain()
    if state == "unbuilt model":
        setting = "group of layers"  # The others need variables, or go by names.
    else:
        model(np.ones([1, 1]))
    model.steps[0].trainable = state != "partly frozen"
    model.compile(SETTINGS[setting](ours, model.steps[1]), "mse")
    if not state.startswith("unbuilt"):
        model.optimizer.build(model.trainable_variables)
    for shift in (1, 2):  # The second file is that of a loaded model.
        model.save(tmp_path / "model.keras")
        stock.backend.clear_session()
        for _ in range(shift):
            unit(stock)
        model = stock.models.load_model(tmp_path / "model.keras", {"Chain": Chain})
        model(np.ones([1, 1]))
        assert model.steps[0].name == f"dense_{shift}"
        assert moved(model.optimizer, model.steps) == [True, False, True]


def test_config_alone_refuses_a_path_that_two_layers_have(stock, ours):
    layers = [unit(stock, "same"), unit(stock, "same")]
    for layer in layers:
        layer(stock.Input([1]))
    optimizer = ours.SGD(1.0, weight_decay=0.5, groups=[Group(layers[1:], 0)])
    with pytest.raises(ValueError, match=r"'same/kernel.*which fits 2 variables"):
        moved(ours.SGD.from_config(optimizer.get_config()), layers)
    assert moved(optimizer, layers) == [True, False]
    assert moved(ours.SGD.from_config(optimizer.get_config()), layers) == [True, False]


def test_config_keeps_the_group_of_a_layer_that_is_not_built(stock, ours):
    layers = [unit(stock, "head"), unit(stock, "ahead")]
    config = decaying(ours, groups=[Group(layers[:1], 0)]).get_config()
    stock.Sequential([stock.Input([1]), *layers])
    assert moved(ours.SGD.from_config(config), layers) == [False, True]
