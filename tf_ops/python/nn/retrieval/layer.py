"""What `Retrieval` is in either Keras."""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_ops.python.nn.retrieval.task import Task
from tf_ops.python.runtime.ranges import Range
from tf_ops.python.runtime.types import AnyTensor, Config, Scalar, TensorLike

_TEMPERATURE = Range(lambda x: 0 < x < math.inf, "positive and finite")
_HARD_NEGATIVES = Range(lambda x: x >= 0 and x % 1 == 0, "a whole number from 0")
_METRICS = ("metrics", "batch_metrics", "loss_metrics")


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
        if self._keras is keras and isinstance(temperature, tf.Variable) and temperature.trainable:
            raise TypeError(
                "`temperature` is a tf.Variable, which Keras 3 would not train. Use keras.Variable."
            )
        self.temperature = temperature
        self.num_hard_negatives = None if num_hard_negatives is None else int(num_hard_negatives)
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
        """A temperature that is one of the layer's weights is stored as a variable's arguments."""
        temperature = None if self.temperature is None else np.asarray(self.temperature).tolist()
        weight: Any = self.temperature
        if any(each is weight for each in self.weights):  # type: ignore[attr-defined]
            dtype = tf.as_dtype(weight.dtype).name
            temperature = {"value": temperature, "dtype": dtype, "trainable": weight.trainable}
        metrics = self.factorized_metrics, self.batch_metrics, self.loss_metrics
        stored = (list(map(self._keras.saving.serialize_keras_object, each)) for each in metrics)
        names = "num_hard_negatives", "remove_accidental_hits", "across_replicas"
        return super().get_config() | {  # type: ignore[misc]
            "loss": self.score_loss and self._keras.losses.serialize(self.score_loss),
            **dict(zip(_METRICS, stored, strict=True)),
            **{name: getattr(self, name) for name in names},
            "temperature": temperature,
        }

    @classmethod
    def from_config(cls, config: Config) -> Any:
        stock, temperature = cls._keras, config["temperature"]
        if isinstance(temperature, dict):
            make, settings = keras.Variable if stock is keras else tf.Variable, dict(temperature)
            temperature = make(settings.pop("value"), name="temperature", **settings)
        loss = config["loss"] and stock.losses.deserialize(config["loss"])
        metrics: Config = {x: list(map(stock.metrics.deserialize, config[x])) for x in _METRICS}
        return cls(**config | metrics | {"loss": loss, "temperature": temperature})


def _listed(metrics: Any) -> list[Any]:
    return [] if metrics is None else list(metrics) if isinstance(metrics, Sequence) else [metrics]
