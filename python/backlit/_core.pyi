from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

VERSION: str
CPU_INSTRUCTIONS: str
CUDA_VERSION: str
CUDA_ARCHITECTURES: str
DTYPES: tuple[str, ...]

_Specs = dict[str, tuple[tuple[Any, ...], str]]

class ArgumentError(ValueError, RuntimeError): ...

class Launcher:
    def __init__(self, torch: object, /) -> None: ...
    def takes(self, tensor: object, /) -> bool: ...
    def run(
        self,
        entry_point: str,
        tensors: Mapping[str, object],
        options: dict[str, float],
        outputs: tuple[str, ...],
        /,
    ) -> dict[str, Any] | None: ...

def why_no_cuda(device_index: int = 0) -> str: ...
def xla_handlers() -> dict[str, object]: ...
def describe_operators() -> list[dict[str, Any]]: ...
def output_specs(
    name: str, inputs: _Specs, options: dict[str, Any], outputs: tuple[str, ...], /
) -> _Specs: ...
def check(
    name: str, inputs: _Specs, options: dict[str, Any], outputs: tuple[str, ...], /
) -> None: ...
def parse_numbers(text: NDArray[Any], /) -> NDArray[Any]: ...
def parse_obj(text: NDArray[Any], number_blanks: bool, /) -> dict[str, Any]: ...
def read_ply_records(
    data: NDArray[Any], count: int, layout: list[tuple[int, str, int]], swapped: bool, /
) -> tuple[int, list[tuple[NDArray[Any], NDArray[Any]]]]: ...
def triangulate(
    face_sizes: NDArray[Any], corner_vertices: NDArray[Any], positions: NDArray[Any], /
) -> NDArray[Any]: ...
