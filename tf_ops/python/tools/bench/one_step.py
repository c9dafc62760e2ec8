"""A process that prints the memory which one contestant's step takes in one row."""

import sys

from tf_ops.python.tools.bench.memory import resident_rise
from tf_ops.python.tools.bench.run import all_rows

if __name__ == "__main__":
    (chosen,) = (row for row in all_rows() if row.name == sys.argv[1])
    step = chosen.contestants()[sys.argv[2]]
    step()
    print(resident_rise(step))
