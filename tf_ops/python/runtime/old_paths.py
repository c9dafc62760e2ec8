"""The modules that held public classes in earlier releases. Pickles name them."""

import importlib
import sys
from types import ModuleType

# Each package's public module, and its modules.
_PACKAGES = {
    "keras3": ("optimizers", "addons fuse layerwise loss_scale muon rowwise schedule_free twins"),
    "keras2": ("legacy", "addons twins"),
    "v1": ("train", "adam_family bert sign twins weight_decay"),
}
_MODULES = {
    "keras3.losses": "losses",
    "cross_entropy": "nn",
    "linear_cross_entropy": "nn",
    "scatter": "state_ops",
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
    aliases = dict(_MODULES)
    for package, (public, modules) in _PACKAGES.items():
        aliases[package] = public
        aliases |= {f"{package}.{module}": public for module in modules.split()}
    for old, public in aliases.items():
        name = f"tf_ops.python.{old}"
        sys.modules[name] = _Alias(name, f"tf_ops.{public}")
