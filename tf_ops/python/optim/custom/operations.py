"""TensorFlow's ops, as the instructions of tf_ops/kernels/update/program.h."""

import functools
from collections.abc import Callable

_REDUCING = ("reduce_sum", "reduce_max")
# After these, a last bit can make a whole step's difference.
JUMPS = {"Floor", "Ceil", "Round", "Rint", "FloorMod", "FloorDiv", "Equal", "NotEqual"}


class Program:
    """Each method returns the number of a value. Equal instructions share one."""

    def __init__(self, may_invert: bool) -> None:
        self._may_invert = may_invert
        self._numbers: dict[str, int] = {}
        self._varying: set[int] = set()  # The values in which elements differ.
        self._measured: set[int] = set()  # Those that depend on a reduction or a scalar slot.

    @property
    def lines(self) -> list[str]:
        return list(self._numbers)

    def __call__(self, *words: str | int) -> int:
        value = self._numbers.setdefault(" ".join(map(str, words)), len(self._numbers))
        has_varying_operand = words[0] not in _REDUCING and not self._varying.isdisjoint(words[1:])
        is_scalar_slot = words[0] == "slot" and words[2:] == ("scalar",)
        if (words[0] in ("var", "grad", "slot") and not is_scalar_slot) or has_varying_operand:
            self._varying.add(value)
        if words[0] in _REDUCING or is_scalar_slot or not self._measured.isdisjoint(words[1:]):
            self._measured.add(value)
        return value

    def quotient(self, a: int, b: int) -> int:
        """A product is much faster, so a computed term such as a bias correction is inverted once.

        That may change the last bit, so a plain number or hyperparameter is not. Nor is what comes
        from the data, whose inverse may be too small or too large for the arithmetic.
        """
        is_computed = not self.lines[b].startswith(("constant", "hyper"))
        is_term = b not in self._varying and b not in self._measured
        if self._may_invert and is_computed and is_term and a in self._varying:
            return self("mul", a, self("div", self.constant(1), b))
        return self("div", a, b)

    def constant(self, number: float) -> int:
        return self("constant", repr(float(number)))

    def power(self, base: int, exponent: int) -> int:
        """A general power takes many times as long as these."""
        line = self.lines[exponent]
        if line == "constant 2.0":
            return self("mul", base, base)
        if line == "constant -0.5":
            return self("div", self.constant(1), self("sqrt", base))
        return self("pow", base, exponent)

    def nearest(self, value: int) -> int:
        """The nearest whole number, and the even one of two."""
        below, half = self("floor", value), self.constant(0.5)
        rest, is_odd = self("sub", value, below), self("mod", below, self.constant(2))
        up = self("select", self("equal", rest, half), is_odd, self("less", half, rest))
        return self("add", below, up)

    def size(self) -> int:
        return self("reduce_sum", self.constant(1))

    def least(self, value: int) -> int:
        return self("neg", self("reduce_max", self("neg", value)))

    def negation(self, truth: int) -> int:
        return self("equal", truth, self.constant(0))


def _same(name: str) -> Callable[..., int]:
    return lambda p, *operands: p(name, *operands)


# By the op's type: a function of the program and of the op's inputs.
OPERATIONS: dict[str, Callable[..., int]] = {
    **{name: _same(name.lower()) for name in "Sqrt Abs Sign Exp Log Tanh Neg".split()},
    **{name: _same(name.lower()) for name in "Floor Log1p Expm1 Cos Sin Atan2 Erf".split()},
    **{name: _same(name.lower()) for name in ("Add", "Sub", "Mul", "Less", "Equal", "Select")},
    "AddV2": _same("add"),
    "RealDiv": Program.quotient,
    "Minimum": _same("min"),
    "Maximum": _same("max"),
    "LessEqual": _same("less_equal"),
    "SelectV2": _same("select"),
    "LogicalAnd": _same("min"),
    "LogicalOr": _same("max"),
    "LogicalNot": Program.negation,
    "Pow": Program.power,
    "Identity": lambda p, a: a,
    "StopGradient": lambda p, a: a,
    "ZerosLike": lambda p, a: p.constant(0),
    "OnesLike": lambda p, a: p.constant(1),
    "AddN": lambda p, *terms: functools.reduce(functools.partial(p, "add"), terms),
    "Square": lambda p, a: p("mul", a, a),
    "SquaredDifference": lambda p, a, b: p("mul", p("sub", a, b), p("sub", a, b)),
    "Reciprocal": lambda p, a: p("div", p.constant(1), a),
    "Rsqrt": lambda p, a: p.power(a, p.constant(-0.5)),
    "DivNoNan": lambda p, a, b: p("select", b, p("div", a, b), p.constant(0)),
    "FloorMod": _same("mod"),
    "FloorDiv": lambda p, a, b: p("floor", p("div", a, b)),
    "Ceil": lambda p, a: p("neg", p("floor", p("neg", a))),
    "Round": Program.nearest,
    "Rint": Program.nearest,
    "Atan": lambda p, a: p("atan2", a, p.constant(1)),
    "Softplus": lambda p, a: p(
        "add", p("max", a, p.constant(0)), p("log1p", p("exp", p("neg", p("abs", a))))
    ),
    "Relu": lambda p, a: p("max", a, p.constant(0)),
    "Sigmoid": lambda p, a: p("div", p.constant(1), p("add", p.constant(1), p("exp", p("neg", a)))),
    "ClipByValue": lambda p, a, low, high: p("max", p("min", a, high), low),
    "Greater": lambda p, a, b: p("less", b, a),
    "GreaterEqual": lambda p, a, b: p("less_equal", b, a),
    "NotEqual": lambda p, a, b: p.negation(p("equal", a, b)),
    "IsNan": lambda p, a: p.negation(p("equal", a, a)),
    "IsFinite": lambda p, a: p("less", p("abs", a), p.constant(float("inf"))),
}

# Those over the whole variable, each with what it is for a value that is a scalar already.
REDUCTIONS: dict[str, tuple[Callable[..., int], Callable[..., int]]] = {
    "Sum": (_same("reduce_sum"), OPERATIONS["Identity"]),
    "Mean": (lambda p, a: p("div", p("reduce_sum", a), p.size()), OPERATIONS["Identity"]),
    "Max": (_same("reduce_max"), OPERATIONS["Identity"]),
    "Any": (_same("reduce_max"), OPERATIONS["Identity"]),
    "Min": (Program.least, OPERATIONS["Identity"]),
    "All": (Program.least, OPERATIONS["Identity"]),
    "Size": (lambda p, a: p.size(), OPERATIONS["OnesLike"]),
    "L2Loss": (
        lambda p, a: p("div", p("reduce_sum", p("mul", a, a)), p.constant(2)),
        lambda p, a: p("div", p("mul", a, a), p.constant(2)),
    ),
}
