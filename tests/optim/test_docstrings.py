"""Every optimizer's docstring has its arguments, an example that runs, and the true formula."""

import ast
import doctest
import inspect
import re
import textwrap

import numpy as np
import tensorflow as tf
from support import cases
from support.reference import FUNCTIONS, MANY_STEPS, assert_close, wide

import tf_ops

# Their formulas are for several variables, for matrices or for another optimizer's steps.
IN_OUTLINE = "Lookahead SWA LossScaleOptimizer Muon".split()


@cases.every(cases.classes())
def test_docstring(case):
    text = inspect.cleandoc(case.cls.__doc__)
    sections = r"(?s)\nFormula.*[-+/]?= .*\nArgs:\n(.*)\nExample:\n.*\nPaper:\n.*\d{4}\.$"
    entries = re.findall(r"(?m)^    (\w[\w,\s]*): ", re.search(sections, text)[1])
    assert set(case.parameters) <= set(re.findall(r"\w+", " ".join(entries)))
    assert f"tf_ops.{cases.OURS[case.front].__name__.split('.')[-1]}.{case.name}(" in text
    names = {"tf": tf, "tf_ops": tf_ops}
    example = doctest.DocTestParser().get_doctest(text, names, str(case), None, None)
    assert tuple(doctest.DocTestRunner().run(example)) == (0, 4)


@cases.every([case for case in cases.classes() if case.name not in IN_OUTLINE])
def test_formula_is_what_the_kernel_computes(case, random):
    """With the example's arguments. A slot starts at zero, unless the docstring says otherwise."""
    text = inspect.cleandoc(case.cls.__doc__)
    formula = textwrap.dedent(re.search(r"(?s)\nFormula[^\n]*\n(.*?)\n\nArgs:", text)[1])
    call = re.search(r">>> optimizer = [\w.]+(.*)", text)[1]
    given = eval(f"bind{call}", {"tf": tf, "bind": inspect.signature(case.cls).bind})
    var, optimizer = tf.Variable(random.normal(size=[1, 5])), case.cls(**given.arguments)
    given.apply_defaults()
    values = {k: wide(v or 0) if tf.is_tensor(v) else v or 0 for k, v in given.arguments.items()}
    values |= {
        name: values.get(f"{name}_regularization_strength") for name in ("l1", "l2", "l2_shrinkage")
    }
    start = var.numpy()
    values = {n.id: 0.0 for n in ast.walk(ast.parse(formula)) if isinstance(n, ast.Name)} | values
    values |= FUNCTIONS | {"var": start.copy()}
    for slot, first in re.findall(r"(\w+) starts at (\w+)", formula):
        values[slot] = np.copy(values.get(first)) + 0.0 if first in values else float(first)
    for values["t"] in range(1, 9):
        values["grad"] = random.normal(size=[1, 5])
        optimizer.apply_gradients([(tf.constant(values["grad"]), var)])
        with np.errstate(all="ignore"):  # A branch that is not taken may have no real root.
            exec(formula, values)
    # The way travelled. Keras rounds hyperparameters to float32 for any weights.
    assert_close(var.numpy() - start, values["var"] - start, MANY_STEPS[tf.float32])
