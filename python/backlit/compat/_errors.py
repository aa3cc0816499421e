"""Puts the core's complaints in a peer's words."""

import re
from collections.abc import Mapping

from torch import Tensor

from backlit._core import ArgumentError
from backlit._operators import Names, Options
from backlit.torch._autograd import apply
from backlit.torch._front_end import TorchFunctions


class PeerFunctions(TorchFunctions):
    """The native functions, with their operators' errors `renamed`."""

    def __init__(self, names: Mapping[str, str], function: str = "") -> None:
        self.names, self.function = names, function

    def apply(  # type: ignore[override]
        self, name: str, inputs: Mapping[str, Tensor | None], options: Options, wanted: Names = ()
    ) -> dict[str, Tensor]:
        try:
            return apply(name, inputs, options, wanted)
        except ArgumentError as error:
            raise renamed(error, self.names, self.function) from None


def renamed(error: ArgumentError, names: Mapping[str, str], function: str = "") -> ArgumentError:
    """The error with the peer's `names` for its arguments, and from `function` if that is given."""
    operation, colon, cause = str(error).partition(": ")
    text = f"{function or operation}{colon}{cause}" if colon else operation
    return ArgumentError(re.sub(r"`([\w.]+)`", lambda m: f"`{names.get(m[1], m[1])}`", text))
