import operator
import re
import sys
import types
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import irl_cvx as irl

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_the_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, str(page), "exec"), vars(script))
    plt.close("all")


def test_the_readmes_links_lead_somewhere():
    targets = re.findall(r"\]\((docs/[^)#]+)", PAGES[0].read_text("utf-8"))
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_the_front_page_names_only_calls_that_exist():
    names = re.findall(r"`@?irl\.([\w.]+)", (ROOT / "docs" / "index.md").read_text("utf-8"))
    assert len(names) > 10
    assert all(callable(operator.attrgetter(name)(irl)) for name in names)
