"""The names under which Keras 3 stores our classes.

`import tf_ops` must be enough to load a model, but does not import those classes. So each name
starts with a stand-in, which the class replaces when it is imported.
"""

import functools
import pkgutil
from collections.abc import Callable
from typing import Any

import keras

register = keras.saving.register_keras_serializable(package="tf_ops")

CLASSES = {
    "tf_ops.optimizers": """
        AdaBound Adadelta Adafactor Adagrad Adam AdamW Adamax Ftrl LAMB Lamb LazyAdam Lion
        LossScaleOptimizer Muon Nadam RMSprop RectifiedAdam RowwiseAdagrad SGD ScheduleFreeAdamW
        AdEMAMix AdaBelief Adan LARS Lookahead NovoGrad Prodigy SWA StableAdamW Yogi
    """.split(),
    "tf_ops.layers": ["DynamicEmbedding", "EmbedReduce", "Retrieval"],
    "tf_ops.metrics": ["FactorizedTopK"],
    "tf_ops.losses": ["CategoricalCrossentropy", "SparseCategoricalCrossentropy"],
}


class _StandIn:
    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = load

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._load(), name)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return self._load()(*args, **kwargs)


def promise(registered_name: str, load: Callable[[], Any]) -> None:
    keras.saving.get_custom_objects()[registered_name] = _StandIn(load)


def promise_all() -> None:
    for module, names in CLASSES.items():
        for name in names:
            promise(f"tf_ops>{name}", functools.partial(pkgutil.resolve_name, f"{module}:{name}"))
