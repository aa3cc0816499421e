"""NumPy's `.npy` files of plain numbers."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from backlit.io.files import size_of


def read_npy(path: Path) -> NDArray[Any]:
    """Mapping the file checks its header against its size, and never unpickles."""
    size_of(path)
    try:
        array = open_memmap(path, mode="r")
    except OSError:
        raise
    except Exception as error:  # A damaged header fails in NumPy, or in Python's own parser.
        raise ValueError(f"is truncated, or no `.npy` file of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise ValueError(f"must hold numbers, but holds {array.dtype}")
    return np.array(array)
