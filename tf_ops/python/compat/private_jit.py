"""Takes a step of a Keras 3 model off XLA while it is being traced.

Keras settles `jit_compile` in `compile`, before a subclassed model has seen any data, and offers no
way to change it from within a step. tests/nn/test_declining_xla.py fails when one of the private
names here moves.
"""

import inspect
import traceback
from types import FrameType
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf

_KERAS_STEP = ("keras.src.backend.tensorflow.trainer", "one_step_on_data")
_FUNCTIONS = "tensorflow.python.eager.polymorphic_function"
_TRACER = (f"{_FUNCTIONS}.tracing_compilation", "_create_concrete_function")
_CALLER = (f"{_FUNCTIONS}.polymorphic_function", "__call__")
_MUST_COMPILE, _NO_INLINE = "_XlaMustCompile", "_noinline"


def decline_xla() -> None:
    """For work that XLA cannot compile, or would compile again for each batch.

    If Keras is tracing a step for XLA, that step and the model's later ones run without it, and
    Keras warns. So whatever we trace for XLA must also be able to run without it. A function that
    the user has marked with `jit_compile=True` stays as it is.
    """
    if not private_tf.in_xla():
        return
    model, attributes = None, dict[str, object]()
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if _name_of(frame) == _KERAS_STEP:
            model = frame.f_locals["self"]
        elif _name_of(frame) == _TRACER:
            attributes = frame.f_locals["tracing_options"].attributes or {}
            if model is None and attributes.get(_MUST_COMPILE):
                return
        elif _name_of(frame) == _CALLER and model is not None:
            frame.f_locals["self"]._jit_compile = False  # If it makes variables, it traces twice.
            _stop_compiling_the_trace(attributes)
            return _stop_compiling(model)


def _name_of(frame: FrameType) -> tuple[str, str]:
    return frame.f_globals.get("__name__", ""), frame.f_code.co_name


def _stop_compiling_the_trace(attributes: dict[str, object]) -> None:
    """TensorFlow reads the attributes only when the trace is complete."""
    for name in (_MUST_COMPILE, _NO_INLINE):
        attributes.pop(name, None)
    graph = tf.compat.v1.get_default_graph()
    while graph is not None:
        if type(graph._get_control_flow_context()).__name__ == "XLAControlFlowContext":  # No TPU's.
            graph._set_control_flow_context(None)
        graph = getattr(graph, "outer_graph", None)


def _stop_compiling(model: Any) -> None:
    model.supports_jit = False
    model.jit_compile = False
    model.jit_compile = True  # Keras refuses this change, with its own warning.
    for step in ("train", "test", "predict"):
        if getattr(model, f"{step}_function") is not None:
            getattr(model, f"make_{step}_function")(force=True)
