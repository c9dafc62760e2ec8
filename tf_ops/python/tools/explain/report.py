"""The text of an explanation."""

import ast
import inspect
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python import gen_nn_ops, gen_state_ops, gen_training_ops
from tf_ops.python.optim import step
from tf_ops.python.optim.custom.definition import Definition
from tf_ops.python.optim.keras3.loss_scale import is_multi
from tf_ops.python.runtime import library
from tf_ops.python.runtime.catalog import Place
from tf_ops.python.runtime.namespaces import DEFINED_IN
from tf_ops.python.tools.explain import probes
from tf_ops.python.tools.explain.names import Subject, look_up, subject_of

# The file of a stock op, by the first pattern that its name holds.
_STOCK_KERNELS = {
    "Apply": "training_ops.cc",
    "ResourceScatter": "resource_variable_ops.cc",
    "Scatter": "scatter_op.cc",
    "SparseSoftmax": "sparse_xent_op.cc",
    "Softmax": "xent_op.cc",
}

_ADAM = {"train": "AdamOptimizer", "legacy": "Adam"}

# What each of the op's options adds to a rule.
_BEFORE_THE_RULE = {
    "grad_scale": "grad *= grad_scale  # From loss scaling, accumulation and clipping by norm.",
    "clip_value": "grad = clip(grad, -clipvalue, clipvalue)",
    "l2_penalty": "grad += 2 * l2 * var  # In a Group with l2.",
    "decay": "var -= {decay} * var",
}
_AFTER_THE_RULE = {
    "average_weight": "average = ema_momentum * average + (1 - ema_momentum) * var",
    "overwrite_average": "var = average  # Every ema_overwrite_frequency steps.",
}


class Explanation(str):
    """Text that also shows as such at the prompt."""

    def __repr__(self) -> str:
        return str(self)


def explain(name: Any) -> Explanation:
    """The formula of an op, wrapper, class or rule, and the way to its source.

    Args:
        name: In any spelling, such as "apply_rms_prop" or "RMSPropOptimizer". A namespace, as in
            "legacy.Adam", chooses among things of one name. It may also be the thing itself: a
            class, a function, a Python rule, or an optimizer, whose settings then count.

    Raises:
        ValueError: With near names, if nothing has this one.
    """
    if isinstance(name, str):
        subject, *others = look_up(name)
        return _of_subject(subject, None, others)
    if is_multi(name):
        return Explanation("\n\n".join(map(explain, name.optimizers)))
    definition = getattr(name, "_definition", None)
    if isinstance(definition, Definition):
        return _of_python_rule(definition, _with_settings(name))
    return _of_subject(subject_of(name), _with_settings(name), [])


def _with_settings(value: Any) -> Any:
    """The value if it is an optimizer that a config can copy, as those of v1 are not."""
    is_optimizer = hasattr(value, "apply_gradients") and not inspect.isclass(value)
    return value if is_optimizer and hasattr(value, "get_config") else None


def _of_subject(subject: Subject, optimizer: object, others: list[Subject]) -> Explanation:
    chain, uses = _behind(subject, optimizer)
    documented = subject.namespace not in ("raw_ops", "rule")
    formula = _formula(uses, subject.namespace in ("optimizers", "keras2"))
    headers = dict.fromkeys(library.RULES[rule].place.path for rule in uses.rules)
    sections = {
        "What it does": _summary(subject.value) if documented else "",
        "Formula": formula or "\n\n".join(_summary(_wrapper(op)) for op in uses.ops),
        "From Python to the arithmetic": _chain(chain, uses),
        "Source of the rule": "\n".join(header.read_text() for header in headers),
        "Stock twin": "\n".join(_stock_files(subject)),
        "Also of this name": ", ".join(map(str, others)),
    }
    return _join(str(subject), sections)


def _of_python_rule(definition: Definition, optimizer: object) -> Explanation:
    uses = probes.uses(optimizer) if optimizer else probes.Uses(["ResourceApplyRule"])
    if not optimizer and (program := definition.default_program()):
        uses.programs[definition.name] = program
    try:
        source = textwrap.dedent(inspect.getsource(definition.function))
    except OSError:  # It was typed at the prompt.
        source = f"{definition.name}{inspect.signature(definition.function)}"
    code = definition.function.__code__
    chain = [("function", definition.name, Place(Path(code.co_filename), code.co_firstlineno))]
    lines = uses.programs.get(definition.name, [])
    sections = {
        "Formula": _with_options(source.strip(), uses, is_keras_3=True),
        "Program": "\n".join(f"{i:<4}{line}" for i, line in enumerate(lines)),
        "From Python to the arithmetic": _chain(chain, uses),
    }
    return _join(f"The Python rule {definition.name}", sections)


def _join(title: str, sections: dict[str, str]) -> Explanation:
    parts = [f"{k}\n{textwrap.indent(text.strip(), '  ')}" for k, text in sections.items() if text]
    return Explanation("\n\n".join([title, *parts]))


def _formula(uses: probes.Uses, is_keras_3: bool) -> str:
    formulas = [
        f"# {rule}{label and f', with {label}'}\n{library.RULES[rule].formula}"
        for rule, label in uses.rules.items()
    ]
    formulas += [f"# {rule}, a Python rule\n" for rule in uses.programs]
    return _with_options("\n".join(formulas).strip(), uses, is_keras_3)


def _with_options(formula: str, uses: probes.Uses, is_keras_3: bool) -> str:
    decay = "learning_rate * weight_decay" if is_keras_3 else "decay"
    before, after = (
        "\n".join(line.format(decay=decay) for name, line in lines.items() if name in uses.options)
        for lines in (_BEFORE_THE_RULE, _AFTER_THE_RULE)
    )
    parts = [before and f"# first\n{before}", formula, after and f"# last\n{after}"]
    return "\n\n".join(filter(None, parts))


def _chain(python: list[Any], uses: probes.Uses) -> str:
    chain = list(python)
    for op in uses.ops:
        info = library.OPS[op]
        chain.append(("wrapper", _wrapper(op).__name__, _place_of(_wrapper(op))))
        chain.append(("op", f"TfOps>{op}", info.definition))
        chain.append(("kernel", "CPU and GPU", info.kernel))
        if info.xla_kernel:
            chain.append(("kernel", "XLA", info.xla_kernel))
    chain += [("rule", rule, library.RULES[rule].place) for rule in uses.rules]
    width = max(len(label) for _, label, _ in chain)
    return "\n".join(f"{kind:<8} {label:<{width}}  {place}" for kind, label, place in chain)


def _behind(subject: Subject, optimizer: object) -> tuple[list[Any], probes.Uses]:
    """The chain's links in Python, and what they run."""
    if subject.namespace == "rule":
        return [], probes.Uses(["ResourceApplyRule"], {subject.name: ""})
    if subject.namespace == "raw_ops":
        return [], probes.Uses([subject.name], library.OPS[subject.name].rules)
    value = subject.value
    chain = [("class" if inspect.isclass(value) else "function", subject.name, _place_of(value))]
    if subject.name == "extend_with_decoupled_weight_decay":
        value = value(getattr(_stock_namespace(subject.namespace), _ADAM[subject.namespace]))
    if subject.name in ("fuse", "get", "deserialize", "Group"):  # They run nothing.
        return chain, probes.Uses()
    uses = probes.uses(optimizer or value)
    if uses.rules or uses.programs:
        chain.append(("step", "apply", _place_of(step.apply)))
    else:
        uses.rules = library.OPS[uses.ops[0]].rules
    return chain, uses


def _place_of(definition: Callable[..., object]) -> Place:
    if not inspect.isclass(definition):
        code = inspect.unwrap(definition).__code__
        return Place(Path(code.co_filename), code.co_firstlineno)
    path = Path(inspect.getfile(sys.modules[DEFINED_IN.get(definition, definition.__module__)]))
    classes = (node for node in ast.parse(path.read_text()).body if isinstance(node, ast.ClassDef))
    node = next(node for node in classes if node.name == definition.__name__)
    return Place(path, min([node.lineno, *(each.lineno for each in node.decorator_list)]))


def _wrapper(op: str) -> Any:
    return next(
        value
        for module in (gen_training_ops, gen_state_ops, gen_nn_ops)
        for name, value in vars(module).items()
        if name.islower() and name.replace("_", "") == op.lower()
    )


def _summary(documented: object) -> str:
    return (
        inspect.cleandoc(documented.__doc__ or "")
        .partition("\nArgs:")[0]
        .partition("\nFormula,")[0]
        .strip()
    )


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


def _stock_namespace(namespace: str) -> ModuleType | None:
    if namespace in ("legacy", "keras2"):
        import tf_keras

        return tf_keras.optimizers.legacy if namespace == "legacy" else tf_keras.optimizers
    v1 = tf.compat.v1
    return {"nn": tf.nn, "state_ops": v1, "train": v1.train}.get(namespace) or getattr(
        keras, namespace, None
    )
