"""The text of an explanation."""

import inspect
import re
import textwrap
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python import gen_nn_ops, gen_state_ops, gen_training_ops, library, step
from tf_ops.python.explain import probes, sources
from tf_ops.python.explain.names import Subject, look_up

# The file of a stock op, by the first pattern that its name holds.
_STOCK_KERNELS = {
    "Apply": "training_ops.cc",
    "ResourceScatter": "resource_variable_ops.cc",
    "Scatter": "scatter_op.cc",
    "SparseSoftmax": "sparse_xent_op.cc",
    "Softmax": "xent_op.cc",
}


class Explanation(str):
    """Text that also shows as such at the prompt."""

    def __repr__(self) -> str:
        return str(self)


def explain(name: str) -> Explanation:
    """The formula of an op, wrapper, class or rule, and the way to its source.

    Args:
        name: In any spelling, such as "apply_rms_prop" or "RMSPropOptimizer". A namespace, as in
            "legacy.Adam", chooses among things of one name.

    Raises:
        ValueError: With near names, if nothing has this one.
    """
    if not isinstance(name, str):
        raise TypeError(f"`name` must be a string, not {name!r}.")
    subject, *others = look_up(name)
    chain, ops, rules = _behind(subject)
    for op in ops:
        definition = sources.of_op(op)
        kernel, xla = sources.of_kernels(definition)
        chain += [("wrapper", _wrapper(op).__name__, sources.of_python(_wrapper(op)))]
        chain += [("op", f"TfOps>{op}", definition), ("kernel", "CPU and GPU", kernel)]
        if not re.match("(Resource)?SparseApply|Apply|Scatter", op):
            chain += [("kernel", "XLA", xla)]
    chain += [("rule", rule, sources.of_rule(rule)[0]) for rule in rules]
    width = max(len(label) for _, label, _ in chain)
    formulas = [
        f"# {rule}{label and f', with {label}'}\n{library.RULES[rule].formula}"
        for rule, label in rules.items()
    ]
    described = subject.value if subject.namespace != "rule" else None
    sections = {
        "What it does": "" if subject.namespace in ("raw_ops", "rule") else _summary(described),
        "Formula": "\n".join(formulas) or "\n\n".join(_summary(_wrapper(op)) for op in ops),
        "From Python to the arithmetic": "\n".join(
            f"{kind:<8} {label:<{width}}  {place}" for kind, label, place in chain
        ),
        "Source of the rule": "\n\n".join(
            dict.fromkeys(
                p
                for rule in rules
                for p in re.split(r"(?<=^};)\n\n", sources.of_rule(rule)[1], flags=re.M)
            )
        ),
        "Stock twin": "\n".join(_stock_files(subject)),
        "Also of this name": ", ".join(map(str, others)),
    }
    parts = [f"{k}\n{textwrap.indent(text.strip(), '  ')}" for k, text in sections.items() if text]
    return Explanation("\n\n".join([str(subject), *parts]))


def _behind(subject: Subject) -> tuple[list[Any], list[str], dict[str, str]]:
    """The chain's links in Python, the ops, and the rules with what selects each."""
    if subject.namespace == "rule":
        return [], ["ResourceApplyRule"], {subject.name: ""}
    if subject.namespace == "raw_ops":
        return [], [subject.name], _rules_in_docstring(subject.name)
    value = subject.value
    chain = [
        ("class" if inspect.isclass(value) else "function", subject.name, sources.of_python(value))
    ]
    if subject.name == "extend_with_decoupled_weight_decay":
        value = value(tf.compat.v1.train.AdamOptimizer)
    if subject.name == "fuse":  # It makes an optimizer, and runs nothing.
        return chain, [], {}
    ops, rules = probes.uses(value)
    if rules:
        chain.append(("step", "apply", sources.of_python(step.apply)))
    return chain, ops, rules or _rules_in_docstring(ops[0])


def _rules_in_docstring(op: str) -> dict[str, str]:
    found = re.findall(r'(?:With (\S+) it is )?the rule "(\w+)"', _wrapper(op).__doc__)
    return {rule: flag for flag, rule in found}


def _wrapper(op: str) -> Any:
    return next(
        value
        for module in (gen_training_ops, gen_state_ops, gen_nn_ops)
        for name, value in vars(module).items()
        if name.islower() and name.replace("_", "") == op.lower()
    )


def _summary(documented: Any) -> str:
    return inspect.cleandoc(documented.__doc__ or "").partition("\nArgs:")[0].strip()


def _stock_files(subject: Subject) -> list[str]:
    """Paths in the repositories of TensorFlow, Keras and TF-Keras."""
    name, files = subject.name, []
    if subject.namespace == "raw_ops":
        ops = [name] if hasattr(tf.raw_ops, name) else []
    else:
        twin = getattr(_stock_namespace(subject.namespace), name, None)
        if twin is None:
            return ["None: stock has nothing of this name."]
        files = [
            inspect.unwrap(twin).__module__.replace(".", "/").replace("tf_keras/src", "tf_keras")
            + ".py"
        ]
        camel = name.title().replace("_", "")
        ops = [op for op in (camel, f"Resource{camel}") if hasattr(tf.raw_ops, op)]
        ops += ["Apply"] if subject.namespace in ("train", "legacy") else []
    kernels = [next(file for key, file in _STOCK_KERNELS.items() if key in op) for op in ops]
    return files + [f"tensorflow/core/kernels/{file}" for file in kernels]


def _stock_namespace(namespace: str) -> Any:
    if namespace == "legacy":
        import tf_keras

        return tf_keras.optimizers.legacy
    v1 = tf.compat.v1
    return {"nn": tf.nn, "state_ops": v1, "train": v1.train}.get(namespace) or getattr(
        keras, namespace, None
    )
