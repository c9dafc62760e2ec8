"""Everything that can be explained, and which of it a name stands for."""

import difflib
import importlib.util
import inspect
import re
from dataclasses import dataclass
from typing import Any

import tf_ops
from tf_ops.python.runtime import library
from tf_ops.python.runtime.errors import UsageError

# What a user may write before a name, for each of our namespaces.
_HINTS = {
    "legacy": "legacy|tfa|addons",
    "keras2": "keras2|tf_keras",
    "raw_ops": "raw_ops|gen_|TfOps",
    "train": r"train\b",
    "optimizers": "optimizers",
    "losses": "losses",
    "layers": "layers|keras_rs",
    "metrics": "metrics",
    "nn": r"\bnn\b",
    "state_ops": r"state_ops|^(tf|tf_ops|tf\.compat\.v1)\.$",
    "rule": "rule",
}


@dataclass(frozen=True)
class Subject:
    namespace: str
    name: str

    @property
    def value(self) -> Any:
        return getattr(getattr(tf_ops, self.namespace), self.name)

    def __str__(self) -> str:
        return (
            f"rule.{self.name}"
            if self.namespace == "rule"
            else f"tf_ops.{self.namespace}.{self.name}"
        )


def subjects() -> list[Subject]:
    """Those that a bare name is more likely to mean come first."""
    namespaces = ["nn", "state_ops", "optimizers", "losses", "layers", "metrics", "train"]
    namespaces += ["legacy", "keras2"] if importlib.util.find_spec("tf_keras") else []
    found = [
        Subject(space, name) for space in namespaces for name in getattr(tf_ops, space).__all__
    ]
    found += [Subject("raw_ops", name) for name in dir(tf_ops.raw_ops) if name[0].isupper()]
    return found + [Subject("rule", name) for name in library.RULES]


def subject_of(value: Any) -> Subject:
    """For a public class or function, an instance or subclass of one, or a stock twin of one."""
    cls = value if inspect.isclass(value) else type(value)
    known = [each for each in subjects() if each.namespace != "rule"]
    for candidate in (value, *cls.__mro__):
        for subject in known:
            twin = subject.value
            is_stock_class = any(candidate is base for base in getattr(twin, "__mro__", ()))
            if candidate is twin or (is_stock_class and candidate.__name__ == subject.name):
                return subject
    raise TypeError(f"Expected a name, or a rule, class, function or optimizer of ours: {value!r}")


def _plain(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def look_up(text: str) -> list[Subject]:
    """All that the name may stand for, the likeliest first."""
    prefix, name = re.fullmatch(r"(.*[.>])?(.*)", text.strip(), re.DOTALL).groups("")  # type: ignore[union-attr]
    known = subjects()
    matches = [each for each in known if _plain(each.name) == _plain(name)]
    if not matches:
        by_plain = {_plain(each.name): each.name for each in reversed(known)}
        near = difflib.get_close_matches(_plain(name), by_plain, 5, 0.6)
        near += [plain for plain in by_plain if len(name) > 2 and _plain(name) in plain]
        names = ", ".join([by_plain[plain] for plain in dict.fromkeys(near)][:6])
        advice = f"Near names: {names}." if near else "Give an op, a class, a function or a rule."
        raise UsageError(f"Nothing is named {text!r}. {advice}")
    hinted = [space for space, pattern in _HINTS.items() if re.search(pattern, prefix)]
    return sorted(matches, key=lambda each: ([each.namespace] != hinted[:1], each.name != name))
