from collections.abc import Mapping
from typing import Any

VERSION: str
CPU_INSTRUCTIONS: str
CUDA_VERSION: str
CUDA_ARCHITECTURES: str
DTYPES: dict[str, int]

class ArgumentError(ValueError, RuntimeError): ...

class Launcher:
    def __init__(self, torch: object, /) -> None: ...
    def takes(self, tensor: object, /) -> bool: ...
    def run(
        self,
        entry_point: str,
        tensors: Mapping[str, object],
        outputs: Mapping[str, tuple[tuple[int, ...], object] | str],
        options: Mapping[str, float],
        /,
    ) -> dict[str, Any] | None: ...

def why_no_cuda(device_index: int = 0) -> str: ...
def xla_handlers() -> dict[str, object]: ...
def check(
    entry_point: str,
    arrays: Mapping[str, tuple[tuple[int, ...], int]],
    options: Mapping[str, float],
    /,
) -> None: ...
