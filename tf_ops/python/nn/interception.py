"""Hands the calls of some layers' methods to other code, while a step is traced."""

import contextlib
import functools
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import keras
import tensorflow as tf

Handler = Callable[..., object]

_state = threading.local()  # MirroredStrategy traces each replica in a thread of its own.
_users: Counter[tuple[int, str]] = Counter()  # How many contexts replace each method of a layer.
_lock = threading.Lock()


def has_replaced_call(layer: keras.Operation) -> bool:
    """Whether the user has given this one object another `call`. It cannot be intercepted."""
    return "call" in vars(layer) and (id(layer), "call") not in _users


def intercepting(
    handlers: Sequence[tuple[keras.Operation, Handler]],
) -> contextlib.AbstractContextManager[None]:
    """Meanwhile, each layer's `call` is handler(layer, *args, **kwargs)."""
    return replacing([(x, "call", functools.partial(handler, x)) for x, handler in handlers])


@contextlib.contextmanager
def replacing(methods: Sequence[tuple[keras.Operation, str, Handler]]) -> Iterator[None]:
    """Meanwhile, in this thread, the handler stands in for each layer's method of that name."""
    with _lock:
        for layer, name, _ in methods:
            if (id(layer), name) not in _users:
                vars(layer)[name] = _interceptor(layer, name)
            _users[id(layer), name] += 1
    before = getattr(_state, "handlers", {})
    _state.handlers = before | {(id(layer), name): handler for layer, name, handler in methods}
    try:
        yield
    finally:
        _state.handlers = before
        with _lock:
            for layer, name, _ in methods:
                _users[id(layer), name] -= 1
                if not _users[id(layer), name]:
                    del _users[id(layer), name], vars(layer)[name]


def _interceptor(layer: keras.Operation, name: str) -> Handler:
    """In a thread that has no handler for it, it is the layer's own method."""
    own = getattr(layer, name)

    @tf.autograph.experimental.do_not_convert
    @functools.wraps(own)
    def call(*args: object, **kwargs: object) -> object:
        return getattr(_state, "handlers", {}).get((id(layer), name), own)(*args, **kwargs)

    return call
