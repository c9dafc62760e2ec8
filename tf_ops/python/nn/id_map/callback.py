"""Eviction on one's own schedule."""

from collections.abc import Sequence
from typing import Literal

import keras

from tf_ops.python.compat import private_keras
from tf_ops.python.nn.id_map import options
from tf_ops.python.nn.id_map.layer import Dynamic
from tf_ops.python.runtime import keyed
from tf_ops.python.runtime.types import Config


class Evict(private_keras.CallbackOfEitherKeras):
    """Evicts ids from a model's `DynamicEmbedding` layers at times that you choose.

    A layer evicts by itself when it is full, so this is only for a schedule of your own. It works
    in Keras 3 and Keras 2, with one of our optimizers, and also on layers with `evict=None`.

    Args:
        every: "epoch", or a number of a layer's own training steps.
        keep: The share of its capacity that a layer keeps at most. The least used ids go, by the
            layer's `evict`, or else the least frequently used. It is 0.9 if `max_age` is None too.
        max_age: Ids go that were last used more than so many steps ago.
        layers: By default all that are trainable.
    """

    def __init__(
        self,
        every: int | Literal["epoch"] = "epoch",
        keep: float | None = None,
        max_age: int | None = None,
        layers: Sequence[keras.Layer] | None = None,
    ) -> None:
        super().__init__()
        if keep is not None and not 0 <= keep <= 1:
            raise ValueError(f"`keep` must be a share from 0 to 1, but is {keep!r}.")
        if not all(isinstance(each, Dynamic) for each in layers or ()):
            raise TypeError(f"`layers` must be DynamicEmbedding layers, but is {layers!r}.")
        self._steps = None if every == "epoch" else options.whole("every", every, 1, 2**40)
        self._keep = 0.9 if keep is None and max_age is None else keep
        self._max_age, self._given = options.checked_age(max_age), layers
        self._periods: dict[
            int, int
        ] = {}  # By a layer's id, how many had passed before this batch.

    def acts_on_batches(self) -> bool:
        return self._steps is not None

    def _layers(self) -> list[Dynamic]:
        layers = self._given or private_keras.layers_within(self.model)
        return [each for each in layers if isinstance(each, Dynamic) and each.trainable]

    def on_train_begin(self, logs: Config | None = None) -> None:
        for layer in self._layers():
            keyed.check_can_reset(layer.name, self.model.optimizer, by_callback=True)

    def on_epoch_begin(self, epoch: int, logs: Config | None = None) -> None:
        """A backup may be from just before the last eviction. A second one changes nothing."""
        if epoch > 0 and self._steps is None:
            self._evict([each for each in self._layers() if each.built])
        self._periods = {id(each): self._period(each) for each in self._layers() if each.built}

    def on_train_batch_end(self, batch: int, logs: Config | None = None) -> None:
        for layer in self._layers() if self._steps else ():
            before, self._periods[id(layer)] = self._periods.get(id(layer), 0), self._period(layer)
            if self._periods[id(layer)] > before:
                self._evict([layer])

    def on_epoch_end(self, epoch: int, logs: Config | None = None) -> None:
        if not self._layers():
            raise ValueError("Evict found no trainable DynamicEmbedding in the model.")
        if self._steps is None:
            self._evict(self._layers())

    def _period(self, layer: Dynamic) -> int:
        return layer.stats()["step"] // self._steps if self._steps else 0

    def _evict(self, layers: list[Dynamic]) -> None:
        for layer in layers:
            table = layer.keyed_table()
            keyed.check_can_reset(layer.name, self.model.optimizer, by_callback=True)
            if table.why_not_reset:
                raise keyed.refusal(layer.name, table.why_not_reset, by_callback=True)
            keep = None if self._keep is None else int(self._keep * layer.capacity)
            table.map.evict(keep, self._max_age)
