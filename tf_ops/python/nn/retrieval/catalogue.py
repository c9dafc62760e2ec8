"""Where each query's true candidate ranks among all that there are."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

from tf_ops.python.compat import private_jit, private_tf
from tf_ops.python.nn import raw_ids
from tf_ops.python.nn.chunks import sizes_of
from tf_ops.python.nn.cross_entropy import products
from tf_ops.python.nn.retrieval import arguments
from tf_ops.python.nn.rows import padded_with
from tf_ops.python.runtime.dtypes import as_ids, compute_dtype
from tf_ops.python.runtime.types import AnyTensor, TensorLike

Embeddings: TypeAlias = TensorLike | tuple[TensorLike, TensorLike] | tf.data.Dataset
Candidates: TypeAlias = Embeddings | Callable[[], Embeddings]

ABSENT = 2**62  # The rank of an id that the catalogue lacks.
_ROUNDING = 8  # Units in the last place by which a tower may round one candidate in two ways.
_UNITS = {tf.float16: 2.0**-10, tf.bfloat16: 2.0**-7, tf.float32: 2.0**-23, tf.float64: 2.0**-52}


class Catalogue(NamedTuple):
    """Without ids, each candidate's is its position."""

    ids: tf.Tensor | None
    vectors: tf.Tensor

    @classmethod
    def of(cls, given: Candidates, dtype: tf.DType) -> "Catalogue":
        """As it is now."""
        found = private_tf.call_users_code(given) if callable(given) else given
        if isinstance(found, tf.data.Dataset):
            found = _joined(found)
        ids, vectors = found if _is_pair(found) else (None, found)
        vectors = arguments.matrix("candidates", vectors, dtype)
        problem = "`candidates` has {} rows, but needs at least one."
        vectors = arguments.checked(vectors, lambda rows: rows > 0, problem, sizes_of(vectors)[0])
        if ids is None:
            return cls(None, vectors)
        ids = as_ids(ids)
        return cls(arguments.vector("candidates[0]", ids, sizes_of(vectors)[0], "vectors"), vectors)

    def keys(self, name: str, ids: AnyTensor) -> AnyTensor:
        ids = raw_ids.as_tensor(ids)
        own = tf.int64 if self.ids is None else self.ids.dtype
        if (ids.dtype == tf.string) != (own == tf.string):
            raise TypeError(
                f"`{name}` has dtype {ids.dtype.name}, but the candidates' ids {own.name}."
            )
        return arguments.keys(name, ids)


def ranks(
    queries: TensorLike,
    true_vectors: TensorLike | None,
    candidates: Candidates,
    true_ids: TensorLike | None,
    exclude: AnyTensor | None,
) -> tf.Tensor:
    """For each query, how many other candidates do not score below its true one."""
    private_jit.decline_xla()  # It cannot read a dataset, nor know how many ids are left out.
    with private_tf.stop_recording():
        queries = arguments.matrix("query_embeddings", queries)
        (count, width), catalogue = sizes_of(queries), Catalogue.of(candidates, queries.dtype)
        vectors = arguments.of_one_width("candidates", catalogue.vectors, "query_embeddings", width)
        keys = tf.range(sizes_of(vectors)[0], dtype=tf.int64)
        if catalogue.ids is not None and not (true_ids is None and exclude is None):
            keys = arguments.keys("candidates[0]", catalogue.ids)
        own = tf.fill([count], tf.constant(tf.int64.min, tf.int64))
        if true_ids is not None:
            own = catalogue.keys("true_candidate_ids", true_ids)
            own = arguments.vector("true_candidate_ids", own, count, "queries")
        left_out = own[:, None]
        if exclude is not None:
            left_out = tf.concat(
                [left_out, padded_with(own, catalogue.keys("exclude", raw_ids.as_lists(exclude)))],
                1,
            )
        given = {"queries": queries, "candidates": vectors, "query_keys": left_out}
        if true_ids is None:
            return _by_vector(given | {"candidate_keys": keys}, true_vectors)
        places = own if catalogue.ids is None else _places(own, keys)
        is_present = (places >= 0) & (places < tf.size(keys, tf.int64))
        given |= {} if catalogue.ids is None else {"candidate_keys": keys}
        given["positives"] = tf.gather(vectors, tf.where(is_present, places, 0))
        return tf.where(is_present, products.run(given, ["ranks"])["ranks"][:, 0], ABSENT)


def _is_pair(given: object) -> bool:
    """A list of two may also be a matrix of two rows."""
    is_list = isinstance(given, list) and len(given) == 2
    return isinstance(given, tuple) or (is_list and tf.convert_to_tensor(given[1]).shape.rank == 2)  # type: ignore[index]


def _by_vector(given: dict[str, tf.Tensor], true_vectors: TensorLike | None) -> tf.Tensor:
    """One of the candidates that tie with the true vector is taken to be the true one itself."""
    if true_vectors is None:
        raise ValueError("Pass `true_candidate_embeddings` or `true_candidate_ids`.")
    name, queries = "true_candidate_embeddings", given["queries"]
    (count, width), dtype = sizes_of(queries), tf.convert_to_tensor(true_vectors).dtype
    true = arguments.matrix(name, true_vectors, queries.dtype)
    true = arguments.of_one_width(name, true, "query_embeddings", width)
    problem = f"`{name}` has {{}} rows, but there are {{}} queries."
    true = arguments.checked(true, arguments.are_equal, problem, sizes_of(true)[0], count)
    size = tf.reduce_sum(tf.abs(queries * true), 1)
    below = _ROUNDING * _UNITS[compute_dtype(dtype)]
    # In 16 bits its copy may score much higher. As much room below would make ties of lower ones.
    above = max(below, _UNITS[dtype])
    tie = {"positive_bias": (above - below) / 2 * size, "slack": (above + below) / 2 * size}
    found = products.run(given | tie | {"positives": true}, ["ranks"])["ranks"]
    return tf.maximum(found[:, 0] - 1, found[:, 1])


def _places(ids: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    """Where each id first stands among the keys. If it is missing, that is past their end."""
    ordered, size = tf.sort(ids), tf.size(ids)
    slots = tf.searchsorted(ordered, keys)
    is_asked = tf.equal(tf.gather(tf.pad(ordered, [[0, 1]]), slots), keys)
    positions = tf.range(tf.size(keys, tf.int64))
    first = tf.math.unsorted_segment_min(positions, tf.where(is_asked, slots, size), size + 1)
    return tf.gather(first, tf.searchsorted(ordered, ids))


def _joined(dataset: tf.data.Dataset) -> Any:
    """All its batches as one."""
    spec = dataset.element_spec
    vectors = spec[-1] if isinstance(spec, tuple) else spec
    if (
        len(tf.nest.flatten(spec)) > 2
        or not isinstance(vectors, tf.TensorSpec)
        or vectors.shape.rank not in (2, None)
    ):
        raise ValueError(
            "The dataset of `candidates` must give batches of embeddings, or pairs of their ids "
            f"and those, but gives {spec}."
        )
    if tf.executing_eagerly():
        batches = list(dataset)
        if not batches:
            raise ValueError("The dataset of `candidates` is empty.")
        return tf.nest.map_structure(lambda *parts: tf.concat(parts, 0), *batches)

    def empty(each: tf.TensorSpec) -> tf.TensorArray:
        shape = tf.TensorShape([None]).concatenate(each.shape[1:])
        return tf.TensorArray(each.dtype, 0, True, infer_shape=False, element_shape=shape)

    def add(arrays: Any, batch: Any) -> Any:
        return tf.nest.map_structure(lambda array, x: array.write(array.size(), x), arrays, batch)

    arrays = dataset.reduce(tf.nest.map_structure(empty, spec), add)
    return tf.nest.map_structure(lambda array: array.concat(), arrays)
