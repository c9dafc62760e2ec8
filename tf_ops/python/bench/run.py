"""`python -m tf_ops bench`."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from tf_ops.python import library
from tf_ops.python.bench import fit_rows, op_rows, optimizer_rows
from tf_ops.python.bench.row import OURS, Row, median_seconds
from tf_ops.python.errors import UsageError


def all_rows() -> list[Row]:
    return [*optimizer_rows.rows(), *fit_rows.rows(), *op_rows.rows()]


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
        f"{library.num_threads()} threads. Medians of steps taken in turns."
    )
    missed = 0
    for row in rows:
        times = median_seconds(row.contestants(), seconds / 10 if row.brief else seconds)
        ours = times.pop(OURS)
        print(f"\n{row.name}\n  {OURS:<16}{ours * 1e3:>10.3f} ms")
        for peer, theirs in times.items():
            line = f"  {peer:<16}{theirs * 1e3:>10.3f} ms{theirs / ours:>9.2f}x"
            if target := row.targets.get(peer):
                missed += theirs / ours < target
                line += f"   target {target:.3g}x: {'met' if theirs / ours >= target else 'MISSED'}"
            print(line, flush=True)
        keras.backend.clear_session()
    print(f"\nTargets missed: {missed}.")
