"""Runs gpu_speed, and prints its rows beside the card's copy bandwidth and PyTorch's times.

Usage: gpu_report.py GPU_SPEED [tiny]
"""

import importlib.util
import subprocess
import sys

TARGET = 0.85  # Of the copy's bandwidth. These rows must also be no slower than PyTorch.
WITH_TARGET = ("AdamW, bert", "loss, 2048 x 32000, float32", "loss, 2048 x 32000, bfloat16")


def main(command):
    lines = subprocess.check_output(command, text=True).splitlines()
    rows = {x[0]: (float(x[1]), float(x[2])) for x in (line.split("\t") for line in lines)}
    copy = rows["copy"][1] / rows["copy"][0]
    peers = []
    if importlib.util.find_spec("torch") is None:
        print("PyTorch is not installed.")
    else:
        from torch_peer import Peer

        is_tiny = len(command) > 1
        peers = [Peer(is_tiny)] if is_tiny else [Peer(False), Peer(False, compiles=True)]
    print(f"{'':<52}{'ms':>9}{'GB/s':>7}  Of the copy  Times as fast as PyTorch, and compiled")
    for name, (seconds, moved) in rows.items():
        share = moved / seconds / copy
        times = [each for peer in peers if (each := peer.seconds(name)) is not None]
        line = f"{name:<52}{1e3 * seconds:>9.3f}"
        line += f"{moved / seconds / 1e9:>7.0f}{share:>13.0%}" if moved else " " * 20
        line += "".join(f"{theirs / seconds:>8.2f}" for theirs in times)
        if name in WITH_TARGET:
            is_met = share >= TARGET and all(theirs >= seconds for theirs in times)
            line += f"  target {'met' if is_met else 'MISSED'}"
        print(line.rstrip(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
