"""The examples in the members' docstrings run, and give what they show."""

import doctest
import importlib

import pytest

from support import ROOT

WITH_EXAMPLES = [path for path in sorted((ROOT / "members").rglob("*.py")) if ">>>" in path.read_text("utf-8")]


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_examples(path):
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    results = doctest.testmod(module)
    assert results.attempted > 0
    assert results.failed == 0
