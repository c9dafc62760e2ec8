"""Steps from several threads."""

import contextlib
import threading
import weakref
from typing import Any

import tensorflow as tf

# Not in the optimizers themselves, which must stay fit for pickle.
_locks: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def one_at_a_time(optimizer: object) -> contextlib.AbstractContextManager[Any]:
    """Makes threads take turns at an optimizer's step, or at tracing it.

    Not under a strategy, whose replicas are threads that wait for each other within the step.
    """
    if tf.distribute.has_strategy():
        return contextlib.nullcontext()
    return _locks.setdefault(optimizer, threading.RLock())
