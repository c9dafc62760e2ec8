"""The public surface as data: names, signatures, ops, rules and the command line."""

import argparse
import importlib
import inspect

from tensorflow.core.framework import op_def_pb2
from tensorflow.python.framework import op_def_registry

import tf_ops

NAMESPACES = ["", ".optimizers", ".legacy", ".train", ".nn", ".losses", ".state_ops", ".raw_ops"]
WRAPPERS = [".python.gen_training_ops", ".python.gen_state_ops", ".python.gen_nn_ops"]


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


def _own_names(module):
    if module.__name__.endswith("raw_ops"):
        return [name for name in dir(module) if name[0].isupper()]
    if ".gen_" in module.__name__:
        plain = {name.lower() for name in module.__all__}
        return [name for name in dir(module) if name.replace("_", "").lower() in plain]
    return module.__all__


def signatures():
    """By dotted name. None for what cannot be called."""
    found = {}
    for module in (importlib.import_module(f"tf_ops{each}") for each in NAMESPACES + WRAPPERS):
        for name in _own_names(module):
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = parameters(value) if callable(value) else None
            for member in _members(value) if inspect.isclass(value) else []:
                found[f"{path}.{member}"] = parameters(getattr(value, member))
    return found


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


def commands(parser):
    """Each command's flags and positional arguments."""
    (choice,) = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    return {
        name: [word for a in command._actions for word in a.option_strings or [a.metavar]]
        for name, command in choice.choices.items()
    }
