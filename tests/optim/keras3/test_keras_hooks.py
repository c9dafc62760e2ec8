"""A twin is its stock class: in its type, its methods, and what a subclass may override."""

import inspect
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import cases
from support.cases import Case, every
from support.keras_training import assert_same
from support.reference import MANY_STEPS
from support.training import Training, gradients

from tf_ops import optimizers
from tf_ops.python.compat import private_keras

CLOSE = MANY_STEPS[tf.float32]
ALL_OPTIONS = cases.EMA | {"gradient_accumulation_steps": 2, "clipnorm": 1.0, "weight_decay": 0.1}
TWINS = [case for case in cases.classes("keras", twins=True) if "learning_rate" in case.parameters]
needs_muon = pytest.mark.skipif("Muon" in cases.NEWER, reason="this Keras has another Muon")


@every(cases.classes(twins=True))
def test_twin_is_a_subclass_of_its_stock_class(case):
    assert issubclass(case.cls, case.twin)


def methods_called(run):
    """Those of the optimizer that run, however deep, while it is built and takes two steps."""
    called = set()

    def watch(frame, event, _):
        if event == "call" and frame.f_locals.get("self") is run.optimizer:
            called.add(frame.f_code.co_name)

    sys.setprofile(watch)
    try:
        run.train(gradients(steps=2))
    finally:
        sys.setprofile(None)
    return {name for name in called if inspect.isfunction(getattr(type(run.optimizer), name, None))}


@every([*(case.changed(ALL_OPTIONS, "all") for case in TWINS), Case("keras", "LossScaleOptimizer")])
def test_every_method_of_stocks_step_is_called_or_watched(case):
    passed_by = methods_called(Training(case, stock=True)) - methods_called(Training(case))
    # The fused step calls the first three if they are overridden, and the others only query.
    known = {"lr_adjust", "zeropower_via_newtonschulz5", "_should_use_adamw"}
    known |= {"_overwrite_variable_with_gradient", "_overwrite_variables_directly_with_gradients"}
    known |= {"_get_current_learning_rate"}
    assert passed_by - known <= {*private_keras.STEP_HOOKS, *private_keras.LOSS_SCALE_HOOKS}


def subclassed(case, stock, **members):
    run = Training(case, stock)
    run.optimizer.__class__ = type("Mine", (type(run.optimizer),), members)
    run.dense = True
    return run.train(gradients(steps=6)).state


@pytest.mark.parametrize(
    "hook",
    [
        "assign_sub",
        "_backend_increment_gradient_accumulators",
        "_backend_reset_gradient_accumulators",
        "_backend_maybe_overwrite_model_variables",
        "_overwrite_model_variables_with_average_value",
    ],
)
def test_overridden_hook_has_its_effect(hook):
    case, members = Case("keras", "Adam", ALL_OPTIONS), {hook: lambda *_: None}
    with pytest.warns(UserWarning, match=f"overrides {hook}"):
        assert_same(subclassed(case, False, **members), subclassed(case, True, **members), CLOSE)


@needs_muon
@pytest.mark.parametrize(
    "members",
    [
        {"lr_adjust": lambda self, x: tf.tanh(3 * x)},
        {"zeropower_via_newtonschulz5": lambda self, x, steps: x / steps},
        {"_should_use_adamw": lambda self, variable: variable.name != "embeddings"},
    ],
    ids=lambda members: next(iter(members)),
)
def test_muon_calls_its_overridden_methods_in_the_fused_step(members):
    case = Case("keras", "Muon").usual()
    assert_same(subclassed(case, False, **members), subclassed(case, True, **members), CLOSE)


def test_muon_whose_rate_is_adjusted_to_zero_stays():
    class Still(optimizers.Muon):
        def lr_adjust(self, x):
            return 0 * x

    var = keras.Variable(np.ones([2, 2], "float32"))
    Still(0.1, weight_decay=None).apply([tf.eye(2)], [var])
    assert np.all(var.numpy() == 1)


def test_prodigy_refuses_a_step_for_each_variable():
    mine = type("Mine", (optimizers.Prodigy,), {"update_step": lambda *arguments: None})
    with pytest.raises(ValueError, match="`Prodigy` needs the fused step"):
        mine().apply([tf.ones([1])], [keras.Variable([1.0])])


@every(
    case.usual()
    for case in cases.classes("keras")
    if "learning_rate" in case.parameters and case.name != "Prodigy"
)
def test_keras_own_step_over_update_step_equals_the_fused_step(case):
    def update_step(self, gradient, variable, learning_rate):
        case.cls.update_step(self, gradient, variable, learning_rate)

    case = case.changed({"weight_decay": 0.125} | cases.EMA | {"lazy": False})
    case = case.changed({"use_ema": False}) if case.name == "LazyAdam" else case
    with pytest.warns(UserWarning, match="overrides update_step"):
        assert_same(
            subclassed(case, False, update_step=update_step), subclassed(case, False), CLOSE
        )


def test_keras_own_step_keeps_our_exclusions_and_schedule_of_decay():
    class Mine(optimizers.SGD):
        def update_step(self, gradient, variable, learning_rate):
            pass

    optimizer = Mine(1.0, weight_decay=lambda: 0.5)
    optimizer.exclude_from_weight_decay(var_names=["head/"])
    with keras.name_scope("head"):
        excluded = keras.Variable(1.0)
    other = keras.Variable(1.0)
    with pytest.warns(UserWarning, match="overrides update_step"):
        optimizer.apply([tf.ones([]), tf.ones([])], [excluded, other])
    assert (excluded.numpy(), other.numpy()) == (1, 0.5)


def test_loss_scaling_calls_an_overridden_apply_and_check_finite():
    class Doubled(optimizers.SGD):
        def apply(self, grads, trainable_variables=None):
            super().apply([2 * grad for grad in grads], trainable_variables)

    class Strict(optimizers.LossScaleOptimizer):
        def check_finite(self, grads):
            return tf.constant(False)

    for optimizer, hook, wanted in [
        (optimizers.LossScaleOptimizer(Doubled(0.25), 1.0), "apply", 0.5),
        (Strict(optimizers.SGD(0.25), 1.0), "check_finite", 1),
    ]:
        var = keras.Variable(1.0)
        with pytest.warns(UserWarning, match=f"{hook} is overridden"):
            optimizer.apply([tf.ones([])], [var])
        assert var.numpy() == wanted


@every([Case("legacy", "Adam"), Case("v1", "AdamOptimizer")])
def test_overridden_scatter_hook_has_its_effect(case):
    def result(stock):
        run = Training(case, stock)
        halve = lambda self, x, i, v: case.twin._resource_scatter_add(self, x, i, v / 2)  # noqa: E731
        run.optimizer.__class__ = type(
            "Mine", (type(run.optimizer),), {"_resource_scatter_add": halve}
        )
        return run.train(gradients(steps=3)).state

    with pytest.warns(UserWarning, match="overrides _resource_scatter_add"):
        assert_same(result(stock=False), result(stock=True), CLOSE)
