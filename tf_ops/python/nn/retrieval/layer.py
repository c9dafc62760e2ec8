"""What `Retrieval` is in either Keras."""

import math
import numbers
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import tensorflow as tf

from tf_ops.python.nn.retrieval.task import Task
from tf_ops.python.runtime.ranges import Range
from tf_ops.python.runtime.types import AnyTensor, Config, Scalar, TensorLike

_TEMPERATURE = Range(lambda x: 0 < x < math.inf, "positive and finite")
_HARD_NEGATIVES = Range(lambda x: x >= 0 and x % 1 == 0, "a whole number from 0")
_OBJECTS = ("loss", "metrics", "batch_metrics", "loss_metrics")


class Retrieving:
    """It goes before a Keras's `Layer`."""

    _keras: ModuleType

    def __init__(
        self,
        loss: Any = None,
        metrics: Any = None,
        batch_metrics: Sequence[Any] | None = None,
        loss_metrics: Sequence[Any] | None = None,
        temperature: Scalar | None = None,
        num_hard_negatives: int | None = None,
        remove_accidental_hits: bool = False,
        name: str | None = None,
        across_replicas: bool = False,
        **kwargs: object,
    ) -> None:
        super().__init__(**{"name": name, "autocast": False} | kwargs)
        _TEMPERATURE.check("temperature", temperature)
        _HARD_NEGATIVES.check("num_hard_negatives", num_hard_negatives)
        self.temperature, self.num_hard_negatives = temperature, num_hard_negatives
        self.remove_accidental_hits, self.across_replicas = remove_accidental_hits, across_replicas
        self.score_loss, self.factorized_metrics = loss, _listed(metrics)
        self.batch_metrics, self.loss_metrics = _listed(batch_metrics), _listed(loss_metrics)
        self.supports_jit = not self.factorized_metrics  # XLA cannot read a dataset.
        self.built = True

    def call(
        self,
        query_embeddings: TensorLike,
        candidate_embeddings: TensorLike,
        sample_weight: TensorLike | None = None,
        candidate_sampling_probability: TensorLike | None = None,
        candidate_ids: TensorLike | None = None,
        compute_metrics: bool = True,
        compute_batch_metrics: bool = True,
        score_mask: TensorLike | None = None,
        exclude: AnyTensor | None = None,
    ) -> tf.Tensor:
        task = Task(
            self,
            self.score_loss,
            _listed(self.factorized_metrics),
            self.batch_metrics,
            self.loss_metrics,
            self.temperature,
            self.num_hard_negatives,
            self.remove_accidental_hits,
            self.across_replicas,
        )
        return task(
            query_embeddings,
            candidate_embeddings,
            sample_weight,
            candidate_sampling_probability,
            candidate_ids,
            compute_metrics,
            compute_batch_metrics,
            score_mask,
            exclude,
        )

    def get_config(self) -> Config:
        """A temperature that trains is stored as its value."""
        temperature, saving = self.temperature, self._keras.saving
        if not isinstance(temperature, numbers.Real | None):
            temperature = float(tf.reshape(temperature, []))
        objects = self.score_loss, self.factorized_metrics, self.batch_metrics, self.loss_metrics
        plain = [each if each is self.score_loss else _listed(each) for each in objects]
        names = "num_hard_negatives", "remove_accidental_hits", "across_replicas"
        return super().get_config() | {  # type: ignore[misc]
            **dict(zip(_OBJECTS, map(saving.serialize_keras_object, plain), strict=True)),
            **{name: getattr(self, name) for name in names},
            "temperature": temperature,
        }

    @classmethod
    def from_config(cls, config: Config) -> Any:
        load = cls._keras.saving.deserialize_keras_object
        return cls(**config | {name: load(config[name]) for name in _OBJECTS})


def _listed(metrics: Any) -> list[Any]:
    return [] if metrics is None else list(metrics) if isinstance(metrics, Sequence) else [metrics]
