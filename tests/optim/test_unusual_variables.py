"""Variables and gradients that the twins take, though few programs have them."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import cases
from support.cases import Case, every
from support.keras_training import assert_same
from support.reference import ONE_STEP, wide

import tf_ops
from tf_ops import optimizers

CLOSE = ONE_STEP[tf.float32]
DESCENTS = [
    Case(front, name, {"learning_rate": 0.1})
    for front, name in [("keras", "SGD"), ("legacy", "SGD"), ("v1", "GradientDescentOptimizer")]
]
# Stock makes the slots of these three from a fixed shape.
FIXED = ("AdagradDAOptimizer", "FtrlOptimizer", "ProximalAdagradOptimizer")
WITH_ANY_SHAPE = [case for case in cases.classes("v1") if case.name not in FIXED]


def new(case, stock=False):
    return case.make(stock, tf.Variable(0, dtype=tf.int64))


@pytest.mark.parametrize("shape", [tf.TensorShape(None), [None, 2]], ids=str)
@pytest.mark.parametrize("traced", [False, True], ids=["eager", "function"])
@every([*DESCENTS, DESCENTS[0].changed({"clipnorm": 1.0, "weight_decay": 0.5}), *WITH_ANY_SHAPE])
def test_variable_of_no_fixed_shape(case, traced, shape):
    def result(shape):
        var, optimizer = tf.Variable(tf.ones([3, 2]), shape=shape), new(case)

        def step(grad):
            optimizer.apply_gradients([(grad, var)])

        step(tf.ones([3, 2]))
        sparse = tf.IndexedSlices(tf.ones([2, 2]), tf.constant([2, 2]))
        (tf.function(step, autograph=False) if traced else step)(sparse)
        return [var]

    assert_same(result(shape), result([3, 2]), CLOSE)


@pytest.mark.parametrize("ids", [2, [[2, 0], [0, 1]]], ids=["scalar", "matrix"])
@every(
    [
        *cases.classes(),
        DESCENTS[0].changed({"clipnorm": 1.0}),
        DESCENTS[1].changed({"clipnorm": 1.0}),
    ]
)
def test_slices_with_indices_of_any_rank(case, ids, random):
    values = np.float32(random.normal(size=(*np.shape(ids), 2)))

    def result(values, ids):
        var = tf.Variable(tf.ones([4, 2]))
        new(case).apply_gradients([(tf.IndexedSlices(tf.constant(values), tf.constant(ids)), var)])
        return [var]

    assert_same(result(values, ids), result(values.reshape(-1, 2), np.ravel(ids)), 0)


def test_indices_of_unknown_rank_and_of_the_wrong_shape(backend):
    var, optimizer = tf.Variable(tf.ones([3, 1])), optimizers.SGD(0.25)
    optimizer.build([var])
    signature = [tf.TensorSpec(None), tf.TensorSpec(None, tf.int32)]

    @tf.function(input_signature=signature, jit_compile=backend.xla)
    def step(values, ids):
        optimizer.apply([tf.IndexedSlices(values, ids)])

    step(tf.ones([1, 2, 1]), [[2, 2]])
    np.testing.assert_array_equal(var, [[1], [1], [0.5]])
    with pytest.raises(tf.errors.InvalidArgumentError, match="differ in shape"):
        optimizer.apply([tf.IndexedSlices(tf.ones([2, 1, 1]), tf.constant([[2, 2]]))])


@pytest.mark.filterwarnings("ignore:Gradients do not exist")
@pytest.mark.parametrize(
    "options", [cases.EMA, {"use_ema": True}, {"gradient_accumulation_steps": 2}], ids=str
)
def test_integer_weight_without_a_gradient(options):
    def result(module):
        weight, counts = keras.Variable([1.0]), keras.Variable([5, 1000], dtype="int32")
        optimizer = module.SGD(0.1, **options)
        for _ in range(4):
            counts.assign_add([0, 500])
            optimizer.apply([tf.ones([1]), None], [weight, counts])
        optimizer.finalize_variable_values([weight, counts])
        return [weight, counts, *optimizer.variables]

    assert_same(result(optimizers), result(keras.optimizers), CLOSE)


def complex_step(optimizer, variables, sparse):
    grad = tf.constant([6 + 4j], tf.complex64)
    grad = tf.IndexedSlices(tf.tile(grad / 2, [2]), tf.constant([0, 0])) if sparse else grad
    optimizer.apply_gradients(zip([tf.ones([1]), grad], variables, strict=True))
    return np.concatenate([variable.numpy() for variable in variables])


def real_and_complex():
    return [tf.Variable([1.0]), tf.Variable([3 + 2j], dtype=tf.complex64, name="phase")]


@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
@every(DESCENTS)
def test_twin_hands_a_complex_variable_to_stock_and_warns_once(case, sparse):
    optimizer, variables = new(case), real_and_complex()
    with pytest.warns(UserWarning, match="phase:0 has dtype complex64") as caught:
        np.testing.assert_allclose(
            complex_step(optimizer, variables, sparse), [0.9, 2.4 + 1.6j], CLOSE
        )
        np.testing.assert_allclose(
            complex_step(optimizer, variables, sparse), [0.8, 1.8 + 1.2j], CLOSE
        )
    assert len(caught) == 1


@pytest.mark.filterwarnings("ignore:.*has dtype complex64")
@every(cases.classes(twins=True))
def test_complex_variable_works_wherever_it_does_in_stock(case):
    def result(stock):
        try:
            return complex_step(new(case, stock), real_and_complex(), sparse=False)
        except (tf.errors.OpError, TypeError, ValueError, AttributeError) as error:
            return type(error)

    ours, wanted = result(stock=False), result(stock=True)
    if isinstance(wanted, type):
        assert isinstance(ours, type) or case.name == "Muon"  # Which needs no `path` here.
    else:
        np.testing.assert_allclose(ours, wanted, CLOSE)


@every([*cases.classes(twins=False), Case("keras", "Adam").changed({"lazy": True})])
def test_other_classes_refuse_a_complex_variable_before_any_write(case):
    variables = real_and_complex()
    with pytest.raises(ValueError, match=r"phase:0.* dtype complex64"):
        complex_step(new(case), variables, sparse=False)
    assert variables[0].numpy() == 1


def test_scatter_add_hands_a_complex_variable_to_stock():
    with pytest.warns(UserWarning, match="stock's scatter_add runs"):
        assert tf_ops.scatter_add(real_and_complex()[1], [0, 0], [1j, 1j]).numpy() == 3 + 4j


@pytest.mark.parametrize("dtype", [tf.bfloat16, tf.float16])
def test_narrow_gradient_is_widened_inside_the_op(dtype):
    var, optimizer = tf.Variable(tf.ones([77])), optimizers.SGD(0.5, clipnorm=100.0)
    optimizer.build([var])
    step = tf.function(lambda grad: optimizer.apply([grad]))
    step(tf.ones([77], dtype))
    assert set(wide(var)) == {0.5}
    ops = step.get_concrete_function(tf.ones([77], dtype)).graph.get_operations()
    assert [op.type for op in ops for out in op.outputs if out.shape == [77]] == ["Placeholder"]
