"""Two replicas equal one device at the same global batch."""

import numpy as np
import pytest
import tensorflow as tf
from support.keras_training import CLASSES, Run, assert_same, fit, gradients, make_model, state_of
from support.reference import MANY_STEPS, wide

from tf_ops import optimizers


def assert_copies_agree(variables):
    for variable in variables:
        for copy in getattr(variable.value, "values", ()):
            np.testing.assert_array_equal(copy, variable.numpy())


OPTIONS = [
    {"clipnorm": 0.1, "weight_decay": 0.1},
    {"global_clipnorm": 0.1, "use_ema": True, "ema_overwrite_frequency": 2},
    {"clipvalue": 0.01, "gradient_accumulation_steps": 2},
    {"weight_decay": 0.1, "lazy": True},
]


@pytest.mark.sampled
@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: list(options)[-1])
def test_fit_with_each_option(strategy, options):
    with strategy.scope():
        model = make_model(optimizers.SGD(0.05, momentum=0.5, **options))
    one = make_model(optimizers.SGD(0.05, momentum=0.5, **options))
    assert_same(state_of(fit(model)), state_of(fit(one)), MANY_STEPS[tf.float32])
    assert_copies_agree(state_of(model))


def replica_step(strategy, run, edit=lambda replica, grads: grads):
    def step(grads):
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        share = 0.25 + 0.5 * tf.cast(replica, tf.float32)
        run.optimizer.apply(edit(replica, [tf.scalar_mul(share, g) for g in grads]), run.variables)

    return tf.function(lambda grads: strategy.run(step, [grads]), autograph=False)


@pytest.mark.sampled(8)
@pytest.mark.parametrize("name", CLASSES)
def test_custom_loop_with_each_class(strategy, name):
    with strategy.scope():
        run = Run(CLASSES[name](0.02, global_clipnorm=3.0))
    run.apply = replica_step(strategy, run)
    one = Run(CLASSES[name](0.02, global_clipnorm=3.0))
    assert_same(run.train(range(4)).state, one.train(range(4)).state, MANY_STEPS[tf.float32])
    assert_copies_agree(run.state)


def test_one_update_op_per_device_with_the_gradient_still_sparse(mirrored):
    with mirrored.scope():
        run = Run(optimizers.AdamW(clipnorm=1.0))
    graph = replica_step(mirrored, run).get_concrete_function(gradients(0)).graph
    updates = [op for op in graph.get_operations() if op.type.startswith("TfOps>ResourceApplyRule")]
    assert [(op.device[-5:], op.get_attr("sparse")) for op in updates] == [
        ("CPU:0", [0]),
        ("CPU:1", [0]),
    ]


def test_infinity_on_one_replica_makes_all_skip(strategy):
    def spoil_second(replica, grads):
        return [*grads[:-1], grads[-1] / (1 - tf.cast(replica, tf.float32))]

    with strategy.scope():
        run = Run(optimizers.LossScaleOptimizer(optimizers.Adam(), 8.0))
    before = [wide(variable) for variable in run.variables]
    replica_step(strategy, run, spoil_second)(gradients(0))
    assert_same(run.variables, before, 0)
    assert (run.optimizer.dynamic_scale.numpy(), run.optimizer.iterations.numpy()) == (4, 0)
    run.apply = replica_step(strategy, run)
    one = Run(optimizers.LossScaleOptimizer(optimizers.Adam(), 4.0))
    assert_same(run.train([1]).state, one.train([1]).state, MANY_STEPS[tf.float32])
    assert_copies_agree(run.state)
