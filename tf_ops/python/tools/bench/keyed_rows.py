"""Rows that time tables which are keyed by raw ids."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from tf_ops.python.tools.bench import workloads
from tf_ops.python.tools.bench.accelerate_rows import fit_step
from tf_ops.python.tools.bench.row import OURS, TENTH, Row
from tf_ops.python.tools.bench.sizes import size
from tf_ops.python.tools.timing import Step

IDS, BATCHES, BATCH, BAG, WIDTH = size((10**7, 256, 4096, 16, 32), (1000, 4, 8, 2, 4))
ROOMY, TIGHT = size((2**22, 2**18), (640, 32))  # All batches fit into the first.
PLAIN, HASHING = "plain table", "with Hashing"


@functools.cache
def raw_ids() -> np.ndarray:
    """Spread over all of int64."""
    return workloads.zipf_ids(IDS, (BATCHES, BATCH, BAG)) * np.int64(0x5851F42D4C957F2D)


def starting_over(step: Step, variables: Sequence[tf.Variable]) -> Step:
    """After the last batch it empties the map, so that ids stay new. No median sees those steps."""
    empty, numbers = [var.numpy() for var in variables], itertools.count(1)

    def run() -> object:
        result = step()
        if next(numbers) % BATCHES == 0:
            for var, value in zip(variables, empty, strict=True):
                var.assign(value)
        return result

    return run


def training(ids: np.ndarray, *layers: keras.Layer) -> Step:
    model = keras.Sequential([keras.Input([BAG], dtype="int64"), *layers, keras.layers.Dense(1)])
    model.compile(tf_ops.optimizers.Adam(lazy=True), "mse", jit_compile=False)
    data = tf.data.Dataset.from_tensor_slices((ids, np.float32(ids[..., :1] % 2)))
    return fit_step(model, data.cache().repeat())


def steps(capacity: int) -> dict[str, Step]:
    """The plain table gets ids that are hashed already. The last has Keras's layer do that."""
    table = tf_ops.layers.DynamicEmbedding(capacity, WIDTH, "mean")
    ours = training(raw_ids(), table)
    if capacity == ROOMY:
        ours = starting_over(ours, table.non_trainable_weights)
    plain, other = (tf_ops.layers.EmbedReduce(capacity, WIDTH) for _ in range(2))
    return {
        OURS: ours,
        PLAIN: training((raw_ids() >> 32) % capacity, plain),
        HASHING: training(raw_ids(), keras.layers.Hashing(capacity), other),
    }


def in_turn(function: Callable[[tf.Tensor], tf.Tensor]) -> Step:
    batches, traced = (
        itertools.cycle([tf.reshape(x, [-1]) for x in raw_ids()]),
        tf.function(function),
    )
    return lambda: traced(next(batches))


def by_our_map(capacity: int) -> Step:
    id_map = tf_ops.nn.IdMap(capacity)

    def find(ids: tf.Tensor) -> tf.Tensor:
        rows = id_map(ids, training=True)
        id_map.end_step(lambda _: None)
        return rows

    return starting_over(in_turn(find), id_map.variables)


def by_dense_hash_table() -> Step:
    """It is made large enough never to grow, and neither counts ids nor knows their age."""
    table = tf.lookup.experimental.DenseHashTable(
        tf.int64, tf.int64, 0, tf.int64.min, tf.int64.max, 2 ** (2 * ROOMY - 1).bit_length()
    )
    empty, numbers = table.export(), itertools.count(1)

    def find(ids: tf.Tensor) -> tf.Tensor:
        rows = tf.ensure_shape(table.lookup(ids), [None])
        new = tf.unique(tf.boolean_mask(ids, tf.equal(rows, 0))).y
        table.insert(new, table.size() + 1 + tf.range(tf.size(new, tf.int64)))
        return rows

    step = in_turn(find)

    def run() -> object:
        if next(numbers) % BATCHES == 0:
            keys, values = map(tf.constant, map(np.array, empty))
            tf.raw_ops.LookupTableImportV2(
                table_handle=table.resource_handle, keys=keys, values=values
            )
        return step()

    return run


def rows() -> Iterator[Row]:
    yield Row("fit, keyed", functools.partial(steps, ROOMY), {PLAIN: 0.8})
    yield Row("fit, keyed and evicting", functools.partial(steps, TIGHT), {PLAIN: 0.8})
    yield Row(
        "finding and admitting, keyed",
        lambda: {OURS: by_our_map(ROOMY), "DenseHashTable": by_dense_hash_table()},
        {"DenseHashTable": 1.5},
    )
    yield Row(
        "finding and admitting with ten times the capacity, keyed",
        lambda: {OURS: by_our_map(10 * ROOMY), TENTH: by_our_map(ROOMY)},
        {TENTH: 1 / 1.5},
    )
