"""Programs and files made with a released version keep working."""

import inspect
import json
import pickle
import pkgutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from google.protobuf import text_format
from support.reference import ONE_STEP, assert_close, wide
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.framework import op_def_registry

from released import contents, surface
from tf_ops.python.runtime.library import RULES
from tf_ops.python.tools.cli.main import make_parser

VERSIONS = sorted(Path(__file__).parent.glob("version_*"))
every_version = pytest.mark.parametrize("version", VERSIONS, ids=lambda folder: folder.name)
LAST_PLACE = {"bfloat16": 2.0**-7, "float16": 2.0**-10}  # One unit there.
ROUNDED_TO_NEAREST = "bfloat16.keras bfloat16 float16.keras keras2_bfloat16".split()
# The files come from the newest Keras, whose own classes store these. An older one refuses them.
NEWER_KEYS = {
    keras.layers.Dense: ["quantization_config"],
    keras.layers.Embedding: ["quantization_config"],
    keras.layers.InputLayer: ["optional"],
    keras.initializers.GlorotUniform: ["input_axes", "output_axes"],
    tf_keras.layers.InputLayer: ["optional"],
}


@pytest.fixture(autouse=True)
def stock_reads_newer_configs(monkeypatch):
    def without(keys, from_config):
        def read(cls, config):
            assert not any(map(config.get, keys))
            return from_config(cls, {key: config[key] for key in config if key not in keys})

        return classmethod(read)

    for cls, keys in NEWER_KEYS.items():
        if unknown := set(keys) - set(inspect.signature(cls.__init__).parameters):
            monkeypatch.setattr(cls, "from_config", without(unknown, cls.from_config.__func__))


def recorded(version, name):
    return json.loads((version / f"{name}.json").read_text())


def breaks_in_signature(old, new):
    """The parameters that a call which fits the old ones could trip over."""
    before, after = ([p for p in each if p[0] not in ":*"] for each in (old, new))
    moved = [p for i, p in enumerate(before) if after[i : i + 1] != [p]]
    stars = [{p.count("*") for p in each if p[0] == "*"} for each in (old, new)]
    if 1 in stars[0]:  # A new positional parameter would take what *args took.
        moved += after[len(before) :]
    lost = [p for p in old if p[0] == ":" and p not in new and p[1:] not in new]
    required = [p for p in new if p[0] != "*" and "=" not in p and not {p, f":{p}"} & set(old)]
    return moved + lost + required + ["*" * count for count in stars[0] - stars[1]]


def breaks_in_op(old, new):
    found = [
        field
        for field in ("input_arg", "output_arg", "is_stateful")
        if getattr(old, field) != getattr(new, field)
    ]
    now = {attr.name: attr for attr in new.attr}
    for before in old.attr:
        after = now.pop(before.name, op_def_pb2.OpDef.AttrDef())
        allowed = [{*a.allowed_values.list.type, *a.allowed_values.list.s} for a in (before, after)]
        if (
            (before.type, before.default_value) != (after.type, after.default_value)
            or after.minimum > before.minimum
            or (allowed[1] and not allowed[1] >= allowed[0])
            or (allowed[1] and not allowed[0])
        ):
            found.append(before.name)
    return found + [name for name, attr in now.items() if not attr.HasField("default_value")]


def with_stocks_default_name(parameters, value):
    """A twin has stock's default `name`, which differs between versions of Keras."""
    stock = getattr(keras.optimizers, getattr(value, "__name__", ""), None)
    if not (inspect.isclass(stock) and value.__init__ is stock.__init__):
        return parameters
    default = inspect.signature(stock).parameters.get("name")
    return [str(default) if each == "name=None" else each for each in parameters]


@every_version
def test_every_name_takes_the_calls_that_it_took(version):
    breaks = {}
    for name, old in recorded(version, "signatures").items():
        value = pkgutil.resolve_name(name)
        if old is not None:
            old = with_stocks_default_name(old, value)
            breaks[name] = breaks_in_signature(old, surface.parameters(value))
    assert {name: found for name, found in breaks.items() if found} == {}


@every_version
def test_every_op_takes_the_nodes_that_it_took(version):
    ops = text_format.Parse((version / "ops.pbtxt").read_text(), op_def_pb2.OpList()).op
    now = {op.name: op for op in surface.ops().op}
    breaks = {op.name: breaks_in_op(op, now[op.name]) for op in ops}
    assert {name: found for name, found in breaks.items() if found} == {}


@every_version
def test_every_rule_keeps_its_slots_and_hyperparameters(version):
    now = surface.rules(RULES)
    for name, old in recorded(version, "rules").items():
        assert now[name] == old, name


@every_version
def test_every_command_keeps_its_flags(version):
    now = surface.commands(make_parser())
    for name, words in recorded(version, "commands").items():
        assert set(words) <= set(now[name]), name


def arrays(path, name):
    with np.load(path) as results:
        return [results[key] for key in results if key.startswith(f"{name}/")]


def assert_as_recorded(state, expected, rounds_alike=True):
    for i, (actual, wanted) in enumerate(zip(state, expected, strict=True)):
        if actual.dtype.name in LAST_PLACE:
            # A value can round the other way only if the last bits of its float32 form decide:
            # one in about 2**15.
            assert np.sum(wide(actual) != wanted) <= 1 or not rounds_alike, i
            assert_close(actual, wanted, LAST_PLACE[actual.dtype.name], f"array {i}")
        else:
            assert_close(actual, wanted, ONE_STEP[tf.float32], f"array {i}")


def assert_goes_on_by_the_papers_algorithm(run):
    """ScheduleFreeAdamW's stored weights are the average x, and each stored step counts alike."""
    optimizer = run.optimizer
    averages = [wide(weight) for weight in run.state()[: len(optimizer.variables) // 2 - 1]]
    run.step()
    optimizer.eval()
    # bfloat16 rounds z after the step has used it.
    tolerance = LAST_PLACE["bfloat16"] if optimizer.state_dtype else ONE_STEP[tf.float32]
    for now, x, z in zip(run.state(), averages, optimizer.variables[2::2], strict=False):
        assert_close(now, x + (wide(z) - x) / int(optimizer.iterations), tolerance)


def tier(version, stored):
    """`make test` opens each kind of file as the first version that has it wrote it."""
    earlier = VERSIONS[: VERSIONS.index(version)]
    is_repeat = any(stored in contents.FILES[each.name] for each in earlier)
    return [pytest.mark.full_only] if is_repeat else []


@pytest.mark.filterwarnings("ignore:.*still pooled id 0", "ignore:.*saved with `lazy=True`")
@pytest.mark.filterwarnings("error:Skipping variable loading")
@pytest.mark.parametrize(
    ("version", "stored"),
    [
        pytest.param(
            version, stored, id=f"{version.name}-{stored.name}", marks=tier(version, stored)
        )
        for version in VERSIONS
        for stored in contents.FILES[version.name]
    ],
)
def test_stored_file_opens_whole_and_gives_the_same_next_step(version, stored):
    run = stored.open(version / "files" / stored.name)
    if version.name != "version_1":  # Which recorded only the next step.
        assert_as_recorded(run.as_opened(), arrays(version / "opened.npz", stored.name))
    if "free" in stored.name:
        assert_goes_on_by_the_papers_algorithm(run)
        return
    expected = arrays(version / "next_step.npz", stored.name)
    # The noise of stochastic rounding is not promised, so a 16-bit value may differ by one unit.
    assert_as_recorded(run.after_next_step(), expected, rounds_alike=False)
    assert stored.name != "stochastic.keras" or run.optimizer.rounding_seed == 3


@pytest.mark.parametrize("name", ROUNDED_TO_NEAREST)  # A legacy optimizer has no such option.
def test_16_bit_weights_take_their_old_step_without_stochastic_rounding(name):
    (stored,) = (each for each in contents.VERSION_2 if each.name == name)
    run = stored.open(VERSIONS[1] / "files" / name)
    run.optimizer.stochastic_rounding = False
    assert_as_recorded(run.after_next_step(), arrays(VERSIONS[1] / "next_step.npz", name))


@every_version
def test_no_stored_file_is_left_out(version):
    with np.load(version / "next_step.npz") as results:
        names = {key.partition("/")[0] for key in results}
    assert sorted(names) == sorted(stored.name for stored in contents.FILES[version.name])


@pytest.mark.parametrize("version", VERSIONS[1:], ids=lambda folder: folder.name)
def test_pickled_classes_and_functions_are_the_public_ones(version):
    found = pickle.loads((version / "names.pickle").read_bytes())
    assert "tf_ops.keras2.Adam" in found
    assert [name for name, value in found.items() if value is not pkgutil.resolve_name(name)] == []


# A class or function of each module that version 1's pickles name.
PICKLED = {
    "optimizers": """keras3.addons.LazyAdam keras3.fuse.fuse keras3.layerwise.Lamb keras3.muon.Muon
        keras3.loss_scale.LossScaleOptimizer keras3.rowwise.RowwiseAdagrad keras3.twins.Adam
        keras3.schedule_free.ScheduleFreeAdamW""",
    "legacy": "keras2.addons.AdamW keras2.twins.SGD",
    "train": """v1.adam_family.NadamOptimizer v1.bert.LAMBOptimizer v1.sign.AddSignOptimizer
        v1.twins.AdamOptimizer v1.weight_decay.AdamWOptimizer""",
    "losses": "keras3.losses.CategoricalCrossentropy",
    "nn": """cross_entropy.softmax_cross_entropy_with_logits
        linear_cross_entropy.linear_cross_entropy""",
    "state_ops": "scatter.scatter_add",
}


@pytest.mark.parametrize("public", PICKLED)
def test_names_in_version_1s_pickles_lead_to_the_public_ones(public):
    for module, _, name in (old.rpartition(".") for old in PICKLED[public].split()):
        found = pickle.loads(f"ctf_ops.python.{module}\n{name}\n.".encode())
        assert found is pkgutil.resolve_name(f"tf_ops.{public}.{name}")


@pytest.mark.parametrize("name", ["graph_pooled.meta", "pooled_saved_model/saved_model.pb"])
def test_stored_graphs_hold_the_lookup_and_the_head(name):
    graph = (VERSIONS[1] / "files" / name).read_bytes()
    ops = ["EmbeddingBag", "ResourceEmbeddingBag", "EmbeddingBagGrad", "CrossEntropyGradV2"]
    ops += ["ResourceEmbeddingBagWeightsGrad", "CrossEntropyV2"]
    assert [op for op in ops if f"TfOps>{op}\x12".encode() not in graph] == []


def test_surface_holds_only_what_the_pages_show():
    shown = surface.Shown(
        "Lamb needs `make build`, `ScatterAdd*`, `bench --json` and\n"
        "```python\ntf_ops.optimizers.SWA(inner).assign_average_vars(weights)\n```\n"
        "<!-- from adam.py -->\n```python\nAdam.get_config\n```\n"
    )
    assert set(surface.signatures(shown)) == {
        "tf_ops.optimizers",
        "tf_ops.optimizers.SWA",
        "tf_ops.optimizers.SWA.assign_average_vars",
        "tf_ops.legacy.SWA",
        "tf_ops.legacy.SWA.assign_average_vars",
        "tf_ops.raw_ops.ScatterAdd",
        "tf_ops.python.gen_state_ops.scatter_add",
    }
    assert surface.commands(make_parser(), shown)["bench"] == ["--json"]


@pytest.mark.parametrize(
    ("new", "is_break"),
    [
        (lambda a, b=1, d=0, *, c=2, e=3, **options: 0, False),
        (lambda a, b=1, c=2, **kwargs: 0, False),
        (lambda a, b=2, *, c=2, **kwargs: 0, True),
        (lambda b=1, a=0, *, c=2, **kwargs: 0, True),
        (lambda a, b=1, *, c=2: 0, True),
        (lambda a, b=1, *, c=2, d, **kwargs: 0, True),
        (lambda a, b=1, **kwargs: 0, True),
    ],
)
def test_check_of_signatures_tells_breaks_from_growth(new, is_break):
    old = surface.parameters(lambda a, b=1, *, c=2, **kwargs: 0)
    assert bool(breaks_in_signature(old, surface.parameters(new))) == is_break


def test_check_of_ops_tells_breaks_from_growth():
    old, new = (op_def_registry.get("TfOps>ResourceScatterAdd"), op_def_pb2.OpDef())
    new.CopyFrom(old)
    new.attr.add(name="optional", type="bool").default_value.b = False
    assert breaks_in_op(old, new) == []
    new.attr.add(name="required", type="bool")
    del new.attr[0].allowed_values.list.type[0]
    del new.input_arg[-1]
    assert breaks_in_op(old, new) == ["input_arg", "dtype", "required"]
