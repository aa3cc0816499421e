"""The manual's programs run. A fragment that cannot run by itself is fenced as `py` instead."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def program_in(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if program_in(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_snippets_run_in_order(page, tmp_path):
    program = program_in(page)
    if "import jax" in program:
        pytest.importorskip("jax")
    (tmp_path / "snippets.py").write_text(program, "utf-8")
    subprocess.run([sys.executable, "snippets.py"], cwd=tmp_path, check=True)


def test_the_contributors_examples_are_from_the_source():
    page = (ROOT / "docs" / "contributing.md").read_text("utf-8")
    files = [path for folder in ("include", "src", "python") for path in (ROOT / folder).rglob("*")]
    source = "".join(p.read_text("utf-8") for p in files if p.suffix in (".h", ".cpp", ".py"))
    examples = re.findall(r"```(?:cpp|py)\n(.*?)```", page, re.S)
    assert examples
    assert [text for text in examples if "".join(text.split()) not in "".join(source.split())] == []
