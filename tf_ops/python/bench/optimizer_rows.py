"""Rows that time one step of an optimizer."""

import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_ops import optimizers, train
from tf_ops.python.bench import workloads
from tf_ops.python.bench.row import OURS, Row, Step
from tf_ops.python.bench.workloads import Workload

Contestant = Callable[[Workload], Step]
stock_v1 = tf.compat.v1.train
TWIN_NAMES = [
    name
    for name in optimizers.__all__
    if name != "LossScaleOptimizer" and hasattr(keras.optimizers, name)
]


def optimizer(make: Callable[..., Any], xla: bool = False, **arguments: Any) -> Contestant:
    """A step of make(**arguments), inside a tf.function and on variables of its own."""

    def contestant(workload: Workload) -> Step:
        instance, variables = make(**arguments), workload.variables()
        if isinstance(instance, keras.optimizers.Optimizer):
            variables = [keras.Variable(var) for var in variables]
            instance.build(variables)
        if workload.trained:
            instance.apply_gradients([(workloads.normal(v.shape), v) for v in variables])

        @tf.function(jit_compile=xla, autograph=False)
        def step(grads: list[Any]) -> None:
            instance.apply_gradients(zip(grads, variables, strict=True))

        # XLA would fold captured gradients into constants, so it gets them as arguments.
        if xla:
            return lambda: step(workload.grads)
        return tf.function(lambda: step.python_function(workload.grads), autograph=False)

    return contestant


def row(
    name: str, workload: str, ours: Contestant, **peers: tuple[Contestant, float | None]
) -> Row:
    """Each peer comes with its target, or with None if it is only shown."""
    names = {key: key if key == "tf_keras" else key.replace("_", " ") for key in peers}

    def contestants() -> dict[str, Step]:
        tensors = workloads.BY_NAME[workload]()
        return {OURS: ours(tensors)} | {
            names[key]: make(tensors) for key, (make, _) in peers.items()
        }

    targets = {names[key]: target for key, (_, target) in peers.items() if target}
    return Row(f"{name}, {workload}", contestants, targets)


def rows() -> Iterator[Row]:
    adamw = keras.optimizers.AdamW
    for workload, keras_target, xla_target, v1_target in (
        ("bert", 7, 1.5, 1.25),
        ("resnet", 4, None, 1.1),
        ("small", 2.5, None, None),
    ):
        yield row(
            "AdamW",
            workload,
            optimizer(optimizers.AdamW),
            Keras=(optimizer(adamw), keras_target),
            Keras_XLA=(optimizer(adamw, xla=True), xla_target),
            v1_Adam=(optimizer(stock_v1.AdamOptimizer), v1_target),
        )
    yield row(
        "Adam",
        "sparse",
        optimizer(optimizers.Adam),
        Keras=(optimizer(keras.optimizers.Adam), 10),
        v1=(optimizer(stock_v1.AdamOptimizer), 10),
    )
    yield row(
        "Adam",
        "sparse, every row trained",
        optimizer(optimizers.Adam),
        Keras=(optimizer(keras.optimizers.Adam), None),
    )
    yield row(
        "v1 Adam",
        "sparse",
        optimizer(train.AdamOptimizer),
        v1=(optimizer(stock_v1.AdamOptimizer), 10),
    )
    yield row(
        "v1 Adam",
        "resnet",
        optimizer(train.AdamOptimizer),
        v1=(optimizer(stock_v1.AdamOptimizer), 1.1),
    )
    yield row(
        "v1 Adagrad",
        "sparse",
        optimizer(train.AdagradOptimizer, learning_rate=0.01),
        v1=(optimizer(stock_v1.AdagradOptimizer, learning_rate=0.01), 4),
    )
    yield from keras_rows()
    if importlib.util.find_spec("tf_keras") is not None:
        yield from legacy_rows()


def legacy_rows() -> Iterator[Row]:
    import tf_keras

    from tf_ops import legacy

    for workload, target in (("resnet", 1.1), ("sparse", 8)):
        twin = optimizer(tf_keras.optimizers.legacy.Adam)
        yield row("legacy Adam", workload, optimizer(legacy.Adam), tf_keras=(twin, target))


def keras_rows() -> Iterator[Row]:
    def twins(name: str, workload: str, target: float, label: str = "", **arguments: Any) -> Row:
        ours, stock = (getattr(module, name) for module in (optimizers, keras.optimizers))
        return row(
            f"Keras {name}{label}",
            workload,
            optimizer(ours, **arguments),
            Keras=(optimizer(stock, **arguments), target),
        )

    yield twins("AdamW", "resnet", 4.5, " with clipping and EMA", global_clipnorm=1.0, use_ema=True)
    yield twins("SGD", "resnet", 2, " with momentum", momentum=0.9)
    for name in TWIN_NAMES:
        yield twins(name, "resnet", {"Lamb": 3, "SGD": 1.3, "Muon": 1}.get(name, 2))
    for name in TWIN_NAMES:
        ours, stock = (getattr(module, name) for module in (optimizers, keras.optimizers))
        peer = optimizer(stock, xla=True), 0.95
        yield row(f"Keras {name} under XLA", "resnet", optimizer(ours, xla=True), Keras_XLA=peer)
    yield row(
        "Keras Adagrad",
        "sparse",
        optimizer(optimizers.Adagrad),
        Keras=(optimizer(keras.optimizers.Adagrad), 50),
        v1=(optimizer(stock_v1.AdagradOptimizer, learning_rate=0.01), 4),
    )
    yield row("Keras Adam with lazy=True", "sparse", optimizer(optimizers.Adam, lazy=True))
