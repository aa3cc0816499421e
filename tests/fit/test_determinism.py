import os
import warnings

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from backlit.fit import fit
from backlit.fit.determinism import deterministic_algorithms
from backlit.fit.kinds import TRAINERS
from sample_scenes import torus, write_capture


@pytest.mark.cuda
@pytest.mark.parametrize("kind", TRAINERS)
def test_two_fits_on_cuda_end_on_the_same_bits(tmp_path, kind):
    # Before 2.10, PyTorch looks at cuBLAS's setting only at the first product.
    torch.ones(2, 2, device="cuda") @ torch.ones(2, 2, device="cuda")
    capture = write_capture(tmp_path / "capture", torus())
    options = {"steps": 30, "batch": 2, "max_primitives": 600, "refine_poses": True}
    for name in "ab":
        fit(kind, capture, tmp_path / name, deterministic=True, device="cuda", **options)
    first, second = (load_file(tmp_path / name / "checkpoint.safetensors") for name in "ab")
    assert_close(first, second, rtol=0, atol=0)


def test_only_the_alert_about_cublas_is_let_pass(monkeypatch):
    monkeypatch.delenv("CUBLAS_WORKSPACE_CONFIG", raising=False)
    with warnings.catch_warnings(record=True) as said, deterministic_algorithms():
        assert os.environ["CUBLAS_WORKSPACE_CONFIG"] == ":4096:8"
        warnings.warn("this operation is not deterministic because it uses CuBLAS", stacklevel=1)
        with pytest.raises(UserWarning, match="put_"):
            torch.zeros(2).put_(torch.tensor([0, 0]), torch.tensor([1.0, 2]))
    assert (said, torch.are_deterministic_algorithms_enabled()) == ([], False)
