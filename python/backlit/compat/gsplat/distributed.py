"""The launcher that gsplat's example trainer ends with."""

import os
import warnings
from collections.abc import Callable
from typing import Any

import torch


def cli(fn: Callable[[int, int, int, Any], object], args: Any, verbose: bool = False) -> bool:
    """Calls `fn(local_rank, world_rank, world_size, args)` as the only rank.

    gsplat starts a rank for each GPU, to share a scene out with `rasterization(distributed=True)`.
    backlit keeps a scene on one GPU.
    """
    if (ranks := int(os.getenv("OMPI_COMM_WORLD_SIZE", "1"))) > 1:
        raise RuntimeError(
            f"backlit's gsplat runs one rank, and these {ranks} would overwrite each other's "
            "results; start the program without mpirun"
        )
    if (gpus := torch.cuda.device_count()) > 1:
        warnings.warn(
            f"backlit's gsplat uses the first of the {gpus} GPUs; choose it with "
            "CUDA_VISIBLE_DEVICES, and give the settings for one GPU",
            stacklevel=2,
        )
    fn(0, 0, 1, args)
    return True
