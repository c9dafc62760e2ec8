"""One binary for every CPU, and the same bits from any number of threads."""

import subprocess
from collections import defaultdict

import pytest
from support.processes import ROOT, python

from tf_ops.python.runtime import library

WHOLE_FILES = [
    "tests/kernels/test_rules.py",
    "tests/kernels/test_raw_ops.py",
    "tests/nn/test_cross_entropy.py",
]
MAIN_TESTS = [
    "tests/kernels/test_rules.py::test_dense_step_follows_the_formula",
    "tests/kernels/test_rules.py::test_sparse_loops_at_their_edges",
    "tests/nn/test_cross_entropy.py::test_loss_and_gradient_follow_the_formula",
]
OTHER_LOOPS = [
    "tests/nn/retrieval/test_retrieval_losses.py::test_in_batch_loss_equals_the_formula",
    "tests/nn/retrieval/test_ranks.py::test_label_rank_equals_numpy",
    "tests/nn/test_embedding.py::test_drawn_bags_equal_numpy",
    "tests/optim/custom/test_custom_rules.py::test_random_expressions_agree_with_tensorflow",
    "tests/optim/keras3/test_compact_state.py::test_rounding_is_unbiased",
    "tests/optim/keras3/test_compact_state.py::test_rounding_to_float16_is_unbiased",
]


@pytest.mark.parametrize("isa", [isa for isa in library.SUPPORTED_ISAS if isa != library.ISA])
def test_parity_holds_on_the_other_instruction_sets(isa, full):
    script = (
        "import sys, pytest; from tf_ops.python.runtime import library;"
        "assert library.ISA == sys.argv[1];"
        "sys.exit(pytest.main(sys.argv[2:]))"
    )
    selection = ["-q", "-x", "-p", "no:cacheprovider", "-k", "not xla and not gpu and not session"]
    selection += ["--full", *WHOLE_FILES] if full else MAIN_TESTS
    python("-c", script, isa, *selection, *OTHER_LOOPS, TF_OPS_ISA=isa)


def test_unknown_instruction_set_is_refused():
    result = python("-c", "import tf_ops", check=False, TF_OPS_ISA="mmx")
    assert "ImportError: TF_OPS_ISA=mmx is not an instruction set" in result.stderr


def test_no_code_is_shared_with_an_instruction_set():
    """The linker keeps one copy of a weak symbol, and might choose the one with AVX in it."""
    owners = defaultdict(set)
    for path in (ROOT / "build/native").rglob("*.o"):
        isa = path.suffixes[0][1:] if len(path.suffixes) == 2 else "baseline"
        symbols = subprocess.run(["nm", path], capture_output=True, text=True, check=True).stdout
        for line in symbols.splitlines():
            if " W " in line:
                owners[line.split()[-1]].add(isa)
    assert set(library.SUPPORTED_ISAS) <= set().union(*owners.values())
    assert [symbol for symbol, isas in owners.items() if len(isas) > 1] == []


def test_bits_do_not_depend_on_the_number_of_threads():
    one, five = (
        python("tests/support/digest.py", TF_NUM_INTRAOP_THREADS=threads).stdout
        for threads in ("1", "5")
    )
    assert one
    assert one == five
