"""Every op, with one input at a time made invalid at random: an error, and nothing written."""

import zlib

import numpy as np
import pytest
import tensorflow as tf

from tf_ops import raw_ops
from tf_ops.python.compat import private_tf
from tf_ops.python.nn.id_map import layout

v1 = tf.compat.v1
ROWS, WIDTH, IDS = 5, 3, np.array([4, 0])


class Var(np.ndarray):
    """The value of an input that is a variable."""


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def var(*shape, dtype="float32"):
    return ones(*shape, dtype=dtype).view(Var)


def valid_call(name):
    """The inputs, and the attributes."""
    slices, logits = ones(2, WIDTH), {"logits": ones(2, ROWS), "labels": IDS}
    logits |= {"class_weights": ones(ROWS), "label_smoothing": ones(1)}
    if name == "ResourceMeasureRule":
        names = ["lr", "beta1", "beta2", "epsilon", "weight_decay"]
        inputs = {"var": [var(ROWS, WIDTH)], "slots": [var(ROWS, WIDTH), var()], "grad": [slices]}
        attributes = {"rule": "novograd", "hyper_names": names, "sparse": [0], "T": tf.float32}
        return inputs | {"indices": [IDS], "hypers": [ones() for _ in names]}, attributes
    if "ApplyRule" in name:
        inputs = {"var": [var(ROWS, WIDTH)], "slots": [var(ROWS, WIDTH)], "grad": [slices]}
        attributes = {"rule": "adagrad", "hyper_names": ["lr"], "sparse": [0]}
        attributes |= {"average": [], "T": tf.float32} if name.startswith("Resource") else {}
        return inputs | {"indices": [IDS], "hypers": [ones()]}, attributes
    capped = logits | {"soft_cap": ones(1), "z_loss": ones(1)}
    backward = {"stats": ones(2, 2, dtype="float64"), "upstream": ones(2)}
    own = {
        "CrossEntropy": logits,
        "CrossEntropyGrad": logits | backward,
        "CrossEntropyV2": capped,
        "CrossEntropyGradV2": capped | backward,
        "CrossEntropyAndGrad": capped | {"upstream": ones(2)},
        "SoftmaxCrossEntropyWithLogits": {"features": ones(2, ROWS), "labels": ones(2, ROWS)},
        "SparseSoftmaxCrossEntropyWithLogits": {"features": ones(2, ROWS), "labels": IDS},
        "SparseToBags": {"indices": np.int64([[1, 0], [0, 2]]), "values": np.int32([3, 1])}
        | {"dense_shape": np.int64([2, 3])},
        "ProductCrossEntropy": dict.fromkeys(["queries", "positives"], slices)
        | dict.fromkeys(["positive_bias", "slack", "upstream"], ones(2))
        | {"candidates": ones(ROWS, WIDTH), "bias": ones(ROWS), "candidate_keys": np.arange(ROWS)}
        | {"query_keys": IDS[:, None]},
        "SquaredNorms": {"grad": [ones(2)], "indices": [IDS], "scale": ones(dtype="float64")},
        "ResourceFactorMoment": {"row": var(ROWS), "column": var(WIDTH), "moment": var(ROWS, WIDTH)}
        | {"grad": slices, "scalars": ones(4, dtype="float64"), "indices": [IDS]},
    }
    if name.startswith("IdMap"):
        return valid_call_of_a_map(name)
    if "EmbeddingBag" in name:
        table = (var if name.startswith("Resource") else ones)(ROWS, WIDTH)
        inputs = {"ids": IDS, "splits": np.int32([0, 2, 2]), "weights": ones(2)}
        inputs |= {"rows": np.int64(ROWS)} if name == "EmbeddingBagGrad" else {"table": table}
        inputs |= {"upstream": slices} if name.endswith("Grad") else {}
        dtype = {"T": tf.float32} if name == "ResourceEmbeddingBag" else {}
        return inputs, {"ragged": True, "weighted": True, **dtype}
    if name in own:
        wanted = ["ranks", "queries", "candidates", "bias"]
        attributes = {"SquaredNorms": {"rows": [ROWS]}, "ProductCrossEntropy": {"wanted": wanted}}
        return own[name], attributes.get(name, {})
    names = [argument for argument, _ in private_tf.op_inputs(f"TfOps>{name}")]
    resource = private_tf.op_inputs(f"TfOps>Resource{name.removeprefix('Resource')}")
    grad = slices if "indices" in names else ones(ROWS, WIDTH)
    given = {"grad": grad, "delta": grad, "updates": grad, "indices": IDS, "lr_power": -ones()}
    given["global_step"] = ones(dtype="int64")
    return {
        argument: var(ROWS, WIDTH) if is_variable else given.get(argument, ones())
        for argument, (_, is_variable) in zip(names, resource, strict=True)
    }, {}


def valid_call_of_a_map(name):
    empty = {key: np.zeros(shape, "int64") for key, shape in layout.shapes(ROWS - 1, 1).items()}
    written, samples = {"var": var(ROWS, WIDTH), "rows": IDS[::-1]}, ones(layout.SAMPLES, WIDTH)
    others = {
        "IdMapCheck": (empty, {}),
        "IdMapBuildIndex": ({"records": empty["records"]}, {"buckets": 2}),
        "IdMapFirstVectors": ({"ids": IDS, "samples": samples}, {}),
        "IdMapWriteFirstVectors": (written | {"ids": IDS, "samples": samples}, {}),
        "IdMapFillRows": (written | {"value": ones()}, {}),
    }
    inputs = {
        "IdMapFind": {"ids": IDS},
        "IdMapAdmit": {"ids": IDS, "rows": IDS},
        "IdMapMarkWritten": {"rows": IDS},
        "IdMapEndStep": {"reset": IDS, "changed": IDS, "stamp": ones(1, dtype="int64")},
        "IdMapNewcomers": {"stamp": ones(1, dtype="int64")},
    }
    variables = {key: array.view(Var) for key, array in empty.items()}
    attributes = {"keep": 0} if name == "IdMapEvict" else {}
    return others.get(name, (variables | inputs.get(name, {}), attributes))


def is_valid_anyway(name, argument, bad):
    """A map takes any ids, any guesses of their rows, and lists of rows of any length."""
    is_any = name == "IdMapFind" or (bad.shape == IDS.shape and name.startswith("IdMap"))
    if argument == "sightings":
        return bad.shape == (8, 8)
    if argument == "newcomers":  # None of them is in use.
        return bad.shape == IDS.shape
    if argument == "ids" or (name, argument) == ("IdMapAdmit", "rows"):
        return is_any or (name == "IdMapFirstVectors" and bad.ndim == 1)
    if argument in ("reset", "changed") or (name, argument) == ("IdMapMarkWritten", "rows"):
        return bad.ndim == 1 and bad.shape != IDS.shape
    return (name, argument) == ("IdMapFillRows", "var") and bad.ndim <= 2


def spoiled(value, random):
    """No valid call has an axis of 7 or more."""
    if value.shape == IDS.shape and value.dtype == IDS.dtype and random.random() < 0.5:
        return random.permutation([0, random.choice([-1, ROWS, 2**31, -(2**62), 2**63 - 1])])
    shape = random.integers(7, 12, random.integers(1, 4))
    return np.ones(shape, value.dtype).view(type(value))


def caller(session, name, inputs, attributes):
    """A function of the inputs that returns the op's error, if any.

    Its graph knows no shapes, so that the kernel must do the checking.
    """
    resource, placeholders, variables = name.startswith(("Resource", "IdMap")), [], {}

    def tensor(value):
        placeholders.append(fed := v1.placeholder(value.dtype))
        if not isinstance(value, Var):
            return fed
        variable = v1.Variable(fed, validate_shape=False, use_resource=resource)
        variables[fed] = variable
        return variable.handle if resource else variable

    result = getattr(raw_ops, name)(**tf.nest.map_structure(tensor, inputs), **attributes)
    initializer = v1.global_variables_initializer()

    def call(inputs):
        feeds = dict(zip(placeholders, map(np.array, tf.nest.flatten(inputs)), strict=True))
        session.run(initializer, feeds)
        try:
            session.run(result, feeds)
        except tf.errors.InvalidArgumentError as error:
            for fed, value in session.run(variables).items():
                np.testing.assert_array_equal(value, feeds[fed])
            return error.message
        return None

    return call


@pytest.mark.parametrize("name", [name for name in dir(raw_ops) if name[0].isupper()])
def test_every_op_refuses_and_writes_nothing(name):
    random = np.random.default_rng(zlib.crc32(name.encode()))
    inputs, attributes = valid_call(name)
    with tf.Graph().as_default(), v1.Session() as session:
        error_of = caller(session, name, inputs, attributes)
        assert error_of(inputs) is None
        for argument, value in 2 * list(inputs.items()):
            if argument == "table" and "upstream" not in inputs:  # Any large table would do.
                continue
            if argument == "dense_shape":  # `spoiled` takes it for ids, and may leave it valid.
                value = np.ones(3, "int64")
            bad = tf.nest.map_structure(lambda each: spoiled(each, random), value)
            if isinstance(bad, np.ndarray) and is_valid_anyway(name, argument, bad):
                assert error_of(inputs | {argument: bad}) is None
                continue
            assert f"{name}: " in (error_of(inputs | {argument: bad}) or ""), (argument, bad)
