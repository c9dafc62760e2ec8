"""With TF_OPS_BENCH_TINY=1 every workload shrinks, so that a test can run all rows quickly."""

import os
from typing import TypeVar

Size = TypeVar("Size")
IS_TINY = os.environ.get("TF_OPS_BENCH_TINY") == "1"


def size(full: Size, tiny: Size) -> Size:
    return tiny if IS_TINY else full
