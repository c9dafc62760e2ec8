import importlib.util
import re
from pathlib import Path

import pytest
import tensorflow as tf

import tf_ops
from tf_ops.python import gen_training_ops
from tf_ops.python.cli.main import main
from tf_ops.python.explain.names import subjects


@pytest.mark.parametrize("subject", [s for s in subjects() if s.name != "fuse"], ids=str)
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
        ("fuse", ["Our twin of a stock Keras optimizer"]),
    ],
)
def test_any_spelling(name, expected, capsys):
    main(["explain", name])
    text = capsys.readouterr().out
    assert [part for part in expected if part not in text] == []


def test_unknown_name_gets_near_ones():
    with pytest.raises(SystemExit, match=r"Nothing is named 'RMSPorp'\. Near names: RMSprop"):
        main(["explain", "RMSPorp"])


def test_it_also_works_while_a_graph_is_being_built():
    with tf.Graph().as_default() as graph:
        assert "struct Adam" in tf_ops.explain("Adam")
    assert graph.get_operations() == []


def test_wrapper_docstring_has_the_formula_and_the_path():
    doc = gen_training_ops.resource_apply_rms_prop.__doc__
    assert "tf_ops/kernels/rules/rmsprop.h" in doc
    assert "ms = rho * ms + (1 - rho) * grad**2" in doc
