import runpy

import numpy as np
import pytest
import tensorflow as tf
from support.processes import ROOT


def load(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_raw_momentum_learns_the_spirals():
    with tf.Graph().as_default():
        assert load("raw_momentum")["main"]() > 0.95


@pytest.mark.parametrize("form", ["tensorflow_form", "mindspore_form"])
@pytest.mark.parametrize(
    ("lr", "row"),
    [(0.1, [0.9980021, 0.9960052, 0.9978803]), (0.01, [0.9998002, 0.9996005, 0.999788])],
)
def test_sparse_apply_adagrad_v2_gives_the_published_values(form, lr, row):
    var, accum = load("sparse_apply_adagrad_v2")[form](lr)
    # The published values have seven decimals.
    np.testing.assert_allclose(var, [[1, 1, 1], row, [1, 1, 1]], atol=2e-7)
    np.testing.assert_allclose(
        accum, [[2, 2, 1], [1.0002, 1.0007999, 2.0005], [1, 1, 2]], atol=2e-7
    )


def test_tied_embeddings_learn_the_language():
    assert load("tied_embeddings")["main"]() > 0.95
