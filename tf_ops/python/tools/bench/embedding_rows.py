"""Rows that time whole steps on embedding tables, from the lookup to the update."""

import functools
import importlib.util
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops import layers, nn, optimizers
from tf_ops.python.runtime.types import AnyTensor, Config
from tf_ops.python.tools.bench import fit_rows, models, torch_peers, workloads
from tf_ops.python.tools.bench.row import OURS, TENTH, WITHOUT, Row
from tf_ops.python.tools.bench.sizes import size
from tf_ops.python.tools.timing import Step

TABLES, ROWS, WIDTH, BATCH, BAG = size((8, 200_000, 64, 2048, 20), (2, 50, 8, 4, 3))
STOCK_LOOKUP = "stock lookup"  # Before our optimizer.
STRICT = "ours, strict"
HAS_KERAS_RS = importlib.util.find_spec("keras_rs") is not None


@functools.cache
def bag_ids() -> np.ndarray:
    """Four batches, taken in turns."""
    return workloads.zipf_ids(ROWS, (4, TABLES, BATCH, BAG))


def bags(
    pool: Callable[[Any, Any], tf.Tensor],
    optimizer: keras.Optimizer,
    ragged: bool = False,
    rows: int = ROWS,
) -> Step:
    tables = [keras.Variable(workloads.normal((rows, WIDTH))) for _ in range(TABLES)]
    upstream = [workloads.normal((BATCH, WIDTH))] * TABLES
    optimizer.build(tables)

    @tf.function
    def step(batch: list[Any]) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            pooled = [pool(table.value, ids) for table, ids in zip(tables, batch, strict=True)]
        optimizer.apply(tape.gradient(pooled, tables, upstream))
        return pooled

    convert = tf.RaggedTensor.from_tensor if ragged else tf.constant
    batches = itertools.cycle([[convert(ids) for ids in batch] for batch in bag_ids()])
    return lambda: step(next(batches))


def by_ours(table: Any, ids: AnyTensor) -> tf.Tensor:
    return nn.embedding_bag(table, ids, combiner="sum")


def by_stock(table: Any, ids: AnyTensor) -> tf.Tensor:
    if isinstance(ids, tf.RaggedTensor):
        return tf.nn.embedding_lookup_sparse(table, ids, None, "sum")
    return tf.reduce_sum(tf.gather(table, ids), 1)


def adagrad_bags() -> dict[str, Step]:
    return {
        OURS: bags(by_ours, optimizers.Adagrad()),
        STOCK_LOOKUP: bags(by_stock, optimizers.Adagrad()),
        "Keras": bags(by_stock, keras.optimizers.Adagrad()),
    } | torch_peers.fbgemm(bag_ids(), ROWS, WIDTH, "EXACT_ADAGRAD")


def rowwise_bags() -> dict[str, Step]:
    peers = torch_peers.fbgemm(bag_ids(), ROWS, WIDTH, "EXACT_ROWWISE_ADAGRAD")
    return {OURS: bags(by_ours, optimizers.RowwiseAdagrad())} | peers


def ragged_bags() -> dict[str, Step]:
    pools = {OURS: by_ours, STOCK_LOOKUP: by_stock}
    return {name: bags(pool, optimizers.Adagrad(), ragged=True) for name, pool in pools.items()}


def larger_bags() -> dict[str, Step]:
    sizes = {OURS: 10 * ROWS, TENTH: ROWS}
    return {k: bags(by_ours, optimizers.RowwiseAdagrad(), rows=rows) for k, rows in sizes.items()}


def dlrm(
    layer: Any,
    optimizer: keras.Optimizer,
    form: str = "dense",
    xla: bool = False,
    times: int = 1,
    **table_options: object,
) -> Step:
    """Sixteen batches of Zipf ids, taken in turns. The tables may have so many times their rows."""
    model = models.dlrm(layer, form, times, **table_options)
    model.compile(optimizer, keras.losses.BinaryCrossentropy(from_logits=True), jit_compile=xla)
    convert = {"dense": tf.constant, "ragged": tf.RaggedTensor.from_tensor, "sparse": _to_sparse}[
        form
    ]
    numbers = workloads.normal((models.DLRM_BATCH, models.DLRM_NUMBERS))
    labels = tf.cast(numbers[:, :1] > 0, "float32")
    batches = itertools.cycle(
        [((numbers, *map(convert, ids)), labels) for ids in zip(*dlrm_ids(), strict=True)]
    )
    step = tf.function(model.train_step, jit_compile=xla)
    return lambda: step(next(batches))


@functools.cache
def dlrm_ids() -> list[np.ndarray]:
    shapes = [(16, models.DLRM_BATCH, bag) for bag in models.DLRM_BAGS]
    return [
        workloads.zipf_ids(rows, shape).astype("int32")
        for rows, shape in zip(models.DLRM_ROWS, shapes, strict=True)
    ]


def _to_sparse(ids: np.ndarray) -> tf.SparseTensor:
    return tf.RaggedTensor.from_tensor(ids).to_sparse()


def dlrm_contestants(form: str) -> dict[str, Step]:
    steps = {OURS: dlrm(layers.EmbedReduce, optimizers.Adam(lazy=True), form)}
    if HAS_KERAS_RS:
        stock = importlib.import_module("keras_rs").layers.EmbedReduce
        steps[STOCK_LOOKUP] = dlrm(stock, optimizers.Adam(lazy=True), form)
        steps["Keras"] = dlrm(stock, keras.optimizers.Adam(), form)
        if form == "dense":
            steps["Keras XLA"] = dlrm(stock, keras.optimizers.Adam(), xla=True)
    return steps


def regularized_dlrm(kind: str, lazy: bool | str = True, times: int = 1) -> Step:
    l2 = {"groups": [optimizers.Group("embeddings", l2=1e-6)]}
    optimizer = optimizers.Adam(lazy=lazy, **l2 if kind == "L2" else {"weight_decay": 0.01})
    return dlrm(layers.EmbedReduce, optimizer, times=times)


def by_turns(kind: str) -> dict[str, Step]:
    steps = {OURS: regularized_dlrm(kind), STRICT: regularized_dlrm(kind, "strict")}
    if HAS_KERAS_RS and kind == "L2":
        stock = importlib.import_module("keras_rs").layers.EmbedReduce
        l2 = keras.regularizers.L2(1e-6)
        steps["Keras"] = dlrm(stock, keras.optimizers.Adam(), embeddings_regularizer=l2)
    return steps


def larger_by_turns(kind: str) -> dict[str, Step]:
    return {OURS: regularized_dlrm(kind, times=10), TENTH: regularized_dlrm(kind)}


def constrained() -> dict[str, Step]:
    constraints = {OURS: keras.constraints.MaxNorm(axis=1), WITHOUT: None}
    return {
        k: fit_rows.recommender(fit_rows.lazy_adam, constraint=c) for k, c in constraints.items()
    }


def accumulating(make: Callable[..., Any]) -> dict[str, Step]:
    """Each step is four calls, so that it holds one update."""
    steps = {
        OURS: fit_rows.recommender(functools.partial(make, gradient_accumulation_steps=4)),
        WITHOUT: fit_rows.recommender(make),
    }
    return {name: functools.partial(_four_times, step) for name, step in steps.items()}


def _four_times(step: Step) -> None:
    for _ in range(4):
        step()


def rows() -> Iterator[Row]:
    yield Row("Adagrad, bags", adagrad_bags, {torch_peers.FBGEMM: 2, STOCK_LOOKUP: 1.4})
    yield Row("RowwiseAdagrad, bags", rowwise_bags, {torch_peers.FBGEMM: 1})
    yield Row("Adagrad, ragged bags", ragged_bags, {STOCK_LOOKUP: 3})
    yield Row("RowwiseAdagrad with ten times the rows, bags", larger_bags, {TENTH: 1 / 1.5})
    for form, target in {"dense": 1.3, "ragged": 1.5, "sparse": 2.5}.items():
        yield Row(
            f"lazy Adam and {form} ids, dlrm",
            functools.partial(dlrm_contestants, form),
            {STOCK_LOOKUP: target},
        )
    for kind in ("L2", "decay"):
        yield Row(
            f"lazy Adam with {kind}, dlrm", functools.partial(by_turns, kind), {STRICT: 1 / 1.15}
        )
        larger = functools.partial(larger_by_turns, kind)
        yield Row(f"lazy Adam with {kind} and ten times the rows, dlrm", larger, {TENTH: 1 / 1.5})
    yield Row("fit with lazy=True and MaxNorm, recommender", constrained, {WITHOUT: 1 / 1.5})
    makers: Config = {
        "Adagrad": optimizers.Adagrad,
        "lazy=True": functools.partial(optimizers.Adam, lazy=True),
    }
    for name, make in makers.items():
        yield Row(
            f"fit with {name} and accumulation, recommender",
            functools.partial(accumulating, make),
            {WITHOUT: 1 / 1.5},
        )
