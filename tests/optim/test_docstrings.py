"""Every optimizer's docstring has the formula, arguments, an example that runs, and the paper."""

import doctest
import re

from support import cases


@cases.every(cases.classes())
def test_docstring(case):
    text = case.cls.__doc__
    assert re.search(
        r"(?s)\nFormula.*[-+/]?= .*\nArgs:\n.*\nExample:\n.*\nPaper:\n.*\d{4}\.$", text
    )
    assert [name for name in case.parameters if f"\n    {name}: " not in text] == []
    assert "As in stock." not in text
    assert f"tf_ops.{cases.OURS[case.front].__name__.split('.')[-1]}.{case.name}(" in text
    example = doctest.DocTestParser().get_doctest(text, {}, str(case), None, None)
    assert tuple(doctest.DocTestRunner().run(example)) == (0, 5)
