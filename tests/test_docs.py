"""The docs' code runs, their excerpts are the source's, and their links lead somewhere."""

import importlib.util
import re
import runpy

import pytest
from support.processes import ROOT, python

import tf_ops

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"(?:<!-- from (\S+) -->\n)?```(\w*)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    text, code = page.read_text(), ""
    blocks = BLOCK.findall(text)
    if "import keras_hub" in text and not importlib.util.find_spec("keras_hub"):
        # `make hub-check` runs the whole page. Its later part does without keras-hub.
        blocks = BLOCK.findall(text[text.index("## Other Keras models") :])
    for source, language, block in blocks:
        if source:
            assert block in (ROOT / source).read_text()
        elif language == "python":
            code += block
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text(code)
    if "Strategy(" in code:  # A process can have only one.
        python(tmp_path / "page.py")
    else:
        runpy.run_path("page.py")


def test_reference_has_every_public_name():
    text = (ROOT / "docs/api.md").read_text()
    namespaces = "optimizers keras2 legacy train nn losses layers metrics callbacks".split()
    modules = [tf_ops, *(getattr(tf_ops, name) for name in namespaces)]
    names = {name for module in modules for name in module.__all__}
    assert {name for name in names if not re.search(rf"[`.]{name}[`(]", text)} == set()


def test_guide_has_every_optimizer():
    text = (ROOT / "docs/optimizers.md").read_text()
    names = {name for name in tf_ops.optimizers.__all__ if name[0].isupper()} - {"Group"}
    assert {name for name in names if f"`{name}`" not in text} == set()
