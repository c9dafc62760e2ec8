"""Adds the formula, the arguments, an example and the paper to a class's own summary."""

import inspect
import textwrap

from tf_ops.python.optim.docstrings.algorithms import ALGORITHMS, Algorithm
from tf_ops.python.optim.docstrings.arguments import ARGUMENTS, KEYWORDS, OPTIONS
from tf_ops.python.runtime.overrides import package_of

# For the arguments that have no default.
_SAMPLES = {
    "learning_rate": "0.1",
    "momentum": "0.9",
    "weight_decay": "0.01",
    "global_step": 'tf.Variable(0, dtype="int64")',
    "optimizer": "tf_ops.{namespace}.Adam()",
    "inner_optimizer": "tf_ops.{namespace}.Adam()",
}


def document(cls: type, namespace: str) -> None:
    """`namespace` is that of tf_ops which holds, or would hold, the class."""
    if not cls.__doc__:
        return
    sections = [inspect.cleandoc(cls.__doc__)]
    names = (f"{namespace}.{cls.__name__}", cls.__name__, cls.__name__.removesuffix("Optimizer"))
    algorithm = next((ALGORITHMS[name] for name in names if name in ALGORITHMS), None)
    has_options = hasattr(cls, "_private_class")
    if algorithm and package_of(cls) == "tf_ops":
        parameters = inspect.signature(cls).parameters.values()
        named = [each for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]
        sections += [
            _formula(algorithm, [each.name for each in named]),
            _arguments(algorithm, [each.name for each in parameters], namespace),
            OPTIONS if has_options else "",
            _example(cls, namespace, named),
            f"Paper:\n{_wrapped(algorithm.paper)}",
        ]
    elif has_options:
        sections.append(OPTIONS)
    cls.__doc__ = "\n\n".join(filter(None, sections))


def _formula(algorithm: Algorithm, names: list[str]) -> str:
    formula = inspect.cleandoc(algorithm.formula)
    if "beta1" in names:
        formula = formula.replace("beta_1", "beta1").replace("beta_2", "beta2")
    return f"Formula, with t counting steps from 1:\n{textwrap.indent(formula, '    ')}"


def _arguments(algorithm: Algorithm, names: list[str], namespace: str) -> str:
    known = ARGUMENTS | {"kwargs": KEYWORDS.get(namespace, "")} | algorithm.arguments
    return "\n".join(
        ["Args:", *(_wrapped(f"{name}: {known.get(name, 'As in stock.')}") for name in names)]
    )


def _example(cls: type, namespace: str, parameters: list[inspect.Parameter]) -> str:
    required = [each.name for each in parameters if each.default is each.empty]
    arguments = ", ".join(f"{name}={_SAMPLES[name]}" for name in required)
    lines = [
        "import tensorflow as tf, tf_ops",
        "var = tf.Variable([1.0, 1.0])",
        f"optimizer = tf_ops.{namespace}.{cls.__name__}({arguments.format(namespace=namespace)})",
        "_ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])",
        "bool(tf.reduce_all(var < 1))",
    ]
    return "\n".join(["Example:", *(f"    >>> {line}" for line in lines), "    True"])


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 96, initial_indent=" " * 4, subsequent_indent=" " * 8)
