"""Every use of a TensorFlow name that is neither public nor a documented hook for subclasses.

tests/compat/test_private_names.py fails when one of them moves.
"""

import contextlib
import copy
import inspect
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.autograph.core import config as autograph_config
from tensorflow.python.distribute import distribute_lib, sharded_variable
from tensorflow.python.eager import forwardprop, forwardprop_util, record
from tensorflow.python.framework import auto_control_deps_utils, op_def_registry
from tensorflow.python.ops import (
    cond_v2,
    gradients_util,
    resource_variable_ops,
    state_ops,
    variables,
    while_v2,
)
from tensorflow.python.ops.parallel_for import pfor
from tensorflow.python.saved_model import save_context
from tensorflow.python.training import optimizer as v1_optimizer

_stock = tf.compat.v1.train
STATE_OPS = state_ops

# Where each stock optimizer's `_prepare` leaves its hyperparameters, by the rule's name for them.
# Users' subclasses read and set the same attributes, so the twins inherit `_prepare`.
_RATE = {"lr": "_learning_rate_tensor"}
_PENALTIES = {
    "l1": "_l1_regularization_strength_tensor",
    "l2": "_l2_regularization_strength_tensor",
}
PREPARED: dict[type, dict[str, str]] = {
    _stock.GradientDescentOptimizer: _RATE,
    _stock.MomentumOptimizer: _RATE | {"momentum": "_momentum_tensor"},
    _stock.AdagradOptimizer: _RATE,
    _stock.AdagradDAOptimizer: _RATE
    | {
        "l1": "_l1_regularization_strength",
        "l2": "_l2_regularization_strength",
        "step": "_global_step_on_worker",
    },
    _stock.AdadeltaOptimizer: {"lr": "_lr_t", "rho": "_rho_t", "epsilon": "_epsilon_t"},
    _stock.FtrlOptimizer: _RATE
    | {
        "l1": "_l1_regularization_strength_tensor",
        "l2": "_adjusted_l2_regularization_strength_tensor",
        "l2_shrinkage": "_l2_shrinkage_regularization_strength_tensor",
        "lr_power": "_learning_rate_power_tensor",
    },
    _stock.ProximalAdagradOptimizer: _RATE | _PENALTIES,
    _stock.ProximalGradientDescentOptimizer: _RATE | _PENALTIES,
    _stock.AdamOptimizer: {
        "lr": "_lr_t",
        "beta1": "_beta1_t",
        "beta2": "_beta2_t",
        "epsilon": "_epsilon_t",
    },
    _stock.RMSPropOptimizer: {
        "lr": "_learning_rate_tensor",
        "rho": "_decay_tensor",
        "momentum": "_momentum_tensor",
        "epsilon": "_epsilon_tensor",
    },
}


def prepared_hypers(optimizer: tf.compat.v1.train.Optimizer) -> dict[str, Any]:
    stock = next(cls for cls in type(optimizer).__mro__ if cls in PREPARED)
    return {
        name: tf.convert_to_tensor(getattr(optimizer, attribute))
        for name, attribute in PREPARED[stock].items()
    }


def uses_nesterov(optimizer: tf.compat.v1.train.Optimizer) -> bool:
    return optimizer._use_nesterov


def adam_powers(optimizer: tf.compat.v1.train.Optimizer) -> tuple[tf.Variable, tf.Variable]:
    return optimizer._get_beta_accumulators()


def variable_key(var: tf.Variable) -> Any:
    """Equal for a variable, its copies on other devices and the results of assigning to it."""
    with tf.init_scope():
        return v1_optimizer._var_key(var)


def pending_write(var: tf.Variable) -> list[Any]:
    """For the result of `assign` and the like in a graph, the op that it stands for."""
    op = getattr(var, "_parent_op", None)
    return [] if op is None else [op]


def read_after(var: tf.Variable, op: tf.Operation) -> tf.Variable:
    """The variable as `assign` returns it: whatever reads it waits for `op`."""
    result = var._lazy_read(op)
    if not tf.compat.v1.executing_eagerly_outside_functions() and not tf.inside_function():
        with tf.control_dependencies([op]):  # Stock's `gather` of it would not wait.
            result._handle = tf.identity(var.handle)
    return result


def op_inputs(name: str) -> list[tuple[str, bool]]:
    """Each input's name, and whether it is a resource."""
    return [(arg.name, arg.type == tf.resource) for arg in op_def_registry.get(name).input_arg]


def skips_input(op: tf.Operation, position: int) -> bool:
    """In a gradient function: whether a tape has said that it does not need this input's."""
    return position in (getattr(op, "skip_input_indices", None) or ())


class LoopInput(NamedTuple):
    """An op's input under `tf.vectorized_map`. If it varies, its first axis is the iterations."""

    tensor: tf.Tensor
    varies: bool

    def stacked(self, count: tf.Tensor) -> tf.Tensor:
        """With a first axis for the iterations, whether it varies or not."""
        if self.varies:
            return self.tensor
        return tf.broadcast_to(self.tensor, tf.concat([count, tf.shape(self.tensor)], 0))


def register_vectorized(
    name: str, convert: Callable[[tf.Operation, list[LoopInput], tf.Tensor], list[tf.Tensor]]
) -> None:
    """convert(op, inputs, [iterations]) returns the op's outputs for all iterations."""

    @pfor.RegisterPFor(name)
    def converter(call: Any) -> list[Any]:
        inputs = [LoopInput(each.t, each.is_stacked) for each in call.inputs]
        outputs = convert(call.op, inputs, call.pfor.loop_len_vector)
        return [pfor.wrap(output, True) for output in outputs]


def register_tangent(name: str, tangent: Callable[..., list[tf.Tensor]]) -> None:
    """For forward mode: tangent(attributes, inputs, outputs, tangents) returns the outputs'."""

    def call(attributes: tuple[Any, ...], *tensors: object) -> list[tf.Tensor]:
        return tangent(dict(zip(attributes[::2], attributes[1::2], strict=True)), *tensors)

    forwardprop._SPECIAL_CASES[name] = call


def eagerly() -> Any:
    """A context that runs eagerly and adds nothing to a graph, also in a TensorFlow 1 program."""
    return tf.__internal__.eager_context.eager_mode()


def keep_from_autograph(package: str) -> None:
    """AutoGraph then passes over the package, as it does over TensorFlow and Keras.

    Rewriting our code would add about ten seconds to a first step. `do_not_convert` would also
    keep AutoGraph from the users' code that we call; see `call_users_code`.
    """
    autograph_config.CONVERSION_RULES += (autograph_config.DoNotConvert(package),)


def call_users_code(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """Calls what a user may have written, with AutoGraph if the enclosing tf.function has it on."""
    if not tf.executing_eagerly():
        autograph = tf.__internal__.autograph
        context = autograph.control_status_ctx()
        function = autograph.tf_convert(function, context, convert_by_default=False)
    return function(*args, **kwargs)


def call_with_autograph(function: Callable[..., Any], /, *args: object) -> Any:
    """For a library's code that needs it, called from where it is off."""
    return tf.__internal__.autograph.tf_convert(
        function, ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED)
    )(*args)


def in_xla() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None


def is_deriving_control_flow() -> bool:
    """Whether this is traced as the gradient of a loop's body or of a branch."""
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    return isinstance(graph, while_v2._WhileBodyGradFuncGraph | cond_v2._CondGradFuncGraph)


def at_its_bound(x: tf.Tensor) -> tf.Tensor:
    """Under XLA, with as many rows as it may have at most. Those that it gains hold anything."""
    # The op has only an XLA kernel, and the step around it may yet decline XLA.
    remove = tf.function(xla.remove_dynamic_dimension_size, jit_compile=True, autograph=False)
    padded = remove(x, 0)
    padded.set_shape(x.shape)
    return padded


def is_ref(value: tf.Tensor | tf.Variable) -> bool:
    """Whether this is a TensorFlow 1 ref variable, or a reference to one."""
    return value.dtype != value.dtype.base_dtype


def in_update_context() -> bool:
    """Whether this runs inside `strategy.extended.update`, for one copy of a variable."""
    return distribute_lib.get_update_replica_id() is not None


def needs_merge_call() -> bool:
    """False without a strategy, and where replicas are compiled together by XLA."""
    return not tf.__internal__.distribute.strategy_supports_no_merge_call()


def watched_handle(var: tf.Variable) -> tf.Tensor:
    """For an op that reads the variable, so that a tape records it."""
    resource_variable_ops.variable_accessed(var)
    return var.handle


def captured(handle: tf.Tensor) -> tf.Tensor:
    """The tensor that stands for it in the function that is being traced."""
    return tf.compat.v1.get_default_graph().capture(handle)


def is_written(handle: tf.Tensor) -> bool:
    """Whether an op of its graph may change the variable."""
    users = (op for op in handle.consumers() if op.type != "IdentityN")
    return any(
        handle in auto_control_deps_utils.get_read_write_resource_inputs(op)[1] for op in users
    )


def shape_behind(handle: tf.Tensor) -> tf.Tensor:
    """A constant, if the variable's shape is fixed."""
    return resource_variable_ops.variable_shape(handle, tf.int64)


def register_read_only(op: str) -> None:
    """Lets such ops on one variable run side by side, and be pruned."""
    auto_control_deps_utils.register_read_only_resource_op(op)


def is_sharded(value: object) -> bool:
    return isinstance(value, sharded_variable.ShardedVariableMixin)


def is_partitioned(value: object) -> bool:
    """TensorFlow 1's shards."""
    return isinstance(value, variables.PartitionedVariable)


def is_recording() -> bool:
    """Whether a gradient tape is."""
    return record.could_possibly_record()


def count_tapes(tensor: tf.Tensor) -> int:
    """How many are watching it, up to two. A persistent one counts as two."""
    return gradients_util.PossibleTapeGradientTypes([tensor])


def forget_traces(owner: object) -> None:
    """Its methods and attributes that are tf.functions will be traced again."""
    for holder in (owner, *type(owner).__mro__):
        for value in list(vars(holder).values()):
            if isinstance(value, tf.types.experimental.PolymorphicFunction):
                own = value if holder is owner else value.__get__(owner, type(owner))
                own._function_cache.clear()


def is_default(strategy: tf.distribute.Strategy) -> bool:
    return strategy is distribute_lib._get_default_strategy()


def count_workers(strategy: tf.distribute.ParameterServerStrategy) -> int:
    return strategy.extended._num_workers


def is_watched(tensor: tf.Tensor) -> bool:
    """Whether a tape that is recording may be asked for a gradient through this tensor."""
    return record.should_record_backprop([tensor])


def has_tangent(tensor: tf.Tensor) -> bool:
    """Whether forward mode is following this tensor."""
    return bool(forwardprop_util.pack_tangents([tensor]).tangents)


def stop_recording() -> Any:
    return record.stop_recording()


def call_with_gradient(function: Callable[..., Any], *inputs: tf.Tensor) -> Any:
    """As `tf.custom_gradient(function)(*inputs)`, for a function that reads no variable.

    In a graph that would keep the gradient function, and with it the graph and its variables, in a
    global registry for ever. Here the op holds it.
    """
    if tf.executing_eagerly():
        return tf.custom_gradient(function)(*inputs)
    with record.stop_recording():
        results, gradient = function(*inputs)
        flat = tf.nest.flatten(results)
        outputs = tf.identity_n([*flat, *inputs])

    def backward(*upstream: object) -> list[Any]:
        return [None] * len(flat) + tf.nest.flatten(gradient(*upstream[: len(flat)]))

    outputs[0].op._gradient_function = lambda _, *upstream: backward(*upstream)
    record.record_operation("CustomGradient", outputs, [*flat, *inputs], backward)
    return tf.nest.pack_sequence_as(results, outputs[: len(flat)])


def is_deriving_graph() -> bool:
    """In a gradient function: whether it is called for a finished graph, and not by a tape."""
    return _is_called_from(gradients_util.__name__)


def is_vectorizing() -> bool:
    """Whether this is traced for `tf.vectorized_map`."""
    return _is_called_from(pfor.__package__)


def _is_called_from(*packages: str) -> bool:
    frames = traceback.walk_stack(inspect.currentframe())
    return any(frame.f_globals.get("__name__", "").startswith(packages) for frame, _ in frames)


def is_saving() -> bool:
    """Whether `tf.saved_model.save` is tracing this."""
    return save_context.in_save_context()


def add_dispatch_support(function: Any) -> Any:
    """Lets Keras 2 make a layer of a call on its symbolic tensors."""
    return tf.__internal__.dispatch.add_dispatch_support(function)


def plain_variable(value: tf.Tensor, shape: Any = None) -> tf.Variable:
    """One that no strategy, and no tf.function, hears of."""
    return resource_variable_ops.ResourceVariable(value, trainable=False, shape=shape)


def cpu_of_task(device: str) -> str:
    return tf.DeviceSpec.from_string(device).replace(device_type="CPU", device_index=0).to_string()


@contextlib.contextmanager
def variables_on_one_cpu() -> Iterator[None]:
    """Variables that are made meanwhile are neither mirrored nor sharded.

    They lie on the CPU of the task that the strategy chooses, and count as made in its scope.
    """
    strategy = tf.distribute.get_strategy() if tf.distribute.has_strategy() else None
    with tf.init_scope():
        device = cpu_of_task(tf.Variable(0.0, trainable=False).device if strategy else "")

    def create(_: object, **kwargs: object) -> tf.Variable:
        with tf.init_scope(), tf.device(device):
            given = kwargs | {"distribute_strategy": strategy}
            return resource_variable_ops.default_variable_creator_v2(**given)

    with tf.variable_creator_scope(create):
        yield


def effects_of(function: Callable[..., object], *args: object) -> list[tf.Operation]:
    """Calls what a user has written. In a graph, returns the ops of it that change something."""
    if tf.executing_eagerly():
        function(*args)
        return []
    graph = tf.compat.v1.get_default_graph()
    count = len(graph.get_operations())
    call_users_code(function, *args)
    return [op for op in graph.get_operations()[count:] if op._is_stateful]


class SavedAside:
    """A checkpoint holds `_aside()` as part of the object, and not as a variable within it.

    So one that was written without it still matches whole, and leaves it as it is.
    """

    def _aside(self) -> tf.Variable:
        raise NotImplementedError

    def _serialize_to_tensors(self) -> dict[str, tf.Tensor]:
        """A SavedModel's graph takes it as a variable instead."""
        return {} if save_context.in_save_context() else {"aside": tf.identity(self._aside())}

    def _restore_from_tensors(self, tensors: dict[str, tf.Tensor]) -> Any:
        return self._aside().assign(tensors["aside"]) if tensors else tf.no_op()

    def _copy_trackable_to_cpu(self, object_map: Any) -> None:
        """An asynchronous checkpoint writes this copy, while training goes on."""
        if self not in object_map:
            object_map[self] = _AsideCopy()
        with tf.device("/CPU:0"):
            object_map[self].value = tf.identity(self._aside())

    def _trackable_children(
        self, save_type: str = "checkpoint", **kwargs: object
    ) -> dict[str, Any]:
        children = super()._trackable_children(save_type, **kwargs)  # type: ignore[misc]
        return children | ({"aside": self._aside()} if save_type == "savedmodel" else {})


class _AsideCopy(SavedAside, tf.__internal__.tracking.Trackable):
    value: tf.Tensor

    def _aside(self) -> tf.Tensor:
        return self.value


class Labelled:
    """A checkpoint holds `_label()` as the name of an empty child, which other readers ignore."""

    def _label(self) -> str:
        raise NotImplementedError

    def _begin_restore(self, label: str | None) -> dict[int, Any] | None:
        """By a variable's id, any other that is to take its value. None restores nothing."""
        raise NotImplementedError

    def _trackable_children(
        self, save_type: str = "checkpoint", **kwargs: object
    ) -> dict[str, Any]:
        children = super()._trackable_children(save_type, **kwargs)  # type: ignore[misc]
        label = {_LABEL + self._label(): _EMPTY} if save_type == "checkpoint" else {}
        return label | children

    def _lookup_dependency(self, name: str, cached_dependencies: Any = None) -> Any:
        """A restore asks for each stored child in turn, and passes one fresh dict with all."""
        if cached_dependencies is None:
            return super()._lookup_dependency(name)  # type: ignore[misc]
        is_label = name.startswith(_LABEL)
        if _LABEL not in cached_dependencies:
            label = name.removeprefix(_LABEL) if is_label else None
            cached_dependencies[_LABEL] = self._begin_restore(label)
        places = cached_dependencies[_LABEL]
        if is_label:
            return None
        if places is None:
            return tf.__internal__.tracking.AutoTrackable()
        child = super()._lookup_dependency(name, cached_dependencies)  # type: ignore[misc]
        return _with_places(child, places) if places else child


_LABEL, _EMPTY = "tf_ops:", tf.__internal__.tracking.AutoTrackable()


def _with_places(child: Any, places: dict[int, Any]) -> Any:
    if not isinstance(child, list):
        return places.get(id(child), child)
    return tf.__internal__.tracking.wrap([_with_places(each, places) for each in child])


def clone_as(cls: type, optimizer: tf.compat.v1.train.Optimizer) -> Any:
    """A v1 optimizer of another class, with copies of this one's slots and counters.

    In a graph it shares them instead, as their values are in a Session.
    """
    slots = [slot for named in optimizer._slots.values() for slot in named.values()]
    state = [*slots, *optimizer._non_slot_dict.values()]
    shared = [x for x in vars(optimizer).values() if not isinstance(x, dict | list | set)]
    if not tf.compat.v1.executing_eagerly_outside_functions():
        keys = [
            key for named in (optimizer._non_slot_dict, *optimizer._slots.values()) for key in named
        ]
        shared += [*state, *keys]
    clone = copy.deepcopy(optimizer, {id(each): each for each in shared})
    clone.__class__ = cls
    return clone
