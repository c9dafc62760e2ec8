"""The public surface as data: the names and flags that the manual shows, the ops and the rules."""

import argparse
import fnmatch
import importlib
import inspect
import re
from pathlib import Path

from tensorflow.core.framework import op_def_pb2
from tensorflow.python.framework import op_def_registry

import tf_ops

ROOT = Path(__file__).resolve().parents[2]
NAMESPACES = ["", *".optimizers .keras2 .legacy .train .nn .losses .layers .state_ops".split()]
WRAPPERS = [".python.gen_training_ops", ".python.gen_state_ops", ".python.gen_nn_ops"]
FOR_CONTRIBUTORS = ["architecture.md"]


class Shown:
    """The names that some pages show as code. A name that ends in `*` stands for many."""

    def __init__(self, text):
        # An excerpt of the source is for contributors.
        text = re.sub(r"<!-- from \S+ -->\n```.*?```", "", text, flags=re.DOTALL)
        spans = [code for _, code in re.findall(r"(```|`)(.+?)\1", text, re.DOTALL)]
        self._words = set(re.findall(r"--[\w-]+|\w+", " ".join(spans)))
        self._patterns = [span for span in spans if re.fullmatch(r"\w+\*", span)]
        # `make build` shows no method, but `optimizer.build(...)` and a lone `build` do.
        self._methods = set(re.findall(r"\.(\w+)", " ".join(spans))) | set(spans)

    @classmethod
    def in_manual(cls):
        pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        return cls("".join(p.read_text() for p in pages if p.name not in FOR_CONTRIBUTORS))

    def name(self, name):
        return name in self._words or any(fnmatch.fnmatchcase(name, p) for p in self._patterns)

    def method(self, name):
        return name in self._methods


_MARKS = {
    "POSITIONAL_ONLY": "/",
    "POSITIONAL_OR_KEYWORD": "",
    "VAR_POSITIONAL": "*",
    "KEYWORD_ONLY": ":",
    "VAR_KEYWORD": "**",
}


def parameters(function):
    """For each, the mark of its kind, its name and, if it has one, its default."""
    return [
        _MARKS[p.kind.name] + p.name + ("" if p.default is p.empty else f"={p.default!r}")
        for p in inspect.signature(function).parameters.values()
    ]


def _members(cls):
    """The public methods that we define. Inherited ones are their framework's to keep."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("tf_ops")]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    return [name for name in sorted(names) if inspect.isroutine(getattr(cls, name))]


def _public_names():
    """Each with its module, and the name by which the manual would show it."""
    for module in (importlib.import_module(f"tf_ops{each}") for each in NAMESPACES):
        yield from ((module, name, name) for name in module.__all__)
    yield from ((tf_ops.raw_ops, name, name) for name in dir(tf_ops.raw_ops) if name[0].isupper())
    for module in (importlib.import_module(f"tf_ops{each}") for each in WRAPPERS):
        ops = {name.lower(): name for name in module.__all__}
        for name in filter(str.islower, dir(module)):  # "The same ops in snake case."
            if name.replace("_", "") in ops:
                yield module, name, ops[name.replace("_", "")]


def signatures(shown):
    """By dotted name. None for what cannot be called."""
    found = {}
    for module, name, spelling in _public_names():
        if shown.name(spelling):
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = parameters(value) if callable(value) else None
            for member in filter(shown.method, _members(value) if inspect.isclass(value) else []):
                found[f"{path}.{member}"] = parameters(getattr(value, member))
    return found


def classes_and_functions():
    """By dotted name. A pickle holds each as the path of the module that defines it."""
    modules = (importlib.import_module(f"tf_ops{each}") for each in NAMESPACES)
    named = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}
    return {name: value for name, value in named.items() if callable(value)}


def ops():
    """Without their documentation, which may change."""
    names = [name for name in dir(tf_ops.raw_ops) if name[0].isupper()]
    found = op_def_pb2.OpList(op=[op_def_registry.get(f"TfOps>{name}") for name in names])
    for op in found.op:
        op.ClearField("summary")
        for part in [op, *op.input_arg, *op.output_arg, *op.attr]:
            part.ClearField("description")
    return found


def rules(table):
    """Graphs hold the names of rules and of their hyperparameters, and slots by position."""
    return {name: {"slots": list(r.slots), "hypers": list(r.hypers)} for name, r in table.items()}


def commands(parser, shown=None):
    """Each command's flags: all, or those that are shown."""
    (choice,) = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    flags = {
        name: [flag for action in command._actions for flag in action.option_strings]
        for name, command in choice.choices.items()
    }
    return {name: list(filter(shown and shown.name, own)) for name, own in flags.items()}
