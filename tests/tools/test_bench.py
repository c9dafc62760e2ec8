"""The benchmark runs. Its times mean nothing here."""

import json

import pytest
from support.processes import python
from support.sampling import covering

from tf_ops.python.tools.bench import chart
from tf_ops.python.tools.bench.run import all_rows

NAMES = [row.name for row in all_rows()]
MODELS = [name for name in NAMES if "fit" in name or "dlrm" in name]
WORDS = {name: set(name.replace(",", "").split()) for name in NAMES}


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(covering(WORDS, 6), id="sample"),
        pytest.param(MODELS, id="models", marks=pytest.mark.full_only),
        pytest.param(sorted({*NAMES} - {*MODELS}), id="parts", marks=pytest.mark.full_only),
    ],
)
def test_rows_run_at_a_tiny_size(names, tmp_path):
    file = tmp_path / "figures.json"
    python(
        "-m", "tf_ops", "bench", "--seconds", 1e-3, "--json", file, *names, TF_OPS_BENCH_TINY="1"
    )
    report = json.loads(file.read_text())
    assert report["processor"] in report["setting"]
    rows = {row["name"]: row["contestants"] for row in report["rows"]}
    assert all(rows[name]["tf_ops"]["seconds"] > 0 for name in names)


def test_rows_have_distinct_names_and_the_chart_knows_them():
    assert len(set(NAMES)) == len(NAMES)
    assert {name for rows in chart.PANELS.values() for name in rows} <= set(NAMES)
