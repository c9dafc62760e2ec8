import importlib.util
import re
from pathlib import Path

import keras
import pytest
import tensorflow as tf
from support.custom_rules import my_adamax
from support.keras_training import CLASSES

import tf_ops
from tf_ops.python import gen_training_ops
from tf_ops.python.tools.cli.main import main
from tf_ops.python.tools.explain.names import subjects

FACTORIES = ("fuse", "get", "deserialize", "Group")  # They run no op.


@pytest.mark.sampled(50)
@pytest.mark.parametrize("subject", [s for s in subjects() if s.name not in FACTORIES], ids=str)
def test_every_name_leads_to_lines_that_define_it(subject):
    text = tf_ops.explain(str(subject))
    assert text.startswith(f"{subject}\n")
    links = re.findall(r"^  (\w+) +(\S.*?)  +(/\S+):(\d+)$", text, re.MULTILINE)
    assert {"wrapper", "op", "kernel"} <= {kind for kind, *_ in links}
    for kind, label, path, line in links:
        there = "".join(Path(path).read_text().splitlines()[int(line) - 1 :][:6])
        wanted = {"kernel": "Kernel", "op": label.split(">")[-1].split("Apply")[-1]}
        assert wanted.get(kind, label) in there
    for path in re.findall(r"^  ((tensorflow|keras)/\S+\.py)$", text, re.MULTILINE):
        assert (Path(importlib.util.find_spec(path[1]).origin).parents[1] / path[0]).exists()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("apply_rms_prop", ["raw_ops.ApplyRMSProp", "struct RmsProp", "kernels/training_ops.cc"]),
        ("tf.raw_ops.ResourceApplyAdam", ["# nesterov_adam, with use_nesterov=True"]),
        ("RMSPropOptimizer", ["mom = momentum * mom", "training/rmsprop.py", "centered=True"]),
        ("softmax_cross_entropy_with_logits", ["tf_ops.nn.", "CrossEntropyGrad", "xent_op.cc"]),
        ("TfOps>SoftmaxCrossEntropyWithLogits", ["backprop = softmax(features) - labels"]),
        ("adamw", ["tf_ops.optimizers.AdamW\n", "Also of this name\n  tf_ops.legacy.AdamW"]),
        ("tfa.optimizers.LAMB", ["tf_ops.legacy.LAMB\n", "struct Lamb"]),
        ("scatter_add", ["var += grad", "scatter_op.cc"]),
        ("fuse", ["Our twin of a stock optimizer"]),
    ],
)
def test_any_spelling(name, expected, capsys):
    main(["explain", name])
    text = capsys.readouterr().out
    assert [part for part in expected if part not in text] == []


def test_formula_has_the_options_in_use():
    assert "var -= learning_rate * weight_decay * var\n" in tf_ops.explain("AdamW")
    assert "var -= decay * var" in tf_ops.explain("AdamWOptimizer")
    assert "weight_decay * var\n" not in tf_ops.explain("Adam")
    optimizer = tf_ops.optimizers.Adam(amsgrad=True, clipvalue=1.0, use_ema=True)
    text = tf_ops.explain(optimizer)
    assert ("# amsgrad" in text, "# adam" in text) == (True, False)
    assert text.index("grad = clip(") < text.index("vhat =") < text.index("average = ")
    assert not optimizer.built


@pytest.mark.parametrize(
    ("thing", "title"),
    [
        (tf_ops.optimizers.Lion, "optimizers.Lion"),
        (keras.optimizers.Lion, "optimizers.Lion"),
        (tf_ops.nn.linear_cross_entropy, "nn.linear_cross_entropy"),
        (tf_ops.raw_ops.ResourceApplyAdam, "raw_ops.ResourceApplyAdam"),
        (lambda: keras.optimizers.SGD(momentum=0.5), "optimizers.SGD"),
        (lambda: tf_ops.legacy.AdamW(0.1), "legacy.AdamW"),
        (lambda: tf_ops.train.RAdamOptimizer(), "train.RAdamOptimizer"),
        (lambda: tf_ops.losses.CategoricalCrossentropy(), "losses.CategoricalCrossentropy"),
        (lambda: tf_ops.optimizers.LossScaleOptimizer(my_adamax.keras()), "optimizers.LossScale"),
    ],
)
def test_the_thing_itself_in_place_of_its_name(thing, title):
    thing = thing() if thing.__name__ == "<lambda>" else thing
    assert tf_ops.explain(thing).startswith(f"tf_ops.{title}")


def test_python_rule_and_its_optimizers():
    for thing in (my_adamax, my_adamax.keras, my_adamax.v1(), my_adamax.keras(weight_decay=0.1)):
        text = tf_ops.explain(thing)
        for part in ("u = tf.maximum(beta_2 * u", "hyper rule.beta_1", "custom_rules.py:"):
            assert part in text
    assert "var -= learning_rate * weight_decay * var" in text
    with pytest.raises(TypeError, match="Expected a name"):
        tf_ops.explain(3)


@pytest.mark.parametrize("cls", [*CLASSES.values(), my_adamax.keras])
def test_help_shows_the_options_that_stock_lacks(cls):
    for option in ("lazy", "state_dtype", "stochastic_rounding", "rounding_seed"):
        assert cls.__doc__.count(f"    {option}: ") == 1


def test_unknown_name_gets_near_ones():
    with pytest.raises(SystemExit, match=r"Nothing is named 'RMSPorp'\. Near names: RMSprop"):
        main(["explain", "RMSPorp"])


def test_it_also_works_while_a_graph_is_being_built():
    with tf.Graph().as_default() as graph:
        assert "struct Adam" in tf_ops.explain("Adam")
    assert graph.get_operations() == []


def test_wrapper_docstring_has_the_formula_and_the_path():
    doc = gen_training_ops.resource_apply_rms_prop.__doc__
    assert "tf_ops/kernels/update/rules/rmsprop.h" in doc
    assert "ms = rho * ms + (1 - rho) * grad**2" in doc
