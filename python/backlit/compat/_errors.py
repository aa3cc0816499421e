"""Puts the core's complaints in a peer's words."""

import re
from collections.abc import Mapping

from backlit._core import ArgumentError


def renamed(error: ArgumentError, names: Mapping[str, str], function: str = "") -> ArgumentError:
    """The error with the peer's `names` for its arguments, and from `function` if that is given."""
    operation, colon, cause = str(error).partition(": ")
    text = f"{function or operation}{colon}{cause}" if colon else operation
    return ArgumentError(re.sub(r"`([\w.]+)`", lambda m: f"`{names.get(m[1], m[1])}`", text))
