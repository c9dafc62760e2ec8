"""A process that prints the memory which one contestant's step takes in one row."""

import sys

from tf_ops.python.tools.bench.memory import resident_rise
from tf_ops.python.tools.bench.rows import row_named

if __name__ == "__main__":
    step = row_named(sys.argv[1]).contestants()[sys.argv[2]]
    step()
    print(resident_rise(step))
