"""`python -m tf_ops info`."""

import keras
import tensorflow as tf

import tf_ops
from tf_ops.python.runtime import cuda, library


def run() -> None:
    info = library.BUILD_INFO
    gpus = [device.name for device in tf.config.list_physical_devices("GPU")]
    built = f"CUDA {info.get('cuda')}, for {info.get('archs')}"
    lines = {
        "tf_ops": tf_ops.__version__,
        "TensorFlow": tf.__version__,
        "Keras": keras.__version__,
        "Library": library.PATH,
        "Instruction set": f"{library.ISA} (this CPU runs {', '.join(library.SUPPORTED_ISAS)})",
        "Threads": library.num_threads(),
        "CUDA kernels": cuda.obstacle() or built,
        "Tested on a GPU": "nothing yet; the CUDA kernels ran only on a stand-in, and the XLA "
        "kernels only on the CPU",
        "GPUs": ", ".join(gpus) or "none",
        "Rules": ", ".join(library.RULES),
    }
    for name, value in lines.items():
        print(f"{name + ':':<17}{value}")
