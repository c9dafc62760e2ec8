"""Models of other libraries train as stock's after `accelerate`. Here they are tiny."""

import importlib.util

import pytest
from support.processes import python

FULL = pytest.mark.full_only
HUB = pytest.mark.skipif(
    not importlib.util.find_spec("keras_hub"), reason="`make hub-check` installs it"
)


@pytest.mark.parametrize(
    ("names", "legacy"),
    [
        pytest.param("recommenders DeepFM columns", "1", marks=FULL),
        pytest.param("DeepFM DCN rs", "0", marks=FULL),
        pytest.param("hub", "0", marks=HUB),
    ],
)
def test_trains_as_stock(names, legacy):
    environment = {"TF_USE_LEGACY_KERAS": legacy, "TF_OPS_BENCH_TINY": "1"}
    output = python("-m", "support.foreign_models", *names.split(), **environment).stdout
    assert output.count("It is tf_ops' twin now") >= len(names.split())
