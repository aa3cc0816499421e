"""Slow work on many files, side by side and with word of how far it has come."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

_T = TypeVar("_T")
_R = TypeVar("_R")

#: Is told a stage's name, how much of it is done, and how much there is; 0 if that is not known.
Stages = Callable[[str, int, int], None]


def in_parallel(
    function: Callable[[_T], _R], items: Sequence[_T], stage: str, stages: Stages | None
) -> list[_R]:
    pool, results = ThreadPoolExecutor(torch.get_num_threads()), []
    try:
        for result in pool.map(function, items):
            results.append(result)
            if stages is not None:
                stages(stage, len(results), len(items))
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C does not wait for the rest.
    return results
