"""Every route of export gives a file that serves without tf_ops. One export holds all cases."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support.contexts import CASES, IDS, SPECS, TABLE, WIDTH, WITH_GRADIENT, X, slopes
from support.processes import ROOT, python
from support.reference import ONE_STEP, assert_close, wide
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

CLOSE = ONE_STEP[tf.float32]
# LiteRT has no built-in ops for a loop, nor for the bits of an int64.
BEYOND_LITE = ["nn.linear_cross_entropy", *(x for x in CASES if x.endswith(("IdMap", "Embedding")))]
FOR_LITE = [name for name in CASES if name not in BEYOND_LITE]


def side_by_side(results):
    return tf.concat([each[:, None] if each.shape.rank == 1 else each for each in results], 1)


def expected(names):
    return np.column_stack([CASES[name].formula(wide(TABLE), wide(X), IDS) for name in names])


class Everything(tf.Module):
    def __init__(self, names):
        self.tables, functions = zip(*(CASES[name].make() for name in names), strict=True)
        self.state = [function.state for function in functions]
        self.plain = lambda x, ids: side_by_side(function(x, ids) for function in functions)
        self.serve = tf.function(self.plain, input_signature=SPECS)


def trained_with(module):
    """Calls a function as training would, before the export."""
    with tf.GradientTape() as tape:
        result = module.serve(X, IDS)
    tape.gradient(result, module.tables)
    return module


def model_in(stock):
    names = [name for name, case in CASES.items() if stock.__name__ not in case.refuses]
    x, ids = (stock.Input([WIDTH], dtype=spec.dtype.name, name=spec.name) for spec in SPECS)
    results = [CASES[name].as_layer(stock)(ids, x) for name in names]
    columns = [stock.layers.Reshape([-1])(r) if len(r.shape) > 1 else r[:, None] for r in results]
    return stock.Model([x, ids], stock.layers.Concatenate()(columns)), names


def saved_model(path):
    module = Everything(CASES)
    tf.saved_model.save(module, path, module.serve)
    return expected(CASES)


def concrete_function_that_trained(path):
    module = trained_with(Everything(WITH_GRADIENT))
    tf.saved_model.save(module, path, module.serve.get_concrete_function())
    return expected(WITH_GRADIENT)


def endpoint_that_trained(path):
    module, archive = trained_with(Everything(WITH_GRADIENT)), keras.export.ExportArchive()
    archive.track(module)
    archive.add_endpoint("serving_default", module.serve)
    archive.write_out(path, verbose=False)
    return expected(WITH_GRADIENT)


def loaded_and_saved_again(path):
    first = f"{path}_first".replace("export_", "")
    saved_model(first)
    module = tf.saved_model.load(first)
    tf.saved_model.save(module, path, module.serve)
    return expected(CASES)


def function_for_xla(path):
    module = Everything(CASES)
    module.serve = tf.function(module.plain, input_signature=SPECS, jit_compile=True)
    tf.saved_model.save(module, path, module.serve)
    return expected(CASES)


def function_with_gradients(path):
    module = Everything(WITH_GRADIENT)

    @tf.function(input_signature=SPECS)
    def gradients(x, ids):
        with tf.GradientTape() as tape:
            tape.watch(x)
            result = module.plain(x, ids)
        return tf.concat(list(map(tf.convert_to_tensor, tape.gradient(result, [x, *tables]))), 0)

    tables, cases = list(module.tables), [CASES[name] for name in WITH_GRADIENT]
    tf.saved_model.save(module, path, gradients)
    table, x = wide(TABLE), wide(X)
    by_x = slopes(lambda x: sum(case.formula(table, x, IDS).sum() for case in cases), x)
    by_tables = [slopes(lambda t, c=case: c.formula(t, x, IDS).sum(), table) for case in cases]
    return np.concatenate([by_x, *by_tables])


def keras_3(path):
    model, names = model_in(keras)
    model.export(path, verbose=False)
    return expected(names)


def keras_2_save(path):
    model, names = model_in(tf_keras)
    model.save(path, save_format="tf")
    return expected(names)


def keras_2_export(path):
    model, names = model_in(tf_keras)
    model.export(path)
    return expected(names)


def session(path):
    names = [name for name, case in CASES.items() if case.function]
    with tf.Graph().as_default(), tf.compat.v1.Session() as running:
        inputs = {spec.name: tf.compat.v1.placeholder(spec.dtype, spec.shape) for spec in SPECS}
        result = Everything(names).plain(**inputs)
        running.run(tf.compat.v1.global_variables_initializer())
        tf.compat.v1.saved_model.simple_save(running, path, inputs, {"result": result})
    return expected(names)


def frozen_graph(path):
    module = Everything(WITH_GRADIENT)  # What is frozen cannot be written.
    graph = convert_variables_to_constants_v2(module.serve.get_concrete_function()).graph
    tf.io.write_graph(graph.as_graph_def(), "", f"{path}.pb", as_text=False)
    return expected(WITH_GRADIENT)


def lite(converter, path):
    tf.io.write_file(f"{path}.tflite", converter.convert())
    return expected(FOR_LITE)


def lite_from_concrete_function(path):
    module = Everything(FOR_LITE)
    functions = [module.serve.get_concrete_function()]
    return lite(tf.lite.TFLiteConverter.from_concrete_functions(functions, module), path)


def lite_from_saved_model(path):
    first = f"{path}_first".replace("export_", "")
    module = Everything(FOR_LITE)
    tf.saved_model.save(module, first, module.serve)
    return lite(tf.lite.TFLiteConverter.from_saved_model(first), path)


QUICK = [endpoint_that_trained, keras_3, session, lite_from_concrete_function]
OTHERS = [
    saved_model,
    concrete_function_that_trained,
    loaded_and_saved_again,
    function_for_xla,
    function_with_gradients,
    keras_2_save,
    keras_2_export,
    frozen_graph,
    lite_from_saved_model,
]


@pytest.mark.parametrize(
    "routes",
    [QUICK, *(pytest.param([route], marks=pytest.mark.full_only) for route in OTHERS)],
    ids=lambda routes: "-".join(route.__name__ for route in routes),
)
def test_export_serves_without_tf_ops(routes, tmp_path):
    wanted = {r.__name__: r(str(tmp_path / f"export_{r.__name__}")) for r in routes}
    np.savez(tmp_path / "inputs", x=X, ids=IDS)
    python(ROOT / "tests/support/serve.py", tmp_path)
    for name, values in wanted.items():
        assert_close(np.load(tmp_path / f"result_export_{name}.npy"), values, CLOSE, name)


@pytest.mark.full_only
@pytest.mark.parametrize("name", BEYOND_LITE)
def test_lite_needs_tensorflows_ops(name):
    module = Everything([name])
    functions = [module.serve.get_concrete_function()]
    first, converter = (
        tf.lite.TFLiteConverter.from_concrete_functions(functions, module) for _ in range(2)
    )
    with pytest.raises(Exception, match=r"Select TF ops|TF Select"):
        first.convert()
    converter.target_spec.supported_ops = [
        tf.lite.OpsSet.TFLITE_BUILTINS,
        tf.lite.OpsSet.SELECT_TF_OPS,
    ]
    assert b"FlexTfOps" not in converter.convert()


@pytest.mark.cpu_kernels
def test_loaded_export_runs_our_kernels_and_trains(tmp_path):
    from tensorflow.python.eager import context

    name = "nn.embedding_bag"
    module = Everything([name])
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    with context.collect_graphs(optimized=True) as graphs:
        assert_close(loaded.serve(X, IDS), expected([name]), CLOSE)
    assert "TfOps>ResourceEmbeddingBag" in {node.op for graph in graphs for node in graph.node}
    with tf.GradientTape() as tape:
        result = loaded.serve(X, IDS)
    slope = slopes(lambda table: CASES[name].formula(table, wide(X), IDS).sum(), wide(TABLE))
    assert_close(tf.convert_to_tensor(tape.gradient(result, loaded.tables[0])), slope, CLOSE)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", [name for name in WITH_GRADIENT if CASES[name].function])
def test_imported_graph_trains(name):
    with tf.Graph().as_default():
        tf.reduce_sum(CASES[name].make()[1](tf.constant(X), tf.constant(IDS)), name="total")
        exported = tf.compat.v1.train.export_meta_graph()
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as running:
        tf.compat.v1.train.import_meta_graph(exported)
        (table,) = tf.compat.v1.trainable_variables()
        (grad,) = tf.gradients(graph.get_tensor_by_name("total:0"), table)
        running.run(tf.compat.v1.global_variables_initializer())
        found = running.run(tf.convert_to_tensor(grad))
    slope = slopes(lambda table: CASES[name].formula(table, wide(X), IDS).sum(), wide(TABLE))
    assert_close(found, slope, CLOSE)


def test_graph_is_imported_by_the_process_that_traced_it():
    case = CASES["nn.sparse_softmax_cross_entropy_with_logits"]
    traced = tf.function(lambda: case.function(tf.constant(TABLE), X, IDS)).get_concrete_function()
    graph, names = traced.graph.as_graph_def(), [traced.outputs[0].name]
    imported = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph, {}, names), [])
    assert_close(imported()[0], case.formula(wide(TABLE), wide(X), IDS), CLOSE)
