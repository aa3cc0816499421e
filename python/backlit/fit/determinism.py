"""PyTorch's deterministic mode, in a form that every supported release accepts on CUDA."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def deterministic_algorithms() -> Iterator[None]:
    """Inside, an operation that has no deterministic algorithm raises an error.

    Before 2.10, PyTorch counts matrix products among those unless `CUBLAS_WORKSPACE_CONFIG` was set
    before the process's first one, which a caller may long since have made. The setting matters
    only between streams, and a fit uses one. So that alert alone is let pass.
    """
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    was_on = torch.are_deterministic_algorithms_enabled()
    warned_only = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*does not have a deterministic implementation")
            warnings.filterwarnings("ignore", ".*not deterministic because it uses CuBLAS")
            yield
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=warned_only)
