"""`python -m tf_ops bench`."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from tf_ops.python import library
from tf_ops.python.bench import fit_rows, loss_rows, memory, op_rows, optimizer_rows
from tf_ops.python.bench.row import OURS, Row, median_seconds
from tf_ops.python.errors import UsageError


def all_rows() -> list[Row]:
    return [*optimizer_rows.rows(), *loss_rows.rows(), *fit_rows.rows(), *op_rows.rows()]


def run(patterns: Sequence[str], seconds: float) -> None:
    rows = [
        row
        for row in all_rows()
        if not patterns or any(pattern.lower() in row.name.lower() for pattern in patterns)
    ]
    if not rows:
        raise UsageError(f"No row matches. The rows are: {'; '.join(r.name for r in all_rows())}.")
    print(
        f"TensorFlow {tf.__version__}, Keras {keras.__version__}, {library.ISA}, "
        f"{library.num_threads()} threads. Medians of steps taken in turns,\n"
        "and the extra peak memory of one step."
    )
    missed = sum(report(row, seconds / 10 if row.brief else seconds) for row in rows)
    print(f"\nTargets missed: {missed}.")


def report(row: Row, seconds: float) -> int:
    """Times and prints one row, and returns how many of its targets were missed."""
    keras.backend.clear_session()
    steps = row.contestants()
    times = median_seconds(steps, seconds)
    peaks = {name: memory.extra_peak_bytes(step) for name, step in steps.items()}
    print(f"\n{row.name}")
    verdicts: list[bool] = []
    for name, time in times.items():
        line = f"  {name:<18}{time * 1e3:>10.3f} ms{peaks[name] / 1e6:>7.0f} MB"
        targets = {}
        if name != OURS:
            line += f"{time / times[OURS]:>9.2f}x"
            if name in row.targets:
                targets[f"{row.targets[name]:.3g}x"] = time / times[OURS] >= row.targets[name]
            if row.memory_share:
                targets[f"{row.memory_share:.0%} of the memory"] = (
                    peaks[OURS] <= row.memory_share * peaks[name]
                )
        verdicts += targets.values()
        print(
            line,
            *(f"  target {t}: {'met' if met else 'MISSED'}" for t, met in targets.items()),
            flush=True,
        )
    return verdicts.count(False)
