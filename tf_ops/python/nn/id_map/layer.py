"""What `DynamicEmbedding` is in either Keras."""

import functools
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_ops.python import gen_nn_ops
from tf_ops.python.compat import private_keras, private_tf
from tf_ops.python.nn import raw_ids
from tf_ops.python.nn.embedding.bags import Bags, check_combiner, weights_like
from tf_ops.python.nn.embedding.pooling import Pooler
from tf_ops.python.nn.embedding.table import Table, shards_of
from tf_ops.python.nn.id_map import layout, options
from tf_ops.python.nn.id_map.map import Initializer, KnowsItsCapacity, Map
from tf_ops.python.nn.id_map.table import KeyedTable
from tf_ops.python.runtime import distribute, keyed, warn
from tf_ops.python.runtime.arrays import as_stored
from tf_ops.python.runtime.types import AnyTensor, Config, Shape, TensorLike


class Items(NamedTuple):
    ids: np.ndarray
    vectors: np.ndarray


class Changes(NamedTuple):
    ids: np.ndarray
    vectors: np.ndarray
    deleted: np.ndarray


class Dynamic(KnowsItsCapacity):
    """It goes before a Keras's `Layer`."""

    _keras: ModuleType
    built: bool
    compute_dtype: str
    trainable: bool
    variable_dtype: str

    def __init__(
        self,
        capacity: int,
        output_dim: int,
        combiner: str | None = None,
        min_count: int = 1,
        evict: str | None = "lfu",
        max_age: int | None = None,
        padding_id: int | str | None = None,
        vocabulary: TensorLike | tuple[TensorLike, TensorLike] | None = None,
        embeddings_initializer: Any = "uniform",
        **kwargs: object,
    ) -> None:
        super().__init__(**{"autocast": False} | kwargs)
        self.supports_jit = False  # Keras 3 then leaves XLA off on a GPU.
        if combiner is not None:
            check_combiner(combiner)
        ids, vectors = vocabulary if _is_pair(vocabulary) else (vocabulary, None)  # type: ignore[misc]
        self._options = options.checked(capacity, min_count, evict, max_age, padding_id, ids)
        self.output_dim = options.whole("output_dim", output_dim, 1, 2**31 - 1)
        self.combiner = combiner
        self.embeddings_initializer = self._keras.initializers.get(embeddings_initializer)
        self._vectors = None if vectors is None else np.asarray(vectors)
        wanted = len(self._options.vocabulary), self.output_dim
        if self._vectors is not None and self._vectors.shape != wanted:
            raise ValueError(
                f"The vectors of `vocabulary` have shape {self._vectors.shape}, but must have "
                f"{wanted}: a row of `output_dim` for each id."
            )

    capacity = property(lambda self: self._options.capacity)

    # Variables.

    def _make_variables(self) -> None:
        with private_tf.eagerly():
            samples = self._draw_samples()
            first = functools.partial(_first_rows, self._vectors_of_vocabulary(samples))
        self.rows = self._add("embeddings", (self.capacity + 1, self.output_dim), first, True)
        self.samples = self._add("samples", samples.shape, functools.partial(_first_rows, samples))
        shards, any_optimizer = shards_of(self.rows), not self._options.reuses_rows
        id_map = Map(self.name, self._options, self._add_to_map, len(shards), any_optimizer)
        self._keyed = KeyedTable(id_map, shards, shards_of(self.samples))
        self._vectors = None

    def _add(self, name: str, shape: Shape, first: Initializer, trains: bool = False) -> Any:
        guard = keyed.NeedsReset(self.name) if trains and self._options.reuses_rows else None
        settings = {"trainable": trains, "constraint": guard, "autocast": False}
        dtype = "int64" if name in layout.NAMES else self.variable_dtype
        return self.add_weight(name=name, shape=shape, initializer=first, dtype=dtype, **settings)  # type: ignore[attr-defined]

    def _add_to_map(self, name: str, shape: Shape, first: Initializer) -> tf.Variable:
        setattr(self, name, self._add(name, shape, first))
        return shards_of(getattr(self, name))[0]

    def _draw_samples(self) -> tf.Tensor:
        shape, cause = (layout.SAMPLES, self.output_dim), None
        try:
            with tf.device("/CPU:0"):
                samples = self.embeddings_initializer(shape, dtype=self.variable_dtype)
                samples = tf.cast(samples, self.variable_dtype)
            if samples.shape == shape:
                return samples
        except (TypeError, ValueError, tf.errors.InvalidArgumentError) as error:
            cause = error
        raise ValueError(
            f"`embeddings_initializer` must give a tensor of {shape}, of which the vectors of "
            "new ids are made. To start from a trained table, pass `vocabulary=(ids, vectors)`."
        ) from cause

    def _vectors_of_vocabulary(self, samples: tf.Tensor) -> tf.Tensor:
        """After the vector that unknown ids share."""
        with tf.device("/CPU:0"):
            vectors = self._vectors
            if vectors is None:
                vectors = gen_nn_ops.id_map_first_vectors(self._options.vocabulary, samples)
            return tf.concat([samples[:1], tf.cast(vectors, samples.dtype)], 0)

    def keyed_table(self) -> KeyedTable:
        """What the layer is made of. It builds the layer if need be."""
        if not self.built:
            self.build(None)  # type: ignore[attr-defined]
        return self._keyed

    # Lookups.

    def _check_input(self, dtype: object) -> None:
        """Of a symbolic tensor."""
        raw_ids.check_dtype(tf.as_dtype(dtype), self._options.padding_id)
        if tf.as_dtype(dtype).is_integer and tf.as_dtype(dtype).size < 8:
            warn.once(
                self,
                f"{self.name} gets its ids as {tf.as_dtype(dtype).name}. An Input of that dtype "
                'cuts larger ids short, and so merges them. Use dtype="int64".',
            )

    def _look_up(self, ids: AnyTensor, weights: AnyTensor | None, training: object) -> AnyTensor:
        ids, table = raw_ids.as_tensor(ids), self._keyed
        raw_ids.check_dtype(ids.dtype, self._options.padding_id)
        if training is None:
            training = table.is_watched()
        if not self.trainable or private_tf.is_saving():
            training = False
        if self.trainable and training is False and table.is_watched():
            table.map.may_change_unseen = True
        ids = raw_ids.on_values(raw_ids.as_integers, ids)

        def train(values: tf.Tensor) -> tf.Tensor:
            self._check_optimizer()
            return table.find_and_admit(raw_ids.unless_merged(values))

        def rows_of(values: tf.Tensor) -> tf.Tensor:
            if tf.is_tensor(training):
                return tf.cond(training, lambda: train(values), lambda: table.map.find(values))
            return train(values) if training else table.map.find(values)

        result = self._vectors_in(table.table(), raw_ids.on_values(rows_of, ids), weights)
        return table.counting_the_step(result) if tf.is_tensor(training) or training else result

    def _for_its_shape(self, ids: AnyTensor, weights: AnyTensor | None) -> AnyTensor:
        """For a call in which Keras only builds a model, perhaps on floats."""
        rows = raw_ids.on_values(lambda each: tf.zeros(tf.shape(each), tf.int64), ids)
        return self._vectors_in(Table(self.rows, autocast=False), rows, weights)

    def _check_optimizer(self) -> None:
        """In `fit`. Otherwise the table's constraint raises, but eagerly only after one update."""
        model = private_keras.model_in_training()
        if model is not None:
            check = keyed.check_can_reset if self._keyed.reuses_rows else keyed.check_keeps_no_copy
            check(self.name, model.optimizer)

    def _vectors_in(self, table: Table, rows: AnyTensor, weights: AnyTensor | None) -> AnyTensor:
        padding = layout.PADDING_ROW if self._options.padding else None
        if self.combiner is not None:
            pooled = Pooler(self.combiner, padding).pool(table, rows, weights)
            return tf.cast(pooled, self.compute_dtype)
        factors = weights_like(rows, weights, table.wide)
        if isinstance(rows, tf.RaggedTensor):
            return rows.with_values(self._vectors_in(table, rows.values, factors))

        def gather(each: tf.Tensor) -> tf.Tensor:
            own = None if factors is None else factors[..., None]
            vectors = table.pool(Bags(each[..., None], None, own, padding_id=padding))
            return tf.cast(vectors, self.compute_dtype)

        if not isinstance(rows, tf.SparseTensor):
            return gather(rows)
        shape = tf.concat([rows.dense_shape, [self.output_dim]], 0)
        dense = tf.scatter_nd(rows.indices, gather(rows.values), shape)
        return tf.ensure_shape(dense, rows.shape.concatenate([self.output_dim]))

    def _mask_of(self, ids: tf.Tensor, not_equal: Any, any_of: Any) -> tf.Tensor | None:
        """For dense ids: which are not padding, or which bags hold more than padding."""
        rank = None if self.combiner is None else len(ids.shape)
        if self._options.padding_id is None or rank == 2:
            return None
        counts = not_equal(ids, self._options.padding_id)
        return counts if rank is None or rank < 2 else any_of(counts, -1)

    def _output_shape(self, input_shape: Shape) -> tuple[Any, ...]:
        is_pooled = self.combiner is not None and len(input_shape) > 1
        return (*(input_shape[:-1] if is_pooled else input_shape), self.output_dim)

    # What it holds.

    def stats(self) -> dict[str, int]:
        """Its `capacity`, how many ids are `held`, and the totals `admitted`, `evicted`, `refused`
        and `step`. An id counts as refused each time that it finds no room.
        """
        return self.keyed_table().map.stats()

    def items(self, since: int | None = None) -> Items | Changes:
        """The `ids` that it holds, and their `vectors`. Call it between steps.

        Strings are given as their fingerprints. The vector that all other ids share is `rows[0]`.

        Args:
            since: A step that `stats()` gave. Then it gives only the ids whose vectors may have
                changed after it, and as a third array the ids that are `deleted`. Those are all
                ids if the optimizer moves rows outside the batch.

        Raises:
            ValueError: If its log of deletions does not reach back to that step.
        """
        table = self.keyed_table()
        ids, rows, deleted = table.map.contents(since)
        with private_tf.stop_recording():
            vectors = table.table().pool(Bags(tf.constant(rows[:, None]))).numpy()
        return Items(ids, vectors) if since is None else Changes(ids, vectors, deleted)

    # Saving.

    def _stored_variables(self) -> list[list[tf.Variable]]:
        """The shards of each."""
        self.keyed_table()
        return [shards_of(getattr(self, name)) for name in ("rows", "samples", *layout.NAMES)]

    def save_own_variables(self, store: Config) -> None:
        for i, shards in enumerate(self._stored_variables()):
            parts = [shard.numpy() for shard in shards]
            store[str(i)] = np.concatenate(parts) if len(parts) > 1 else parts[0]

    def load_own_variables(self, store: Config) -> None:
        """The stored capacity may be smaller. Nothing changes unless all fits."""
        variables = self._stored_variables()
        if len(store.keys()) != len(variables):
            raise ValueError(
                f"{self.name} has {len(variables)} variables, and the file {len(store.keys())}. "
                "To start from another kind of table, pass `vocabulary=(ids, vectors)`."
            )
        rows, samples, *stored = (as_stored(store[str(i)][...]) for i in range(len(variables)))
        arrays = self._keyed.map.fitted(stored)
        wanted = (len(stored[1]), self.output_dim), (layout.SAMPLES, self.output_dim)
        if (rows.shape, samples.shape) != wanted:
            raise ValueError(
                f"The stored table and its samples have the shapes {rows.shape} and "
                f"{samples.shape}, but {self.name} needs {wanted[0]} and {wanted[1]}. Give it the "
                "stored `output_dim`."
            )
        values = [
            layout.padded(rows, self.capacity + 1),
            samples,
            *(arrays[x] for x in layout.NAMES),
        ]
        for shards, value in zip(variables, values, strict=True):
            distribute.assign_to_shards(shards, value)

    def get_config(self) -> Config:
        """The vectors of a vocabulary are weights, so it has only the ids."""
        names = "capacity", "min_count", "evict", "max_age", "padding_id"
        return super().get_config() | {  # type: ignore[misc]
            **{name: getattr(self._options, name) for name in names},
            "output_dim": self.output_dim,
            "combiner": self.combiner,
            "vocabulary": self._options.vocabulary.tolist() or None,
            "embeddings_initializer": self._keras.initializers.serialize(
                self.embeddings_initializer
            ),
        }


def _is_pair(vocabulary: object) -> bool:
    is_two = isinstance(vocabulary, tuple | list) and len(vocabulary) == 2
    return is_two and np.ndim(vocabulary[1]) == 2  # type: ignore[index]


def _first_rows(
    first: tf.Tensor,
    shape: Shape,
    dtype: object = None,
    partition_shape: Shape | None = None,
    partition_offset: tuple[int, int] = (0, 0),
) -> tf.Tensor:
    """An initializer, also of one shard, that gives those rows and then zeros."""
    rows = (shape if partition_shape is None else partition_shape)[0]
    own = first[partition_offset[0] :][:rows]
    return tf.pad(own, [[0, rows - own.shape[0]], [0, 0]])
