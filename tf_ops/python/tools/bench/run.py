"""`python -m tf_ops bench`."""

import dataclasses
import json
import platform
import re
from collections.abc import Sequence
from pathlib import Path

import keras
import tensorflow as tf

from tf_ops.python.runtime import library
from tf_ops.python.runtime.errors import UsageError
from tf_ops.python.tools.bench import chart as charts
from tf_ops.python.tools.bench import torch_peers, worker
from tf_ops.python.tools.bench.measure import Result
from tf_ops.python.tools.bench.row import OURS
from tf_ops.python.tools.bench.rows import all_rows


def processor() -> str:
    """Its name and, since virtual machines shorten that, its family and model."""
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" not in fields:
        return platform.machine()
    return (
        f"{fields['model name']} (family {fields.get('cpu family')}, model {fields.get('model')})"
    )


def run(
    patterns: Sequence[str], seconds: float, json_file: Path | None, chart: Path | None
) -> None:
    rows = [
        row
        for row in all_rows()
        if not patterns or any(pattern.lower() in row.name.lower() for pattern in patterns)
    ]
    if not rows:
        raise UsageError(f"No row matches. The rows are: {'; '.join(r.name for r in all_rows())}.")
    for path in filter(None, (json_file, chart)):
        if not path.parent.is_dir() or path.is_dir():
            raise UsageError(f"Cannot write {path}: it is a folder, or its folder is missing.")
    if chart:
        charts.check_available()
    setting = (
        f"{processor()}, TensorFlow {tf.__version__}, Keras {keras.__version__}, {library.ISA}, "
        f"{library.num_threads()} threads{'' if torch_peers.INSTALLED else ', no PyTorch'}"
    )
    print(f"{setting}.\nMedian step, first step, extra peak memory, and time over ours.")
    results = []
    for result in worker.results((row.name for row in rows), seconds):
        results.append(result)
        show(result)
        if json_file:  # After each row, so that an interrupted run keeps its figures.
            report = {
                "processor": processor(),
                "setting": setting,
                "rows": [dataclasses.asdict(each) for each in results],
            }
            json_file.write_text(json.dumps(report, indent=1))
    verdicts = [met for r in results for c in r.contestants.values() for met in c.targets.values()]
    print(f"\nTargets met: {sum(verdicts)} of {len(verdicts)}.")
    if chart:
        charts.draw(results, chart)


def show(result: Result) -> None:
    print(f"\n{result.name}")
    for name, figures in result.contestants.items():
        line = (
            f"  {name:<17}{figures.seconds * 1e3:>10.3f} ms{figures.first_seconds:>7.2f} s"
            f"{figures.peak_bytes / 1e6:>7.0f} MB"
        )
        if name != OURS:
            line += f"{figures.ratio:>8.2f}x"
        elif result.rate and result.bandwidth:
            share = f"{result.rate / result.bandwidth:.0%} of {result.bandwidth / 1e9:.0f}"
            line += f"  {result.rate / 1e9:.0f} GB/s ({share})"
        verdicts = (
            f" target {t}: {'met' if ok else 'MISSED'}" for t, ok in figures.targets.items()
        )
        print(line, *verdicts, flush=True)
