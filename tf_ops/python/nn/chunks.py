"""A loop over the examples that count, a chunk at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.nn.rows import zero_unless
from tf_ops.python.runtime import devices
from tf_ops.python.runtime.types import Config

Take = Callable[[tf.Tensor], tf.Tensor]
Tensors = dict[str, tf.Tensor]
Size: TypeAlias = int | tf.Tensor  # A tensor if it is not known while tracing.

_CPU_LOGITS = 20 << 20
_GPU_LOGITS = 128 << 20  # A GPU needs larger products to be busy, and each chunk costs launches.
_MIN_CHUNK = 128
_MAX_CHUNK = 2048  # Over more rows, the float32 sums within a product drift too far.


def sizes_of(x: tf.Tensor) -> list[Size]:
    return [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)]


def chunk_size(width: Size, classes: Size) -> Size:
    """How many examples' logits to form at a time.

    Each chunk costs a few passes over the kernel, so it must not be small beside that.
    """
    is_known = isinstance(width, int) and isinstance(classes, int)
    larger, smaller = (max, min) if is_known else (tf.maximum, tf.minimum)
    logits = _GPU_LOGITS if devices.is_gpu(None) else _CPU_LOGITS
    size = smaller(logits // larger(classes, 1), _MAX_CHUNK)
    return larger(_MIN_CHUNK, larger(size, width // 2)) // 32 * 32


class Spec(NamedTuple):
    sizes: list[Size]
    dtype: tf.DType

    @property
    def shape(self) -> tf.TensorShape:
        return tf.TensorShape([size if isinstance(size, int) else None for size in self.sizes])


class Chunks:
    """Packs the kept examples into chunks of one size, and fills the last one up with zeros.

    XLA must know the size ahead, so there only the number of chunks follows what is kept.
    `tf.vectorized_map` needs both, so there the loop also visits the chunks that hold nothing.
    """

    def __init__(
        self, labels: tf.Tensor, keep: tf.Tensor | None, limit: Size, sole_limit: Size
    ) -> None:
        """`keep` is a vector of flags, or None to keep all. The limits are on a chunk's size."""
        self._examples = examples = tf.size(labels)
        if private_tf.in_xla() and labels.shape[0] is None:  # Their number may follow the data.
            examples = tf.size(private_tf.at_its_bound(labels))
            exists = tf.range(examples) < self._examples
            keep = exists if keep is None else exists & private_tf.at_its_bound(keep)
        self._keep = keep
        is_vectorized = private_tf.is_vectorizing()
        self._is_static = is_vectorized or private_tf.in_xla()
        self._places = self._order = tf.range(examples)
        self._kept = examples
        if keep is not None:
            flags = tf.cast(keep, tf.int32)
            self._places = tf.cumsum(flags, exclusive=True) * flags
            self._order = tf.math.unsorted_segment_sum(self._order * flags, self._places, examples)
            self._kept = tf.reduce_sum(flags)
        room = examples if self._is_static else self._kept
        self._count = tf.where(room <= sole_limit, 1, _divide_up(room, limit))
        self._size = _divide_up(room, self._count)
        self._visits = self._count
        if self._is_static and not is_vectorized:
            self._visits = tf.maximum(_divide_up(self._kept, tf.maximum(self._size, 1)), 1)

    def loop(
        self,
        body: Callable[[Take], tuple[Tensors, Tensors]],
        results: dict[str, Spec],
        totals: dict[str, Spec],
    ) -> Tensors:
        """Returns the results, which are zero for a dropped example, and the totals.

        Args:
            body: Returns a chunk's results, and its terms of the totals. It is given a function
                that takes the chunk's rows from a tensor of all examples.
            results: What one example's are.
            totals: What they are.
        """

        def step(i: tf.Tensor, arrays: Config, sums: Tensors) -> Any:
            parts, terms = body(self._taker(i))
            arrays = {name: array.write(i, parts[name]) for name, array in arrays.items()}
            return i + 1, arrays, {k: self._add(i, total, terms[k]) for k, total in sums.items()}

        arrays = {k: tf.TensorArray(spec.dtype, self._count) for k, spec in results.items()}
        sums = {
            name: tf.zeros(spec.sizes if self._is_static else [0] * spec.shape.rank, spec.dtype)
            for name, spec in totals.items()
        }
        unknown = tf.TensorShape(None)
        shapes = tf.TensorShape([]), dict.fromkeys(arrays, unknown), dict.fromkeys(sums, unknown)
        _, arrays, sums = tf.while_loop(
            lambda i, *_: i < self._visits,
            step,
            (0, arrays, sums),
            None if self._is_static else shapes,
            parallel_iterations=1,
        )
        joined = {k: self._join(arrays[k].stack(), spec) for k, spec in results.items()}
        return joined | {k: tf.ensure_shape(sums[k], spec.shape) for k, spec in totals.items()}

    def _taker(self, chunk: tf.Tensor) -> Take:
        places = chunk * self._size + tf.range(self._size)
        is_real = places < self._kept
        rows = tf.gather(self._order, tf.where(is_real, places, 0))
        return lambda x: zero_unless(is_real, tf.gather(x, rows))

    def _add(self, chunk: tf.Tensor, total: tf.Tensor, term: tf.Tensor) -> tf.Tensor:
        term = tf.cast(term, total.dtype)
        if self._is_static:
            return total + term
        # To start from zeros would cost two passes over a total, which is as large as the kernel.
        return tf.cond(chunk > 0, lambda: total + term, lambda: term)

    def _join(self, stacked: tf.Tensor, spec: Spec) -> tf.Tensor:
        packed = tf.reshape(stacked, [self._count * self._size, *spec.sizes])
        if self._keep is None:
            return packed[: self._kept]
        padded = tf.pad(packed, [[1, 0]] + [[0, 0]] * len(spec.sizes))
        return tf.gather(padded, tf.where(self._keep, self._places + 1, 0)[: self._examples])


def _divide_up(a: tf.Tensor, b: tf.Tensor | int) -> tf.Tensor:
    return (a - 1) // b + 1  # `a + b` could overflow.
