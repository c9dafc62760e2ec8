"""What `FactorizedTopK` is in either Keras."""

import numbers
from collections.abc import Sequence
from types import ModuleType

import numpy as np
import tensorflow as tf

from tf_ops.python.nn.chunks import sizes_of
from tf_ops.python.nn.retrieval import arguments, catalogue
from tf_ops.python.nn.retrieval.catalogue import Candidates
from tf_ops.python.runtime.types import AnyTensor, Config, TensorLike

DEFAULT_NAME = "factorized_top_k"


class _Untracked:
    """Keras would take a variable for the metric's own, and set it to zero in each epoch."""

    def __init__(self, value: Candidates | None) -> None:
        self.value = value


class TopK:
    """It goes before a Keras's `Metric` or `Layer`."""

    _keras: ModuleType
    name: str

    def __init__(
        self,
        candidates: Candidates | None = None,
        ks: Sequence[int] = (1, 5, 10, 50, 100),
        name: str = DEFAULT_NAME,
        **kwargs: object,
    ) -> None:
        super().__init__(**{"name": name} | kwargs)
        if not (
            np.ndim(ks) == 1
            and len(ks)
            and all(isinstance(k, numbers.Integral) and k >= 1 for k in ks)
        ):
            raise ValueError(f"`ks` must list positive whole numbers, but is {ks!r}.")
        self._candidates, self.ks = _Untracked(candidates), tuple(dict.fromkeys(map(int, ks)))
        prefix = "" if name == DEFAULT_NAME else f"{name}_"
        names = [f"{measure}_at_{k}" for measure in ("recall", "ndcg") for k in self.ks] + ["mrr"]
        self._means = [self._keras.metrics.Mean(name=prefix + each) for each in names]

    def set_candidates(self, candidates: Candidates) -> None:
        """A config does not hold them. Compile the model again afterwards."""
        self._candidates.value = candidates

    def update_state(
        self,
        query_embeddings: TensorLike,
        true_candidate_embeddings: TensorLike | None = None,
        true_candidate_ids: TensorLike | None = None,
        sample_weight: TensorLike | None = None,
        exclude: AnyTensor | None = None,
    ) -> tf.Tensor:
        """Ranks each query's true candidate among all, and returns those ranks.

        Args:
            query_embeddings: A matrix.
            true_candidate_embeddings: A row for each query. They are used only without ids.
            true_candidate_ids: Integers or strings. An id that the candidates lack is a miss.
            sample_weight: A number, or one for each query.
            exclude: For each query the ids that do not compete, such as those that its user has
                seen. They are ragged, or padded with an id that no candidate has.
        """
        if self._candidates.value is None:
            raise ValueError(f"{self.name} has no candidates. Call its `set_candidates`.")
        given = self._candidates.value, true_candidate_ids, exclude
        ranks = catalogue.ranks(query_embeddings, true_candidate_embeddings, *given)
        if sample_weight is not None:
            sample_weight = arguments.weights(sample_weight, sizes_of(ranks)[0], tf.float32)
        # In a graph, TensorFlow 2.20's float32 reciprocal of 1 is less than 1.
        places = tf.cast(ranks, tf.float64) + 1
        recalls = [tf.cast(ranks < k, tf.float64) for k in self.ks]
        gains = np.log(2) / tf.math.log1p(places)
        values = [
            *recalls,
            *(gains * each for each in recalls),
            tf.where(ranks < catalogue.ABSENT, 1 / places, 0),
        ]
        for mean, value in zip(self._means, values, strict=True):
            mean.update_state(value, sample_weight)
        return ranks

    def result(self) -> dict[str, tf.Tensor]:
        return {mean.name: mean.result() for mean in self._means}

    def reset_state(self) -> None:
        for mean in self._means:
            mean.reset_state()

    def get_config(self) -> Config:
        return {"ks": list(self.ks), "name": self.name}
