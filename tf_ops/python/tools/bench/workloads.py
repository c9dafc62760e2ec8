"""The tensors that the benchmark's rows work on. All are float32."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from tf_ops.python.runtime.types import Gradient
from tf_ops.python.tools.bench.sizes import size

Shape = tuple[int, ...]
SPARSE_ROWS, SPARSE_IDS, SPARSE_WIDTH = size(1_000_000, 500), size(65_536, 64), 64


@dataclass(frozen=True)
class Workload:
    shapes: list[Shape]
    grads: list[Gradient]
    trained: bool = False  # Whether every row has had a gradient before.

    def variables(self) -> list[tf.Variable]:
        return [tf.Variable(normal(shape)) for shape in self.shapes]


def normal(shape: Shape) -> tf.Tensor:
    return tf.random.stateless_normal(shape, seed=[0, 0], stddev=0.02)


def dense(shapes: list[Shape]) -> Workload:
    shapes = size(shapes, [(8, 4), (4,)])
    return Workload(shapes, [normal(shape) for shape in shapes])


def bert() -> list[Shape]:
    """BERT-base: 199 weights, 109 M parameters."""

    def linear(inputs: int, outputs: int) -> list[Shape]:
        return [(inputs, outputs), (outputs,)]

    norm: list[Shape] = [(768,), (768,)]
    layer = 4 * linear(768, 768) + norm + linear(768, 3072) + linear(3072, 768) + norm
    return [(30522, 768), (512, 768), (2, 768), *norm, *12 * layer, *linear(768, 768)]


def resnet() -> list[Shape]:
    """ResNet-50: 161 weights, 25.6 M parameters."""

    def convolution(side: int, inputs: int, outputs: int) -> list[Shape]:
        return [(side, side, inputs, outputs), (outputs,), (outputs,)]

    shapes, channels = convolution(7, 3, 64), 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        shapes += convolution(1, channels, 4 * width)
        for _ in range(blocks):
            shapes += convolution(1, channels, width) + convolution(3, width, width)
            shapes += convolution(1, width, 4 * width)
            channels = 4 * width
    return [*shapes, (2048, 1000), (1000,)]


def small(pairs: int = 250) -> Workload:
    return dense(pairs * [(32, 32), (32,)])


def zipf_ids(rows: int, shape: Shape, seed: int = 0) -> np.ndarray:
    """Ids drawn by Zipf's law with exponent 1, with the ranks shuffled."""
    random = np.random.default_rng(seed)
    weights = 1 / np.arange(1, rows + 1)
    return random.choice(random.permutation(rows), shape, p=weights / weights.sum())


def sparse(rows: int = SPARSE_ROWS, ids: int = SPARSE_IDS) -> Workload:
    """One table. The ids always come from its first million rows."""
    indices, shape = tf.constant(zipf_ids(min(rows, SPARSE_ROWS), (ids,))), (rows, SPARSE_WIDTH)
    return Workload(
        [shape], [tf.IndexedSlices(normal((ids, SPARSE_WIDTH)), indices, tf.constant(shape))]
    )


def parameters(name: str) -> int:
    shapes: dict[str, list[Shape]] = {"bert": bert(), "resnet": resnet(), "small": [(250, 33, 32)]}
    return sum(map(math.prod, shapes.get(name, [(SPARSE_ROWS, SPARSE_WIDTH)])))


BY_NAME: dict[str, Callable[[], Workload]] = {
    "bert": lambda: dense(bert()),
    "resnet": lambda: dense(resnet()),
    "small": small,
    "sparse": sparse,
    "sparse, every row trained": lambda: replace(sparse(), trained=True),
}
