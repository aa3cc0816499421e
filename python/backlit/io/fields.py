"""JSON objects, read by type. A value of another type is refused under its place in the file.

pydantic would do as much, but is compiled, and so would be one more wheel to carry to a machine
that is offline.
"""

from __future__ import annotations

import json
import reprlib
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

_T = TypeVar("_T")


def parse_json(data: bytes) -> object:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"is truncated or not JSON: {error}") from error


class Fields:
    """A key without a default is required. `null` counts as absent."""

    def __init__(self, values: object, name: str = "", inherited: Fields | None = None) -> None:
        if not isinstance(values, dict):
            what = f"`{name}`" if name else "its JSON"
            raise ValueError(f"{what} must be an object, but is {reprlib.repr(values)}")
        self._values: dict[str, Any] = values
        self._name = name
        #: Supplies the keys that this object lacks.
        self._inherited = inherited

    def __contains__(self, key: str) -> bool:
        return self._holder(key).has_own(key)

    def has_own(self, key: str) -> bool:
        return self._values.get(key) is not None

    def flag(self, key: str) -> bool:
        return self._read(key, "true or false", _flag, False)

    def text(self, key: str, default: str | None = None) -> str:
        return self._read(key, "text", _text, default)

    def texts(self, key: str) -> list[str]:
        return self._read(key, "a list of texts", lambda each: [*map(_text, _list(each))], [])

    def integer(self, key: str, default: int | None = None) -> int:
        return self._read(key, "a whole number from 0", _integer, default)

    def integers(self, key: str) -> list[int]:
        expected = "a list of whole numbers from 0"
        return self._read(key, expected, lambda each: [*map(_integer, _list(each))], [])

    def choice(self, key: str, choices: Collection[_T], default: _T | None = None) -> _T:
        options = list(choices)
        expected = "one of " * (len(options) > 1) + ", ".join(map(str, options))
        return self._read(key, expected, lambda each: options[options.index(each)], default)

    def number(self, key: str, default: float | None = None) -> float:
        return self._read(key, "a finite number", lambda each: float(_array(each, ())), default)

    def array(self, key: str, *shapes: tuple[int, ...], default: Any = None) -> NDArray[np.float64]:
        """Finite numbers in one of these shapes."""
        sizes = " or ".join("x".join(map(str, shape)) for shape in shapes)
        found = self._read(key, f"{sizes} finite numbers", lambda v: _array(v, *shapes), default)
        return np.asarray(found, np.float64)

    def matrix(self, key: str, *shapes: tuple[int, ...]) -> NDArray[np.float64]:
        """As `array`, but the numbers need not be finite. `null` among them is NaN."""
        sizes = " or ".join("x".join(map(str, shape)) for shape in shapes)
        return self._read(key, f"{sizes} numbers", lambda each: _numbers(each, *shapes), None)

    def object(self, key: str) -> Fields:
        """An absent object is empty."""
        return Fields(self._values[key] if self.has_own(key) else {}, self._place(key))

    def length(self, key: str) -> int:
        """An absent list is empty."""
        return len(self._read(key, "a list", _list, []))

    def item(self, key: str, index: int, *, inheriting: bool = False) -> Fields:
        """One of a list of objects."""
        name = f"{self._place(key)}[{index}]"
        if index >= self.length(key):
            raise ValueError(f"refers to `{name}`, which it lacks")
        return Fields(self._values[key][index], name, self if inheriting else None)

    def items(self, key: str, *, inheriting: bool = False) -> list[Fields]:
        return [self.item(key, i, inheriting=inheriting) for i in range(self.length(key))]

    def _read(self, key: str, expected: str, parse: Callable[[Any], _T], default: _T | None) -> _T:
        holder = self._holder(key)
        if (value := holder._values.get(key)) is None:
            if default is None:
                raise ValueError(f"`{self._place(key)}` is missing")
            return default
        try:
            return parse(value)
        except (TypeError, ValueError, OverflowError):
            cause = f"`{holder._place(key)}` must be {expected}, but is {reprlib.repr(value)}"
            raise ValueError(cause) from None

    def _holder(self, key: str) -> Fields:
        return self if self._inherited is None or self.has_own(key) else self._inherited

    def _place(self, key: str) -> str:
        return f"{self._name}.{key}" if self._name else key


def _expect(condition: object) -> None:
    if not condition:
        raise ValueError


def _flag(value: Any) -> bool:
    _expect(value in (True, False))
    return bool(value)


def _text(value: Any) -> str:
    _expect(isinstance(value, str))
    return str(value)


def _list(value: Any) -> list[Any]:
    _expect(isinstance(value, list))
    return cast("list[Any]", value)


def _integer(value: Any) -> int:
    _expect(not isinstance(value, bool) and 0 <= value == int(value) < 2**63)
    return int(value)


def _numbers(value: Any, *shapes: tuple[int, ...]) -> NDArray[np.float64]:
    array = np.array(value, np.float64)
    _expect(not isinstance(value, bool) and array.shape in shapes)
    return array


def _array(value: Any, *shapes: tuple[int, ...]) -> NDArray[np.float64]:
    array = _numbers(value, *shapes)
    _expect(np.isfinite(array).all())
    return array
