"""Runs each export in a folder on `inputs.npz`, without tf_ops, and writes what it gives."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf


def saved_model(path, inputs):
    model = tf.saved_model.load(str(path))
    return model.signatures["serving_default"](**{k: tf.constant(v) for k, v in inputs.items()})


def lite(path, inputs):
    return tf.lite.Interpreter(str(path)).get_signature_runner()(**inputs)


def frozen(path, inputs):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
        return session.run({"": "Identity:0"}, {f"{k}:0": v for k, v in inputs.items()})


folder = Path(sys.argv[1])
for path in list(folder.glob("export*")):
    run = {".tflite": lite, ".pb": frozen, "": saved_model}[path.suffix]
    (result,) = run(path, dict(np.load(folder / "inputs.npz"))).values()
    np.save(folder / f"result_{path.stem}", result)
assert "tf_ops" not in sys.modules
