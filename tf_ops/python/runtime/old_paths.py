"""Pickles name a class or function by its module. These modules held ours in earlier releases."""

import importlib
import sys
from types import ModuleType

# By the public module that has their names today. `nn.cross_entropy` and `nn.embedding` are not
# here, since they are packages now that still have theirs.
_MODULES = {
    "optimizers": """keras3 keras3.addons keras3.fuse keras3.layerwise keras3.loss_scale keras3.muon
        keras3.rowwise keras3.schedule_free keras3.twins optim.fuse optim.keras.groups
        optim.keras3.fuse""",
    "keras2": "optim.keras2.fuse",
    "legacy": "keras2 keras2.addons keras2.twins",
    "train": "v1 v1.adam_family v1.bert v1.sign v1.twins v1.weight_decay",
    "losses": "keras3.losses nn.losses",
    "layers": "nn.layers",
    "nn": "cross_entropy linear_cross_entropy nn.linear_cross_entropy",
    "state_ops": "scatter",
    "": "nn.fuse_head",
}


class _Alias(ModuleType):
    def __init__(self, name: str, public: str) -> None:
        super().__init__(name)
        self._public = public

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):  # Tools that scan all modules must not cause an import.
            raise AttributeError(name)
        return getattr(importlib.import_module(self._public), name)


def install() -> None:
    for public, modules in _MODULES.items():
        for name in (f"tf_ops.python.{old}" for old in modules.split()):
            sys.modules[name] = _Alias(name, f"tf_ops.{public}".rstrip("."))
