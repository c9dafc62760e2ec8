"""Training one model with its head fused and without."""

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from support.reference import ONE_STEP, assert_close

CLASSES = 37  # No other axis has this size.


def cross_entropy(**options):
    return keras.losses.SparseCategoricalCrossentropy(from_logits=True, **options)


def compiled(make, rate=0.5, **settings):
    """With SGD, whose weights show the gradients as they are."""
    keras.utils.set_random_seed(0)
    model = make()
    model.compile(
        **{"optimizer": keras.optimizers.SGD(rate), "loss": cross_entropy(), "jit_compile": False}
        | settings
    )
    return model


def assert_trains_alike(
    make, x, y, weights=None, strategy=None, tolerance=ONE_STEP[tf.float32], **settings
):
    """Over three epochs, each of which ends in a short batch.

    Tracing takes most of the time. So the reference runs eagerly where it can, and the evaluation
    reads a dataset, whose batches have one signature.
    """
    results, eager = [], not (strategy or settings.get("jit_compile"))
    data = tf.data.Dataset.from_tensor_slices((x, y) if weights is None else (x, y, weights))
    for prepare, own in ((tf_ops.fuse_head, {}), (lambda model: model, {"run_eagerly": eager})):
        with (strategy or tf.distribute.get_strategy()).scope():
            model = prepare(compiled(make, **own | settings))
        arguments = {"sample_weight": weights, "batch_size": 8, "verbose": 0}
        history = model.fit(x, y, epochs=3, shuffle=False, **arguments).history
        scores = model.evaluate(data.batch(8), return_dict=True, verbose=0)
        figures = {name: [*values, scores[name]] for name, values in history.items()}
        results.append((figures, np.concatenate([np.ravel(w) for w in model.get_weights()])))
    (ours, our_weights), (stock, stock_weights) = results
    assert list(ours) == list(stock)
    assert stock["loss"][-1] < stock["loss"][0]
    for name in stock:
        assert_close(ours[name], stock[name], tolerance, name)
    assert_close(our_weights, stock_weights, tolerance)


def assert_steps_alike(make, x, y, weights=None, **settings):
    """One eager step of training and one of testing, which cost a fraction of a `fit`."""
    data = tuple(tf.constant(each) for each in (x, y, weights) if each is not None)
    results = []
    for prepare in (tf_ops.fuse_head, lambda model: model):
        model = prepare(compiled(make, **settings))
        model(data[0])
        figures = [*model.train_step(data).values(), *model.test_step(data).values()]
        results.append([*figures, np.concatenate([np.ravel(w) for w in model.get_weights()])])
    for ours, stock in zip(*results, strict=True):
        assert_close(ours, stock, ONE_STEP[tf.float32])


def formed_logits(model, data):
    """The tensors of a training and a test step that have a number for each token and class."""
    data = tf.nest.map_structure(tf.constant, data)
    steps = tf.function(lambda: (model.train_step(data), model.test_step(data)))
    outputs = [
        out for op in steps.get_concrete_function().graph.get_operations() for out in op.outputs
    ]
    return [out for out in outputs if out.shape == [*data[1].shape, CLASSES]]
