"""The Keras 3 front end."""

# Importing a twin registers it, and `fuse` must know them all.
from tf_ops.python.optim.keras3 import layerwise, muon, schedule_free, twins  # noqa: F401
