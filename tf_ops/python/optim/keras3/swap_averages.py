"""The callback that lets validation and checkpoints see averaged weights."""

import keras
import numpy as np

from tf_ops.python.compat import private_keras
from tf_ops.python.optim.engine.variables import AnyVariable
from tf_ops.python.optim.keras3.schedule_free import ScheduleFreeAdamW
from tf_ops.python.optim.keras3.wrappers import SWA
from tf_ops.python.runtime.nesting import within
from tf_ops.python.runtime.types import Config


class SwapAverages(keras.callbacks.Callback):
    """In validation and between epochs, the model is as if `fit` had just ended.

    So validation, `EarlyStopping` and `ModelCheckpoint` see the averages of `ScheduleFreeAdamW`,
    `SWA` or `use_ema`, also inside other optimizers. Training goes on as it would without this
    callback. List it after `BackupAndRestore`, which needs the weights that are being trained, and
    before other callbacks that save. Meanwhile it holds a copy of what it changed.
    """

    def __init__(self) -> None:
        super().__init__()
        self._replaced: list[
            tuple[AnyVariable, np.ndarray]
        ] = []  # Variables, and the values that they had.

    def on_train_begin(self, logs: Config | None = None) -> None:
        self._changed_by_the_end()  # To refuse before the first epoch.
        later = private_keras.callbacks_after(self)
        if any(isinstance(each, keras.callbacks.BackupAndRestore) for each in later):
            raise ValueError(
                "List BackupAndRestore before SwapAverages. Otherwise a backup would hold the "
                "averages, and not the weights that are being trained."
            )
        self._replaced = []

    def on_epoch_begin(self, epoch: int, logs: Config | None = None) -> None:
        self._put_back()

    def on_epoch_end(self, epoch: int, logs: Config | None = None) -> None:
        self._swap_in()

    def on_train_end(self, logs: Config | None = None) -> None:
        self._replaced = []

    def on_test_begin(self, logs: Config | None = None) -> None:
        self._swap_in()

    def on_test_end(self, logs: Config | None = None) -> None:
        self._put_back()

    def _changed_by_the_end(self) -> list[AnyVariable]:
        optimizers = list(within(self.model.optimizer))
        averaging = [each for each in optimizers if isinstance(each, ScheduleFreeAdamW | SWA)]
        if not averaging and not any(getattr(each, "use_ema", False) for each in optimizers):
            raise ValueError(
                "SwapAverages needs an optimizer that averages the weights: tf_ops' "
                "ScheduleFreeAdamW or SWA, or one with `use_ema=True`."
            )
        own = []
        for each in averaging:
            if isinstance(each, SWA):
                own += each.variables[: -len(each.inner_optimizer.variables)]
            else:
                own += each.engine.unlisted
        return [*self.model.trainable_weights, *own]

    def _swap_in(self) -> None:
        if not self._replaced:
            self._replaced = [(var, var.numpy()) for var in self._changed_by_the_end()]
            self.model.optimizer.finalize_variable_values(self.model.trainable_weights)

    def _put_back(self) -> None:
        for var, value in self._replaced:
            var.assign(value)
        self._replaced = []
