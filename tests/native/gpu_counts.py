"""What the compiled CUDA code allows on an H100, without one. See docs/gpu.md for the method.

Usage: gpu_counts.py OBJECT...   It needs cuobjdump and nvdisasm on PATH.
"""

import re
import subprocess
import sys
from dataclasses import dataclass

BUDGET = 10  # Instructions for each byte: 33.5 T a second, beside 3.35 TB.
TARGET = 0.85
FULL_RATE = ("FADD", "FMUL", "FFMA")
EIGHTH_RATE = ("MUFU", "F2F", "F2I", "I2F")
SHOWN = (
    r"CrossEntropy<(float|bfloat16)|(WholeRuns|DotRows).*Pack<(float|bfloat16), 4"
    r"|Update<rules::Adam, float"
)
# Classes, and the threads that cross_entropy/gpu.cu gives such a row.
LOSS_ROWS = {32_000: 256, 1000: 16, 100: 2}


@dataclass
class Instruction:
    address: int
    name: str
    modifiers: list[str]
    operands: str

    @property
    def bytes(self):
        """That it moves to or from device memory."""
        if self.name not in ("LDG", "STG"):
            return 0
        sizes = {"128": 16, "64": 8, "U16": 2, "S16": 2, "U8": 1, "S8": 1}
        return next((sizes[each] for each in self.modifiers if each in sizes), 4)


def cost(code):
    """In instructions at the full rate. Each kind of unit works beside the others."""
    slow = sum(each.name in EIGHTH_RATE for each in code)
    other = sum(each.name not in FULL_RATE for each in code) - slow
    return max(len(code), 2 * other, 8 * slow)


@dataclass
class Kernel:
    name: str
    registers: int
    spilled: int
    code: list[Instruction]

    def loops(self):
        """The innermost ones."""
        jumps = [x for x in self.code if x.name == "BRA"]
        spans = [(int(x.operands.split()[-1], 16), x.address) for x in jumps]
        spans = [(start, end) for start, end in spans if start < end]
        inner = [
            a for a in spans if not any(a != b and a[0] <= b[0] <= b[1] <= a[1] for b in spans)
        ]
        return [[x for x in self.code if start <= x.address <= end] for start, end in inner]

    def main_loops(self):
        """Of those that only read, the one that moves most; and likewise of those that write."""
        loops = [loop for loop in self.loops() if moved(loop)]
        kinds = [[x for x in loops if writes(x) == wanted] for wanted in (False, True)]
        return [max(kind, key=moved) for kind in kinds if kind]


def moved(code):
    return sum(each.bytes for each in code)


def writes(code):
    return any(each.name == "STG" for each in code)


def kernels_in(path):
    dump = ["cuobjdump", "-arch", "sm_90", "-sass", "-res-usage", path]
    text = subprocess.check_output(["c++filt"], input=subprocess.check_output(dump)).decode()
    usage = {x[0]: x[1:] for x in re.findall(r"Function (.*):\n\s*REG:(\d+) STACK:(\d+)", text)}
    for part in text.split("Function : ")[1:]:
        name = part.partition("\n")[0]
        lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(?:@\S+ )?(\w+)(\S*?)(| [^;]*);", part)
        code = [Instruction(int(a, 16), op, dots.split("."), rest) for a, op, dots, rest in lines]
        short = re.sub(r"tf_ops::|gpu::|\(anonymous namespace\)::|__nv_|^void | (?=>)", "", name)
        short = re.sub(r"^RunThreads<(EachTeam<)?|>*\(.*", "", short)
        # After the last exit come only rare cases, such as a division of huge numbers.
        end = max(i for i, each in enumerate(code) if each.name == "EXIT")
        short += ">" * (short.count("<") - short.count(">"))
        yield Kernel(short, *map(int, usage[name]), code[: end + 1])


def loss_cost(kernel, size, classes, threads):
    """For each byte. An instruction outside the loops counts once, whether it runs or not."""
    summing, writing = kernel.main_loops()
    read = size * classes / threads  # By one thread, in each of the two loops.
    turns = cost(summing) * read / moved(summing) + cost(writing) * 2 * read / moved(writing)
    rest = [x for x in kernel.code if x not in summing and x not in writing]
    return (turns + cost(rest)) / (3 * read)


def main(paths):
    kernels = {each.name: each for path in paths for each in kernels_in(path)}
    print(f"{'':<56}Registers  Spilled  Instructions for each byte, in the main loops")
    for name, kernel in sorted(kernels.items()):
        if re.search(SHOWN, name):
            costs = "  ".join(f"{cost(loop) / moved(loop):.1f}" for loop in kernel.main_loops())
            print(f"{name:<56}{kernel.registers:>9}{kernel.spilled:>9}  {costs}")
    shares = {}
    for dtype, size in ("float", 4), ("bfloat16", 2):
        for classes, threads in LOSS_ROWS.items():
            each = loss_cost(kernels[f"CrossEntropy<{dtype}, true>"], size, classes, threads)
            shares[dtype, classes] = share = min(BUDGET / each, 1)
            print(
                f"The loss on {classes} classes of {dtype}: {each:.1f} a byte, allows {share:.0%}"
            )
    if min(shares["float", 32_000], shares["bfloat16", 32_000]) < TARGET:
        sys.exit(f"The loss on logits cannot reach {TARGET:.0%} of the bandwidth.")


if __name__ == "__main__":
    main(sys.argv[1:])
