"""Rows that time one step of an optimizer."""

import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

import keras
import tensorflow as tf

import tf_ops
from tf_ops import optimizers, train
from tf_ops.python.runtime.twins import ours_for
from tf_ops.python.runtime.types import Scalar
from tf_ops.python.tools.bench import torch_peers, workloads
from tf_ops.python.tools.bench.row import OURS, TENTH, Row
from tf_ops.python.tools.bench.workloads import Workload
from tf_ops.python.tools.timing import Step

Contestant = Callable[[Workload], Step]
Peers = dict[str, tuple[Contestant, float | None]]  # Each with its target, if it has one.
stock_v1 = tf.compat.v1.train
# The bytes that a step moves for each parameter, in all its passes.
TRAFFIC = {
    "SGD": 12,
    **dict.fromkeys(["Adagrad", "Lion", "RMSprop"], 20),
    **dict.fromkeys("Adadelta Adam AdamW Adamax Ftrl Nadam ScheduleFreeAdamW".split(), 28),
    "Adafactor": 40,
    "Lamb": 44,
}
NEWER_TRAFFIC = {
    "NovoGrad": 24,
    "AdaBelief": 28,
    "LARS": 28,
    "Yogi": 28,
    "AdEMAMix": 36,
    "StableAdamW": 40,
    "Adan": 44,
    "Prodigy": 52,
}
# The name is not enough: Keras 3.12's Muon is another algorithm.
TWIN_NAMES = [
    name
    for name in optimizers.__all__
    if name != "LossScaleOptimizer" and ours_for(getattr(keras.optimizers, name, object))
]


def optimizer(make: Callable[..., Any], xla: bool = False, **arguments: object) -> Contestant:
    """A step of make(**arguments), inside a tf.function and on variables of its own."""

    def contestant(workload: Workload) -> Step:
        instance, variables = make(**arguments), workload.variables()
        if isinstance(instance, keras.optimizers.Optimizer):
            variables = [keras.Variable(var) for var in variables]
            instance.build(variables)
        elif hasattr(instance, "build"):
            instance.build(variables)
        if workload.trained:
            instance.apply_gradients([(workloads.normal(v.shape), v) for v in variables])

        @tf.function(jit_compile=xla)
        def step(grads: list[Any]) -> None:
            instance.apply_gradients(zip(grads, variables, strict=True))

        # XLA would fold captured gradients into constants, so it gets them as arguments.
        if xla:
            return lambda: step(workload.grads)
        return tf.function(lambda: step.python_function(workload.grads))

    return contestant


@tf_ops.rule(slots={"m": 0.0, "u": 0.0})
def python_adamax(
    var: tf.Tensor,
    grad: tf.Tensor,
    m: tf.Tensor,
    u: tf.Tensor,
    *,
    step: tf.Tensor,
    learning_rate: Scalar = 0.002,
    beta_1: Scalar = 0.9,
    beta_2: Scalar = 0.999,
    epsilon: Scalar = 1e-7,
) -> tuple[tf.Tensor, ...]:
    m = beta_1 * m + (1 - beta_1) * grad
    u = tf.maximum(beta_2 * u, tf.abs(grad))
    return var - learning_rate / (1 - beta_1**step) * m / (u + epsilon), m, u


@tf_ops.rule(slots={"m": 0.0, "v": 0.0})
def python_adabelief(
    var: tf.Tensor,
    grad: tf.Tensor,
    m: tf.Tensor,
    v: tf.Tensor,
    *,
    step: tf.Tensor,
    learning_rate: Scalar = 0.001,
    beta_1: Scalar = 0.9,
    beta_2: Scalar = 0.999,
    epsilon: Scalar = 1e-14,
) -> tuple[tf.Tensor, ...]:
    m = beta_1 * m + (1 - beta_1) * grad
    v = beta_2 * v + (1 - beta_2) * (grad - m) ** 2 + epsilon
    change = m / (1 - beta_1**step) / (tf.sqrt(v / (1 - beta_2**step)) + epsilon)
    return var - learning_rate * change, m, v


def row(
    name: str,
    workload: str,
    ours: Contestant,
    peers: Peers,
    bytes_each: float | None = None,
    bound: bool = True,
) -> Row:
    """`bytes_each` is the traffic for each parameter. If `bound`, its rate is a target."""
    peers = {k: v for k, v in peers.items() if k != torch_peers.NAME or torch_peers.INSTALLED}

    def contestants() -> dict[str, Step]:
        tensors = workloads.BY_NAME[workload]()
        return {OURS: ours(tensors)} | {key: make(tensors) for key, (make, _) in peers.items()}

    targets = {key: target for key, (_, target) in peers.items() if target}
    parameters = workloads.parameters(workload)
    # Twice a sparse gradient, or 5% of the parameters. XLA and Muon have their own buffers, and
    # 5% of the small workload is too little to measure.
    limit = (
        2 * 4 * workloads.SPARSE_IDS * workloads.SPARSE_WIDTH
        if "sparse" in workload
        else 0.2 * parameters
    )
    unlimited = "XLA" in name or "Muon" in name or workload == "small"
    return Row(
        f"{name}, {workload}",
        contestants,
        targets,
        memory_limit=None if unlimited else limit,
        traffic=bytes_each and bytes_each * parameters,
        bandwidth_share=(0.7 if workload == "resnet" else 0.85) if bound else None,
    )


def first_step() -> dict[str, Step]:
    tensors, modules = workloads.small(10), {OURS: optimizers, "Keras": keras.optimizers}
    return {name: optimizer(module.AdamW)(tensors) for name, module in modules.items()}


def rows() -> Iterator[Row]:
    # It comes first, since a process does some of that work only once.
    yield Row("first step of AdamW, 20 tensors", first_step, {}, first_targets={"Keras": 1})
    yield from adam_rows()
    yield from sparse_rows()
    yield from keras_rows()
    yield from scaling_rows()
    yield from newer_rows()
    if importlib.util.find_spec("tf_keras") is not None:
        yield from keras2_rows(importlib.import_module("tf_keras").optimizers)


def keras2_rows(stock: ModuleType) -> Iterator[Row]:
    def compiled(cls: Any) -> Any:
        """It compiles each variable's update, as it does by itself where there is a GPU."""
        instance = cls()
        instance.jit_compile = True
        return instance

    def twins(name: str, workload: str, target: float) -> Row:
        cls = getattr(stock, name)
        peers: Peers = {
            "tf_keras": (optimizer(cls), target),
            "tf_keras XLA": (optimizer(lambda: compiled(cls)), target),
        }
        return row(f"Keras 2 {name}", workload, optimizer(getattr(tf_ops.keras2, name)), peers)

    for name in tf_ops.keras2.__all__:
        if name[0].isupper() and hasattr(stock, name):
            yield twins(name, "resnet", 1)
    yield twins("Adam", "sparse", 4)
    for workload, target in (("resnet", 1.1), ("sparse", 8)):
        peers: Peers = {"tf_keras": (optimizer(stock.legacy.Adam), target)}
        yield row("legacy Adam", workload, optimizer(tf_ops.legacy.Adam), peers)


def newer_rows() -> Iterator[Row]:
    for name, bytes_each in NEWER_TRAFFIC.items():
        yield row(name, "resnet", optimizer(getattr(optimizers, name)), {}, bytes_each)
    for name, period in (("Lookahead", "sync_period"), ("SWA", "average_period")):
        ours = optimizer(partial(getattr(optimizers, name), "adam", **{period: 1}))
        yield row(f"{name} around Adam in every step", "resnet", ours, {}, 28 + 16)


def adam_rows() -> Iterator[Row]:
    stock, v1 = keras.optimizers.AdamW, optimizer(stock_v1.AdamOptimizer)
    peers: dict[str, Contestant] = {
        "Keras": optimizer(stock),
        "Keras XLA": optimizer(stock, xla=True),
        "v1 Adam": v1,
        "PyTorch": partial(torch_peers.optimizer, "AdamW", fused=True),
    }
    for workload, targets in {
        "bert": {"Keras XLA": 1.5, "v1 Adam": 1.25, "PyTorch": 0.95},
        "resnet": {"v1 Adam": 1.1},
        "small": {"Keras": 2.5},
    }.items():
        aims: Peers = {name: (peer, targets.get(name)) for name, peer in peers.items()}
        yield row(
            "AdamW",
            workload,
            optimizer(optimizers.AdamW),
            aims,
            None if workload == "small" else 28,
        )
    compact = optimizer(optimizers.AdamW, state_dtype="bfloat16")
    aims = {"Keras": (peers["Keras"], None), "PyTorch": (peers["PyTorch"], 1.35)}
    yield row("AdamW with bfloat16 state", "bert", compact, aims, 20, bound=False)
    yield row("v1 Adam", "resnet", optimizer(train.AdamOptimizer), {"v1": (v1, 1.1)}, 28)
    for name, rule, like, target in [
        ("Adamax", python_adamax, "Adamax", 0.7),
        ("AdaBelief", python_adabelief, "Adam", 0.8),
    ]:
        aims = {f"built-in {like}": (optimizer(getattr(optimizers, like)), target)}
        yield row(
            f"{name} as a Python rule", "resnet", optimizer(rule.keras), aims, 28, bound=False
        )


def sparse_rows() -> Iterator[Row]:
    ours, stock = optimizer(optimizers.Adam), optimizer(keras.optimizers.Adam)
    v1, xla = optimizer(stock_v1.AdamOptimizer), optimizer(keras.optimizers.Adam, xla=True)
    yield row(
        "Adam", "sparse", ours, {"Keras": (stock, None), "Keras XLA": (xla, None), "v1": (v1, None)}
    )
    yield row("Adam", "sparse, every row trained", ours, {"Keras": (stock, None)}, 24)
    yield row("v1 Adam", "sparse", optimizer(train.AdamOptimizer), {"v1": (v1, None)})
    lazy = optimizer(optimizers.Adam, lazy=True)
    torch_adam = partial(torch_peers.optimizer, "SparseAdam")
    yield row("Keras Adam with lazy=True", "sparse", lazy, {"PyTorch": (torch_adam, 5)})

    v1 = optimizer(stock_v1.AdagradOptimizer, learning_rate=0.01)
    yield row(
        "v1 Adagrad",
        "sparse",
        optimizer(train.AdagradOptimizer, learning_rate=0.01),
        {"v1": (v1, 4)},
    )
    peers: Peers = {
        "Keras": (optimizer(keras.optimizers.Adagrad), None),
        "Keras XLA": (optimizer(keras.optimizers.Adagrad, xla=True), None),
        "v1": (v1, 4),
        "PyTorch": (partial(torch_peers.optimizer, "Adagrad"), 4),
    }
    yield row("Keras Adagrad", "sparse", optimizer(optimizers.Adagrad), peers)
    peers = {"our Adagrad": (optimizer(optimizers.Adagrad), 0.95)}
    yield row("RowwiseAdagrad", "sparse", optimizer(optimizers.RowwiseAdagrad), peers)


def keras_rows() -> Iterator[Row]:
    def twins(
        name: str,
        label: str,
        bytes_each: int | None,
        target: float | None = None,
        **arguments: Any,
    ) -> Row:
        ours, stock = (
            optimizer(getattr(m, name), **arguments) for m in (optimizers, keras.optimizers)
        )
        return row(f"Keras {name}{label}", "resnet", ours, {"Keras": (stock, target)}, bytes_each)

    yield twins("AdamW", " with clipping and EMA", 40, global_clipnorm=1.0, use_ema=True)
    yield twins("SGD", " with momentum", 20, momentum=0.9)
    for name in TWIN_NAMES:
        yield twins(name, "", TRAFFIC.get(name), {"SGD": 1.3, "Muon": 1}.get(name))
    for name in TWIN_NAMES:
        yield twins(name, " under XLA", None, 0.95, xla=True)


def scaling_rows() -> Iterator[Row]:
    lazy = optimizer(optimizers.Adam, lazy=True)

    def scaled(name: str, ours: Contestant, make: Callable[[int], Workload], limit: float) -> Row:
        return Row(name, lambda: {OURS: ours(make(10)), TENTH: ours(make(1))}, {TENTH: 1 / limit})

    small, sparse = workloads.small, workloads.sparse
    yield scaled(
        "AdamW with ten times the tensors, small",
        optimizer(optimizers.AdamW),
        lambda n: small(250 * n),
        12,
    )
    yield scaled(
        "lazy Adam with ten times the ids, sparse",
        lazy,
        lambda n: sparse(ids=workloads.SPARSE_IDS * n),
        12,
    )
    yield scaled(
        "lazy Adam with ten times the rows, sparse",
        lazy,
        lambda n: sparse(workloads.SPARSE_ROWS * n),
        1.5,
    )
