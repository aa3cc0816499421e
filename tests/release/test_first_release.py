"""Programs that follow the first release's manual still run. The archive holds it unedited."""

import json
import runpy
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from PIL import Image

from backlit.fit import fit
from backlit.io import write_scene
from frontends.test_docs import run_snippets
from sample_scenes import torus

HERE = Path(__file__).parent
with tarfile.open(HERE / "0.1.0.tar.gz") as archive:
    FILES = {
        each.name: archive.extractfile(each).read().decode() for each in archive if each.isfile()
    }


def example(name, folder):
    (folder / "example.py").write_text(FILES[f"examples/{name}.py"], "utf-8")
    return runpy.run_path(str(folder / "example.py"))


@pytest.mark.slow
@pytest.mark.parametrize("page", [name for name, text in FILES.items() if "```python" in text])
def test_a_pages_snippets_run(page, tmp_path):
    run_snippets(FILES[page], tmp_path)


@pytest.mark.parametrize(
    "name", ["pose_estimation", "texture_recovery", "environment_recovery", "mesh_with_ellipsoids"]
)
def test_an_example_leaves_a_picture(name, tmp_path):
    example(name, tmp_path)["main"](size=32, steps=4, output=tmp_path / "picture.png")
    assert len(Image.open(tmp_path / "picture.png").getcolors(2**24)) > 50


def test_the_optax_example_lowers_its_loss(tmp_path):
    pytest.importorskip("optax")
    first, *_, last = example("fit_with_optax", tmp_path)["fit"](steps=20)
    assert last < first


@pytest.mark.parametrize("name", ["CMakeLists.txt", "fit_triangle.cpp"])
def test_the_cpp_example_that_ctest_runs_is_the_released_one(name):
    path = f"examples/cpp/{name}"
    assert (HERE.parents[1] / path).read_text("utf-8") == FILES[path]


@pytest.mark.slow
def test_the_commands_run(tmp_path):
    write_scene(tmp_path / "model.glb", torus())
    lines = FILES["docs/command-line.md"].splitlines()
    commands = [line.partition("#")[0].split() for line in lines if line.startswith("backlit ")]
    brief = {"info": [], "render": [], "fit": ["--steps", "2", "--size", "32"]}
    for command in (each for each in commands if each[1] in brief):
        subprocess.run(
            [sys.executable, "-m", *command, *brief[command[1]]], cwd=tmp_path, check=True
        )
    assert (tmp_path / "picture.png").is_file()
    assert (tmp_path / "out" / "scene.glb").is_file()


def test_metrics_keep_the_fields_of_version_1(tmp_path):
    write_scene(tmp_path / "model.glb", torus())
    fit("volumes", tmp_path / "model.glb", tmp_path, steps=1, size=16, device="cpu")
    old, new = (
        json.loads(p.read_text()) for p in (HERE / "metrics-1.json", tmp_path / "metrics.json")
    )
    assert new["version"] == old["version"]
    assert {key: type(new[key]) for key in old} == {key: type(old[key]) for key in old}
