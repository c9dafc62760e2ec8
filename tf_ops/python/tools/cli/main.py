"""The command line."""

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path

from tf_ops.python.runtime.errors import UsageError
from tf_ops.python.tools.bench import quality
from tf_ops.python.tools.bench import run as bench
from tf_ops.python.tools.cli import demo, info
from tf_ops.python.tools.explain.report import explain


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def duration(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return float(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m tf_ops")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("info", help="report on the build and the devices")
    command.set_defaults(run=info.run)

    command = commands.add_parser("explain", help="show the formula and the source of anything")
    command.add_argument("name", metavar="NAME", help="an op, a wrapper, a class or a rule")
    command.set_defaults(run=lambda name: print(explain(name)))

    command = commands.add_parser("demo", help="train a model with stock Keras and with tf_ops")
    command.add_argument("--text", type=Path, metavar="FILE", help="default: Python's own sources")
    command.add_argument("--steps", type=positive, default=300, help="default: %(default)s")
    command.add_argument("--xla", action="store_true", help="also train with Keras under XLA")
    command.set_defaults(run=demo.run)

    command = commands.add_parser("bench", help="time our ops beside their peers")
    command.add_argument("patterns", nargs="*", metavar="TEXT", help="only rows with this text")
    command.add_argument("--seconds", type=duration, default=6, help="a row; default: %(default)s")
    command.add_argument("--json", type=Path, metavar="FILE", dest="json_file", help="the figures")
    command.add_argument("--chart", type=Path, metavar="FILE", help="draw the headline rows")
    command.set_defaults(run=bench.run)

    command = commands.add_parser("quality", help="measure models' quality on held-out data")
    command.add_argument("file", type=Path, metavar="FILE", help="on each line a user, then items")
    command.set_defaults(run=quality.run)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments = vars(make_parser().parse_args(argv))
    try:
        arguments.pop("run")(**arguments)
    except UsageError as error:
        sys.exit(f"tf_ops: {error}")
