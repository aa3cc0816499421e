from collections.abc import Callable, Sequence

VERSION: str
CPU_INSTRUCTIONS: str
CUDA_VERSION: str
CUDA_ARCHITECTURES: str
DTYPES: dict[str, int]

class ArgumentError(ValueError, RuntimeError): ...

def why_no_cuda() -> str: ...
def xla_handlers() -> dict[str, object]: ...
def check(
    name: str, arrays: Sequence[tuple[str, int, int, tuple[int, ...]]], options: dict[str, float]
) -> None: ...
def run(
    name: str,
    arrays: Sequence[tuple[str, int, int, tuple[int, ...]]],
    options: dict[str, float],
    cuda_device: int,
    stream: int,
    threads: int,
    deterministic: bool,
    allocate: Callable[[int], int] | None,
) -> None: ...
