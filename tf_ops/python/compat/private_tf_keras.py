"""Every use of a tf_keras name that is neither public nor a documented hook for subclasses.

tests/compat/test_private_names.py fails when one of them moves.
"""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tf_keras.optimizers import legacy as stock
from tf_keras.src.optimizers import utils

# Where each stock optimizer's `_prepare_local` leaves its values, by the rule's name for them.
# Users' subclasses read and set the same entries, so the twins inherit `_prepare_local`.
_RATE = {"lr": "lr_t"}
_MOMENTS = _RATE | {"beta1": "beta_1_t", "beta2": "beta_2_t", "epsilon": "epsilon"}
_RHO = _RATE | {"rho": "rho", "epsilon": "epsilon"}
PREPARED: dict[type, dict[str, str]] = {
    stock.SGD: _RATE | {"momentum": "momentum"},
    stock.RMSprop: _RHO | {"momentum": "momentum"},
    stock.Adagrad: _RATE | {"epsilon": "epsilon"},
    stock.Adadelta: _RHO,
    stock.Adam: _MOMENTS | {"beta1_power": "beta_1_power", "beta2_power": "beta_2_power"},
    stock.Adamax: _MOMENTS | {"beta1_power": "beta_1_power"},
    stock.Nadam: _MOMENTS
    | {
        "mu": "m_t",
        "mu_next": "m_t_1",
        "one_minus_mu_product": "one_minus_m_schedule_new",
        "one_minus_beta2_power": "v_t_prime_denominator",
    },
    stock.Ftrl: _RATE
    | {
        "lr_power": "learning_rate_power",
        "l1": "l1_regularization_strength",
        "l2": "l2_regularization_strength",
        "l2_shrinkage": "l2_shrinkage_regularization_strength",
        "beta": "beta",
    },
}


def prepared_hypers(optimizer: Any, values: dict[str, Any]) -> dict[str, Any]:
    twin = next(cls for cls in type(optimizer).__mro__ if cls in PREPARED)
    return {name: values[entry] for name, entry in PREPARED[twin].items()}


def has_momentum(optimizer: Any) -> bool:
    return optimizer._momentum


class WholeStep(stock.Optimizer):
    """Offers a subclass stock's one hook that sees all variables, once gradients are summed."""

    def _before_updates(self, pairs: list[Any]) -> Any:
        """The context for the hooks, where each variable gets an op of its own."""
        raise NotImplementedError

    def _takes_whole_step(self, pairs: list[Any]) -> bool:
        raise NotImplementedError

    def _take_step(self, pairs: list[Any], apply_state: Any) -> list[Any]:
        """Returns the ops of a graph."""
        raise NotImplementedError

    def _distributed_apply(
        self, distribution: Any, grads_and_vars: Any, apply_state: Any, name: str | None
    ) -> Any:
        pairs = list(grads_and_vars)
        if not self._takes_whole_step(pairs):
            with self._before_updates(pairs):
                return super()._distributed_apply(distribution, pairs, apply_state, name)
        with tf.name_scope(name or self._name):
            ops = self._take_step(pairs, apply_state)
            with tf.control_dependencies(ops):
                return self.iterations.assign_add(1, read_value=tf.executing_eagerly())


def create_state(optimizer: Any, variables: list[tf.Variable]) -> None:
    """Of a legacy optimizer."""
    with tf.name_scope(optimizer._name), tf.init_scope():
        optimizer._create_all_weights(variables)


def share_iterations(wrapper: Any, inner: Any) -> None:
    """The wrapper takes the inner optimizer's counter if there is one, or gives it its own."""
    if wrapper._iterations is None and inner._iterations is not None:
        wrapper._iterations = inner._iterations
    inner._iterations = wrapper.iterations


def track(owner: Any, value: Any, name: str) -> None:
    owner._track_trackable(value, name)


def clone_as(cls: type, optimizer: Any) -> Any:
    """A legacy optimizer of another class, with copies of this one's variables."""
    shared = [*optimizer.gradient_transformers, optimizer.gradient_aggregator]
    shared += [value for value in optimizer._hyper.values() if callable(value)]
    shared += filter(tf.is_symbolic_tensor, vars(optimizer).values())  # Nadam keeps one.
    if not tf.compat.v1.executing_eagerly_outside_functions():  # The values are in a Session.
        shared += [*optimizer.weights, *optimizer._hyper.values()]
    clone = copy.deepcopy(optimizer, {id(each): each for each in shared})
    object.__setattr__(clone, "__class__", cls)
    return clone


# The default optimizers.

# What a subclass may replace to change their step. A fused step would not call these.
STEP_HOOKS = (
    "update_step",
    "_apply_weight_decay",
    "_clip_gradients",
    "_deduplicate_sparse_grad",
    "_distributed_apply_gradients_fn",
    "_internal_apply_gradients",
    "_overwrite_model_variables_with_average_value",
    "_rms",
    "_update_model_variables_moving_average",
    "_update_step",
)
# Lists with a slot of each variable's shape. Every class has one of them.
_FULL_SLOTS = ("_velocities", "momentums", "_accumulators", "_accumulated_grads", "_m", "_v")


def is_built(optimizer: Any) -> bool:
    return getattr(optimizer, "_built", False)


def uses_dtensor(optimizer: Any) -> bool:
    return bool(optimizer._mesh or optimizer._run_with_dtensor)


def list_state_anew(optimizer: Any) -> None:
    """Keras 2 lists what checkpoints hold only once, which may be before the build."""
    vars(optimizer).pop("_coalesced_children", None)


def position(optimizer: Any, var: tf.Variable) -> int:
    try:
        return optimizer._index_dict[optimizer._var_key(var)]
    except KeyError:
        raise KeyError(
            f"The optimizer cannot recognize variable {var.name}, as it was built for others. "
            "Call `optimizer.build(variables)` with all of them before the first step."
        ) from None


def built_variables(optimizer: Any, candidates: Sequence[tf.Variable]) -> list[tf.Variable]:
    """In their order. The optimizer keeps only their keys."""
    by_key = {optimizer._var_key(var): var for var in candidates}
    if not optimizer._index_dict.keys() <= by_key.keys():
        raise ValueError("it is built with variables that are not the model's.")
    return [by_key[key] for key in sorted(optimizer._index_dict, key=optimizer._index_dict.get)]


def make_learning_rate(optimizer: Any, value: Any) -> None:
    optimizer._learning_rate = optimizer._build_learning_rate(value)


def learning_rate_source(optimizer: Any) -> Any:
    """The variable or schedule."""
    return optimizer._learning_rate


def refresh_learning_rate(optimizer: Any) -> None:
    optimizer._compute_current_learning_rate()


def decays(optimizer: Any, var: tf.Variable) -> bool:
    return optimizer._use_weight_decay(var)


def copy_exclusions(source: Any, target: Any) -> tuple[list[Any], list[str]]:
    """Returns them too: variables' keys, and patterns."""
    keys = list(getattr(source, "_exclude_from_weight_decay", ()))
    patterns = list(getattr(source, "_exclude_from_weight_decay_names", ()))
    target._exclude_from_weight_decay, target._exclude_from_weight_decay_names = keys, patterns
    return keys, patterns


def exclude_from_decay(optimizer: Any, variables: list[tf.Variable]) -> None:
    """These and no others."""
    optimizer._exclude_from_weight_decay = list(map(optimizer._var_key, variables))
    optimizer._exclude_from_weight_decay_names = []


def build_like(source: Any, target: Any) -> None:
    """For the same variables. Those are not kept, so slots of their shapes stand in for them."""
    slots = next(getattr(source, name) for name in _FULL_SLOTS if hasattr(source, name))
    target.engine.roster.stand_ins = set(range(len(slots)))
    target.build(list(slots))
    target._index_dict = dict(source._index_dict)


def strategy(optimizer: Any) -> Any:
    return optimizer._distribution_strategy


def nadam_product(optimizer: Any) -> tf.Variable:
    return optimizer._u_product


def replace_nadam_product(optimizer: Any, variable: tf.Variable) -> None:
    optimizer._u_product = variable


def adafactor_factors(optimizer: Any) -> list[tuple[tf.Variable, tf.Variable]]:
    return list(zip(optimizer._r, optimizer._c, strict=True))


def drop_missing_gradients(pairs: Any) -> list[Any]:
    """Warns of each None, and raises if all are."""
    return list(utils.filter_empty_gradients(pairs))


# Models.


def regularized(layer: Any) -> list[tuple[tf.Variable, Any]]:
    """Each of the layer's own variables that has a regularizer, with that."""
    return [pair for pair in map(_regularized_by, layer._callable_losses) if pair]


def _regularized_by(loss: Any) -> tuple[tf.Variable, Any] | None:
    inner: Any = loss.args[0] if isinstance(loss, functools.partial) and loss.args else None
    if getattr(getattr(inner, "func", None), "__name__", "") != "_loss_for_variable":
        return None
    return inner.args[0], inspect.getclosurevars(inner.func).nonlocals["regularizer"]


@contextlib.contextmanager
def replacing_regularizers(layers: Sequence[Any], replace: Callable[..., Any]) -> Iterator[None]:
    """Meanwhile a penalty is replace(layer, variable, regularizer), unless that gives None.

    It asks only when the losses are read, since a layer may be built in the meantime.
    """
    own = [(x, x._callable_losses) for x in layers if type(x._callable_losses) is not _Replaced]
    try:
        for layer, losses in own:
            vars(layer)["_callable_losses"] = _Replaced(losses, functools.partial(replace, layer))
        yield
    finally:
        for layer, losses in own:
            losses[:] = list.__iter__(layer._callable_losses)
            vars(layer)["_callable_losses"] = losses


class _Replaced(list[Any]):
    """A layer's callable losses. Whatever iterates over it gets them with `replace` applied."""

    def __init__(self, losses: list[Any], replace: Callable[..., Any]) -> None:
        super().__init__(losses)
        self.replace = replace

    def __iter__(self) -> Iterator[Any]:
        return (functools.partial(self._value, loss) for loss in super().__iter__())

    def _value(self, loss: Any) -> tf.Tensor:
        pair = _regularized_by(loss)
        found = loss.func(lambda: self.replace(*pair)) if pair else None
        return loss() if found is None else found


def store_optimizer_as_it_is(model: Any) -> None:
    """`compile` keeps a name that it got, and a `.keras` file would hold only that."""
    config = model._compile_config.config
    if isinstance(config["optimizer"], str | dict):
        config["optimizer"] = getattr(model.optimizer, "inner_optimizer", model.optimizer)


def is_building_by_a_call() -> bool:
    """Whether `Model.build` is calling a subclassed model on placeholders, which are floats."""
    return getattr(tf.compat.v1.get_default_graph(), "name", None) == "build_graph"
