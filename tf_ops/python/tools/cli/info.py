"""`python -m tf_ops info`."""

import keras
import tensorflow as tf

import tf_ops
from tf_ops.python.runtime import library


def run() -> None:
    gpus = [device.name for device in tf.config.list_physical_devices("GPU")]
    lines = {
        "tf_ops": tf_ops.__version__,
        "TensorFlow": tf.__version__,
        "Keras": keras.__version__,
        "Library": library.PATH,
        "Instruction set": f"{library.ISA} (this CPU runs {', '.join(library.SUPPORTED_ISAS)})",
        "Threads": library.num_threads(),
        "CUDA kernels": "built" if library.HAS_CUDA else "not built",
        "Tested on a GPU": "nothing yet; the CUDA loops ran only on a simulated grid, and the XLA "
        "kernels only on the CPU",
        "GPUs": ", ".join(gpus) or "none",
        "Rules": ", ".join(library.RULES),
    }
    for name, value in lines.items():
        print(f"{name + ':':<17}{value}")
