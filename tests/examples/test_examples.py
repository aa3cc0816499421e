import re
import runpy
from pathlib import Path

import pytest
from PIL import Image

from backlit.demo import demo

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "steps", "share_left"),
    [
        ("pose_estimation", 80, 0.05),
        ("texture_recovery", 64, 0.8),
        ("environment_recovery", 80, 0.5),
        ("shape_from_distances", 60, 0.1),
        ("pose_by_gauss_newton", 10, 0.005),
        ("material_recovery", 100, 0.5),
        ("mesh_prediction", 60, 0.5),
        ("mesh_with_ellipsoids", 60, 0.4),
    ],
)
def test_an_example_lowers_its_error_and_leaves_a_picture(
    tmp_path, capsys, name, steps, share_left
):
    main = runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]
    main(size=48, steps=steps, output=tmp_path / "picture.png")
    first, last = map(float, re.search(r"([\d.]+) -> ([\d.]+)", capsys.readouterr().out).groups())
    assert last < share_left * first
    assert len(Image.open(tmp_path / "picture.png").getcolors(2**24)) > 100


def test_the_demo_leaves_a_before_and_after_picture(tmp_path, capsys):
    demo(tmp_path, steps=40, size=48, device="cpu")
    assert float(re.search(r"([\d.]+) dB", capsys.readouterr().out)[1]) > 20
    assert Image.open(tmp_path / "before-after.png").width == 1200
