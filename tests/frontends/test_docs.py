"""The manual's programs run. A fragment that cannot run by itself is fenced as `py` instead."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in PAGES if "```python" in page.read_text("utf-8")]


def run_snippets(text, folder):
    program = "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S))
    assert program
    if "import jax" in program:
        pytest.importorskip("jax")
    (folder / "snippets.py").write_text(program, "utf-8")
    subprocess.run([sys.executable, "snippets.py"], cwd=folder, check=True)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_snippets_run_in_order(page, tmp_path):
    run_snippets(page.read_text("utf-8"), tmp_path)


def test_the_contributors_examples_are_from_the_source():
    page = (ROOT / "docs" / "contributing.md").read_text("utf-8")
    files = [path for folder in ("include", "src", "python") for path in (ROOT / folder).rglob("*")]
    source = "".join(p.read_text("utf-8") for p in files if p.suffix in (".h", ".cpp", ".py"))
    examples = re.findall(r"```(?:cpp|py)\n(.*?)```", page, re.S)
    assert examples
    assert [text for text in examples if "".join(text.split()) not in "".join(source.split())] == []
