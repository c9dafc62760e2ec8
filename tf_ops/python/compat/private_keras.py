"""Every use of a private Keras 3 name.

tests/compat/test_private_names.py fails when one of them moves.
"""

import functools
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

import tf_ops.python.compat.keras_versions  # noqa: F401 (warns before an import below can fail)

# isort: split
from keras.src import backend
from keras.src.backend.common import global_state, masking, stateless_scope, symbolic_scope
from keras.src.losses import loss, losses
from keras.src.models import functional
from keras.src.ops import numpy
from keras.src.trainers import data_adapters

from tf_ops.python.compat.overrides import overridden

# What a subclass may replace to change stock's step. A fused step would not call these.
STEP_HOOKS = (
    "update_step",
    "assign",
    "assign_add",
    "assign_sub",
    "_all_reduce_sum_gradients",
    "_apply_weight_decay",
    "_backend_apply_gradients",
    "_backend_increment_gradient_accumulators",
    "_backend_maybe_overwrite_model_variables",
    "_backend_reset_gradient_accumulators",
    "_backend_update_step",
    "_clip_by_norm",
    "_clip_gradients",
    "_distributed_tf_update_step",
    "_get_variable_index",
    "_overwrite_model_variables_with_average_value",
    "_update_model_variables_moving_average",
    "_rms",  # Adafactor's.
    "_adamw_update_step",  # Muon's, like the next two.
    "_muon_update_step",
    "transpose_last_axis",
)
LOSS_SCALE_HOOKS = (
    "check_finite",
    "_common_apply",
    "_stateful_handle_finite_grads",
    "_stateful_handle_non_finite_grads",
    "_tf_apply",
    "_unscale_grads",
)


class DecayHooks(keras.optimizers.Optimizer):
    """Makes Keras's own step, where it must run, decay what the fused step would."""

    def _is_excluded(self, variable: keras.Variable) -> bool:
        raise NotImplementedError

    def _decay_alone(
        self, variables: list[keras.Variable], as_stock: Callable[[list[Any]], None]
    ) -> None:
        raise NotImplementedError

    def _use_weight_decay(self, variable: keras.Variable) -> bool:
        return not self._is_excluded(variable)

    def _apply_weight_decay(self, variables: list[keras.Variable]) -> None:
        self._decay_alone(variables, super()._apply_weight_decay)


class ShowsInnerAverages(keras.optimizers.Optimizer):
    """For `SwapEMAWeights`, which looks inside one wrapper only."""

    @property
    def _model_variables_moving_average(self) -> list[keras.Variable]:
        inner = self.inner_optimizer
        while hasattr(inner, "inner_optimizer"):
            inner = inner.inner_optimizer
        return inner._model_variables_moving_average


def name_scope(optimizer: keras.Optimizer) -> Any:
    """A scope that the optimizer's own `add_variable` does not enter a second time."""
    return backend.name_scope(optimizer.name, caller=optimizer)


def calls(optimizer: keras.Optimizer) -> keras.Variable:
    """The variable that counts calls of `apply`, also those that only accumulate."""
    return optimizer._iterations


def built_variables(optimizer: keras.Optimizer) -> list[keras.Variable]:
    return optimizer._trainable_variables


def check_known(optimizer: keras.Optimizer, variables: list[keras.Variable]) -> None:
    optimizer._check_variables_are_known(variables)


def drop_missing_gradients(
    optimizer: keras.Optimizer, grads: Any, variables: Any
) -> tuple[Any, Any]:
    """Warns of each None, and raises if all are."""
    return optimizer._filter_empty_gradients(grads, variables)


def overwrite_with_gradients(
    optimizer: keras.Optimizer, grads: Any, variables: Any
) -> tuple[Any, Any]:
    """Assigns to the scales of float8 training, and returns the other pairs."""
    return optimizer._overwrite_variables_directly_with_gradients(grads, variables)


def learning_rate_source(optimizer: keras.Optimizer) -> Any:
    """The variable, schedule or callable that the learning rate comes from."""
    return optimizer._learning_rate


def strategy(optimizer: keras.Optimizer) -> tf.distribute.Strategy:
    return optimizer._distribution_strategy


def decay_exclusions(optimizer: keras.Optimizer) -> tuple[set[Any], list[str]]:
    """What `exclude_from_weight_decay` was given: variables' keys, and patterns."""
    pattern = getattr(optimizer, "_exclude_from_weight_decay_pattern", None)
    keys = set(getattr(optimizer, "_exclude_from_weight_decay", ()))
    patterns = [""]
    # Stock joined them with "|". One inside brackets leaves the part before it incomplete.
    for part in pattern.pattern.split("|") if pattern else []:
        patterns[-1] += part
        try:
            re.compile(patterns[-1])
            patterns.append("")
        except re.error:
            patterns[-1] += "|"
    return keys, patterns[:-1]


def decays(optimizer: keras.Optimizer, variable: keras.Variable) -> bool:
    """A subclass may decide in its own hook, which stock calls with the tf.Variable."""
    return bool(optimizer._use_weight_decay(variable))


def has_own_overwrite(optimizer: keras.Optimizer) -> bool:
    return bool(overridden(optimizer, ["_overwrite_model_variables_with_average_value"]))


def muon_choice(optimizer: keras.Optimizer, variable: keras.Variable) -> bool | None:
    """Whether a subclass's own hook gives the variable to AdamW. None if there is no such hook."""
    hook = "_should_use_adamw"
    return bool(getattr(optimizer, hook)(variable)) if overridden(optimizer, [hook]) else None


def nadam_product(optimizer: keras.Optimizer) -> keras.Variable:
    return optimizer._u_product


def replace_nadam_product(optimizer: keras.Optimizer, variable: keras.Variable) -> None:
    optimizer._untrack_variable(optimizer._u_product)
    optimizer._u_product = variable


def adafactor_factors(optimizer: keras.Optimizer) -> list[tuple[keras.Variable, keras.Variable]]:
    """For each variable, the estimates by row and by column."""
    return list(zip(optimizer._r, optimizer._c, strict=True))


def optimizer_map(multi_optimizer: keras.Optimizer) -> Any:
    return multi_optimizer._optimizer_map


def optimizer_of(multi_optimizer: keras.Optimizer, variable: keras.Variable) -> keras.Optimizer:
    index = multi_optimizer._var_to_optimizer_idx[multi_optimizer._var_key(variable)]
    return multi_optimizer.optimizers[index]


def attributes_of(store: Any) -> Any:
    """Any HDF5 attributes of what `save_own_variables` writes to, in either Keras."""
    group = getattr(store, "_h5_entry_group", getattr(store, "_group", store))
    return getattr(group, "attrs", {})


def model_in_transit() -> Any:
    """The model of either Keras that is being saved or loaded, or None.

    Keras does not tell an optimizer, whose config it asks for or passes on.
    """
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        function, module = frame.f_code.co_name, frame.f_globals.get("__name__", "")
        if function in ("get_compile_config", "compile_from_config"):
            return frame.f_locals.get("self")
        is_keras = module.startswith(("keras.", "tf_keras."))
        if is_keras and function in ("model_metadata", "load_model_from_hdf5", "load"):
            return frame.f_locals.get("model")
    return None


def model_in_training() -> Any:
    """The model whose `train_step` is running or being traced, if that step is a Keras's own."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "train_step":
            is_keras = frame.f_globals.get("__name__", "").startswith(("keras.", "tf_keras."))
            return frame.f_locals.get("self") if is_keras else None
    return None


class CallbackOfEitherKeras(keras.callbacks.Callback):
    """It answers what Keras 2 asks of a callback. Its logs must not matter to it."""

    _supports_tf_logs = True

    def acts_on_batches(self) -> bool:
        """In training. Parameter servers refuse a callback that does."""
        raise NotImplementedError

    def _implements_train_batch_hooks(self) -> bool:
        return self.acts_on_batches()

    def _implements_test_batch_hooks(self) -> bool:
        return False

    _implements_predict_batch_hooks = _implements_test_batch_hooks


def callbacks_after(callback: keras.callbacks.Callback) -> list[keras.callbacks.Callback]:
    """While a list of callbacks is calling this one: those that it will call next."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        caller = frame.f_locals.get("self")
        if isinstance(caller, keras.callbacks.CallbackList) and callback in caller.callbacks:
            return caller.callbacks[caller.callbacks.index(callback) + 1 :]
    return []


def first_batch(x: Any, y: Any, batch_size: int | None) -> Any:
    """What `fit` would first pass to `train_step`, without shuffling."""
    adapter = data_adapters.get_data_adapter(x, y, batch_size=batch_size)
    return next(iter(adapter.get_tf_dataset()))


@contextmanager
def compiled_with(model: keras.Model, optimizer: keras.Optimizer, loss: Any) -> Iterator[None]:
    """For a while, the model has this optimizer and, unless it is None, this loss."""
    before = model.optimizer, model._compile_loss
    try:
        model.optimizer = optimizer
        if loss is not None:
            model._compile_loss = type(model._compile_loss)(loss, compiled_objective(model)[1])
        yield
    finally:
        model.optimizer, model._compile_loss = before


def cross_entropy_config(cross_entropy: keras.Loss) -> dict[str, Any]:
    """With the axis, which Keras 3.12 leaves out of the sparse one's."""
    return {"axis": cross_entropy._fn_kwargs["axis"]} | cross_entropy.get_config()


def logits_behind(probabilities: tf.Tensor) -> tf.Tensor | None:
    """The input of the Keras softmax that gave this tensor, or None."""
    return getattr(probabilities, "_keras_logits", None)


def mask_of(tensor: tf.Tensor) -> tf.Tensor | None:
    return masking.get_keras_mask(tensor)


def reduce_losses(
    losses: tf.Tensor,
    sample_weight: tf.Tensor | None,
    mask: tf.Tensor | None,
    reduction: str | None,
) -> tf.Tensor:
    """In the dtype of the losses."""
    return loss.reduce_weighted_values(losses, sample_weight, mask, reduction, losses.dtype.name)


def set_mask(tensor: tf.Tensor, mask: tf.Tensor | None) -> None:
    masking.set_keras_mask(tensor, mask)


def to_same_rank(y_true: tf.Tensor, y_pred: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return loss.squeeze_or_expand_to_same_rank(y_true, y_pred)


def without_autocast(variable: keras.Variable) -> tf.Variable | tf.Tensor:
    """Under a mixed policy, `value` would be a cast of the whole variable."""
    if stateless_scope.in_stateless_scope() or variable._value is None:
        return variable.value
    return variable._value


def is_stateless() -> bool:
    """Whether this runs in `stateless_call`, or for the shapes of its results."""
    return stateless_scope.in_stateless_scope()


def is_symbolic() -> bool:
    """Whether this runs only for the shapes of its results."""
    return symbolic_scope.in_symbolic_scope()


@contextmanager
def making_variables_now() -> Iterator[None]:
    """While Keras traces a model for its shapes, it would put that off, and forget our scopes."""
    scope = stateless_scope.get_stateless_scope()
    global_state.set_global_attribute("stateless_scope", None)
    try:
        with tf.init_scope():
            yield
    finally:
        global_state.set_global_attribute("stateless_scope", scope)


def is_used_by_keras_3(arguments: list[object]) -> bool:
    """Whether a layer that is called now, with these, becomes part of a Keras 3 model."""
    is_symbolic = any(isinstance(each, keras.KerasTensor) for each in arguments)
    return is_symbolic or global_state.get_global_attribute("current_call_ctx") is not None


def is_used_by_keras_2(arguments: list[object]) -> bool:
    """Likewise. It does not import Keras 2."""
    engine = sys.modules.get("tf_keras.src.engine")
    return engine is not None and (
        engine.base_layer_utils.call_context().in_call
        or any(isinstance(each, engine.keras_tensor.KerasTensor) for each in arguments)
    )


def is_functional(layer: object) -> bool:
    return isinstance(layer, functional.Functional)


def call_behind(tensor: keras.KerasTensor) -> tuple[keras.Operation, dict[str, Any]]:
    """The layer or operation that made a symbolic tensor, and the keyword arguments it got."""
    operation, node, _ = tensor._keras_history
    return operation, operation._inbound_nodes[node].arguments.kwargs


def layers_within(layer: keras.Layer) -> list[keras.Layer]:
    return list(layer._flatten_layers(include_self=False))


def is_rematerialized(layer: keras.Layer) -> bool:
    return bool(layer._remat_mode and layer._remat_mode.mode)


def trace_aside(function: Callable[[Any], Any], inputs: Any) -> None:
    """On tensors like `inputs`, in a graph that is thrown away. No variable changes."""

    def symbolic(x: Any) -> Any:
        kind = {"sparse": isinstance(x, tf.SparseTensor), "ragged": isinstance(x, tf.RaggedTensor)}
        return x if x is None else keras.KerasTensor(x.shape, x.dtype, **kind)

    backend.compute_output_spec(function, keras.tree.map_structure(symbolic, inputs))


def compiled_objective(model: keras.Model) -> tuple[Any, Any, Any, Any]:
    """`loss`, `loss_weights`, `metrics` and `weighted_metrics`, as `compile` got them."""
    objective, metrics = model._compile_loss, model._compile_metrics
    return (
        objective and objective._user_loss,
        objective and objective._user_loss_weights,
        metrics and metrics._user_metrics,
        metrics and metrics._user_weighted_metrics,
    )


def added_losses(model: keras.Model) -> list[tf.Tensor]:
    """Those of regularizers and of `add_loss`, as `compute_loss` counts them."""
    return [model._aggregate_additional_loss(each) for each in model.losses]


def replace_losses(model: keras.Model, replace: Callable[[Any], Any]) -> None:
    """Those that it computes with. What it saves stays what `compile` got."""
    own = model._compile_loss
    if own is None:
        return
    new = keras.tree.map_structure(replace, own._user_loss)
    flat = own._flat_losses and [x._replace(loss=replace(x.loss)) for x in own._flat_losses]
    vars(own).update(_user_loss=new, _flat_losses=flat)


def function_of(given: Any) -> Any:
    """The function that `compile` wrapped as this loss. Any other loss is returned."""
    return given.fn if type(given) is losses.LossFunctionWrapper and not given._fn_kwargs else given


def function_of_metric(metric: Any) -> tuple[Any, dict[str, Any]]:
    """What one of Keras's own means is the mean of, and with which arguments. Else the metric."""
    is_wrapper = isinstance(metric, keras.metrics.MeanMetricWrapper)
    is_stock = is_wrapper and type(metric).__module__.startswith("keras.")
    return (metric._fn, metric._fn_kwargs) if is_stock else (metric, {})


def built_metrics(model: keras.Model, y: Any, y_pred: Any) -> list[keras.Metric]:
    """Those that `compile` got, as objects. Keras makes them for the first batch."""
    if not model._compile_metrics.built:
        model._compile_metrics.build(y, y_pred)
    return model._compile_metrics.metrics


def regularized(layer: keras.Layer) -> list[tuple[keras.Variable, Any]]:
    """Each of the layer's own variables that has a regularizer, with that."""
    own = [*layer._trainable_variables, *layer._non_trainable_variables]
    return [(var, var.regularizer) for var in own if var.regularizer is not None]


@contextmanager
def replacing_regularizers(
    layers: list[keras.Layer], replace: Callable[..., Any]
) -> Iterator[None]:
    """Meanwhile a penalty is replace(layer, variable, regularizer), unless that gives None.

    It asks only when the losses are read, since a layer may be built in the meantime.
    """

    def penalties(root: keras.Layer) -> list[tf.Tensor]:
        if stateless_scope.in_stateless_scope():
            return type(root)._get_regularization_losses(root)
        owners = {
            id(var): layer for layer in root._flatten_layers() for var, _ in regularized(layer)
        }
        weights = [var for var in root.trainable_weights if var.regularizer is not None]
        found = [replace(owners.get(id(var), root), var, var.regularizer) for var in weights]
        pairs = zip(weights, found, strict=True)
        return [var.regularizer(var) if each is None else each for var, each in pairs]

    name = "_get_regularization_losses"
    free = [layer for layer in layers if name not in vars(layer)]
    try:
        for layer in free:
            vars(layer)[name] = functools.partial(penalties, layer)
        yield
    finally:
        for layer in free:
            del vars(layer)[name]


def reductions_in(layer: keras.Layer) -> list[tuple[keras.Operation, str]]:
    """The `keras.ops.sum` and `mean` of a functional model, each with that name."""
    names = {numpy.Sum: "sum", numpy.Mean: "mean"}
    operations = layer._operations if is_functional(layer) else []
    return [(each, names[type(each)]) for each in operations if type(each) in names]


def looks_up_by_product(embedding: Any) -> bool:
    """Of a Keras 2 layer."""
    return embedding._use_one_hot_matmul


def call_as_in_a_step(model: keras.Model, x: Any, training: bool) -> Any:
    return model(x, training=training) if model._call_has_training_arg else model(x)
