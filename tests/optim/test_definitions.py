"""Mistakes in a new optimizer's definition show at once."""

import keras
import pytest
import tensorflow as tf

from tf_ops.python.optim.keras3.base import FusedKeras3
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.v1.base import FusedV1
from tf_ops.python.runtime.twins import twin_of


@pytest.mark.parametrize("hypers", [{"epsilon": 1.0}, {"lr": 1.0, "eps": 1.0}])
def test_algorithm_is_checked_against_the_librarys_rule(hypers):
    with pytest.raises(TypeError, match=r"takes \['lr', 'epsilon'\], of which it needs \['lr'\]"):
        Rule("adagrad", hypers)


def test_order_of_a_twins_bases_is_checked():
    stock, stock_v1 = keras.optimizers.SGD, tf.compat.v1.train.AdamOptimizer
    with pytest.raises(TypeError, match="from SGD before FusedKeras3"):
        twin_of(stock)(type("Twin", (FusedKeras3, stock), {}))
    with pytest.raises(TypeError, match="from AdamOptimizer after FusedV1"):
        twin_of(stock_v1)(type("Twin", (stock_v1, FusedV1), {}))
