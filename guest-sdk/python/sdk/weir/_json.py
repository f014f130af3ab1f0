"""JSON that keeps every digit and the order of members."""

import datetime
import json
import math
import re
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from json.encoder import encode_basestring
from typing import Any, NoReturn
from uuid import UUID

from ._error import Error

MAX_DEPTH = 128
_TOO_DEEP = f"a value is nested more than {MAX_DEPTH} levels deep, or holds itself"

# The standard parser recurses, and this many levels are safe on a guest's stack.
_SAFE_DEPTH = 512
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]')
_MINUS_ZERO = re.compile(r"-0(?![^,\]}\s])")
_SURROGATE = re.compile("[\ud800-\udfff]")
# Python refuses to convert longer integers, since the cost is quadratic.
_MAX_INT_DIGITS = 4300


class _Spelled(Decimal):
    """A number that remembers its spelling: `Decimal` alone would write 1e5 as 1E+5."""

    __slots__ = ("text",)
    text: str


def _decimal(text: str) -> Decimal:
    try:
        number = _Spelled(text)
    except InvalidOperation:  # The exponent is beyond what a Decimal holds.
        number = _Spelled(float(text))
    number.text = text
    return number


class _MinusZero(int):
    """Zero, spelled -0."""


def _integer(text: str) -> int | Decimal:
    if text == "-0":
        return _MinusZero()
    return int(text) if len(text) <= _MAX_INT_DIGITS else _decimal(text)


_quick = json.JSONDecoder(parse_float=_decimal).raw_decode
_careful = json.JSONDecoder(parse_float=_decimal, parse_int=_integer).raw_decode


def parse(text: str) -> Any:
    """Reads JSON from the host. Pass a container through `frozen` or `thawed`, which enforce the depth limit."""
    if len(text) > 2 * _SAFE_DEPTH and text.count("[") + text.count("{") > _SAFE_DEPTH:
        text = _pruned(text)
    if "-0" in text and _MINUS_ZERO.search(text):
        return _careful(text)[0]
    try:
        return _quick(text)[0]
    except ValueError:
        return _careful(text)[0]


def _pruned(text: str) -> str:
    """Cuts what lies so deep that nobody may read it, so that the row's other columns stay usable."""
    cut = MAX_DEPTH + 3
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        mark = text[token.start()]
        if mark in "[{":
            depth += 1
            if depth == cut:
                kept.append(text[start : token.start()])
        elif mark != '"':
            if depth == cut:
                start = token.end()
            depth -= 1
    return "null".join([*kept, text[start:]])


def _refuse(*_args: object, **_options: object) -> NoReturn:
    raise Error("a value read from an event is read-only; use `event.change`, or assign to `event[column]`")


class _FrozenDict(dict[str, Any]):
    """A change made in place would reach neither the patch nor the other image, so it is refused."""

    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # Makes `copy` and `deepcopy` give values that can be changed.


class _FrozenList(list[Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


_PLAIN = (dict, list)
CONTAINERS = frozenset((dict, list, _FrozenDict, _FrozenList))


def frozen(value: Any, room: int = MAX_DEPTH) -> Any:
    """A read-only form of a parsed value."""
    kind = type(value)
    if kind not in _PLAIN:
        return value
    if not room:
        raise Error(_TOO_DEEP)
    if kind is list:
        return _FrozenList([frozen(item, room - 1) if type(item) in _PLAIN else item for item in value])
    return _FrozenDict({name: frozen(item, room - 1) if type(item) in _PLAIN else item for name, item in value.items()})


def thawed(value: Any, room: int = MAX_DEPTH) -> Any:
    """A copy of a parsed container that may be changed."""
    if not room:
        raise Error(_TOO_DEEP)
    if isinstance(value, list):
        return [thawed(item, room - 1) if type(item) in CONTAINERS else item for item in value]
    return {name: thawed(item, room - 1) if type(item) in CONTAINERS else item for name, item in value.items()}


def quote(text: str) -> str:
    """A JSON string. A lone surrogate has no UTF-8 form, so it is written as an escape."""
    quoted = encode_basestring(text)
    return quoted if text.isascii() else _SURROGATE.sub(_escape, quoted)


def _escape(surrogate: re.Match[str]) -> str:
    return f"\\u{ord(surrogate[0]):04x}"


def to_json(value: object) -> str:
    """Compact JSON text, in which each number that came from an event is spelled as it was there."""
    return _write(value, MAX_DEPTH)


def _write(value: object, room: int) -> str:
    if isinstance(value, str):
        return quote(value)
    if value is None:
        return "null"
    if isinstance(value, int):
        if type(value) is bool:
            return "true" if value else "false"
        return "-0" if type(value) is _MinusZero else int.__repr__(value)
    if type(value) is _Spelled:
        return value.text
    if isinstance(value, (list, tuple)):
        if not room:
            raise Error(_TOO_DEEP)
        return "[" + ",".join([_write(item, room - 1) for item in value]) + "]"
    if isinstance(value, (dict, Mapping)):
        if not room:
            raise Error(_TOO_DEEP)
        return "{" + ",".join([f"{_name(name)}:{_write(item, room - 1)}" for name, item in value.items()]) + "}"
    return _write_other(value)


def _name(name: object) -> str:
    if not isinstance(name, str):
        raise Error(f"a member's name must be a str, not {type(name).__name__}")
    return quote(name)


def _write_other(value: object) -> str:
    if isinstance(value, float) and math.isfinite(value):
        return float.__repr__(value)
    if isinstance(value, Decimal) and value.is_finite():
        return str(value)
    if isinstance(value, (float, Decimal)):
        raise Error('JSON has no NaN or infinity; use None, or a string such as "NaN"')
    if isinstance(value, (datetime.date, datetime.time)):
        return quote(value.isoformat())
    if isinstance(value, UUID):
        return f'"{value}"'
    raise Error(f"a value of type {type(value).__name__} has no JSON form; convert it first")


def is_written_as(value: object, text: str) -> bool:
    """Whether a parsed value has this JSON text."""
    try:
        return to_json(value) == text
    except Error:  # It is too deep to write, and so differs from anything that was written.
        return False
