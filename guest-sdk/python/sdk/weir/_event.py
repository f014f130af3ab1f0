"""One event, as a transform reads and changes it."""

import datetime
import enum
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from ._error import Error, checked_text
from ._image import ABSENT, Image
from ._json import frozen, parse, to_json
from ._plan import Part, Plan, Table

T = TypeVar("T")

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MAX_PARTITION = 2**31 - 1


class Operation(enum.StrEnum):
    """`READ` is a row of a snapshot. `TRUNCATE` has no row."""

    INSERT = "insert"
    UPDATE = "update"
    DELETE = "delete"
    READ = "read"
    TRUNCATE = "truncate"


# The host's numbers for them. Looking a member up costs more than all else in a small event.
_OPERATIONS = tuple(Operation)
_, _UPDATE, _DELETE, _, _TRUNCATE = range(len(_OPERATIONS))


class Header(NamedTuple):
    name: str
    value: bytes | None


class Event:
    """A change to a row. Like a dict, it gives and takes columns by name; a change reaches both images.

    Reading gives the event as changed so far, and only the columns and parts that the plan reads.
    """

    __slots__ = ("_data", "_discarded", "_input", "_old", "_operation", "_parts", "_pieces", "_plan", "_removed")

    def __init__(self, plan: Plan, given: Any) -> None:
        """`given` is the `event` record of the WIT."""
        self._plan = plan
        self._input = given
        self._operation: int = given.operation._value_
        # Each image is parsed when it is first needed.
        self._data: Image | None = None
        self._old: Image | None = None
        self._removed: tuple[str, ...] = ()
        # The parts that were set. A key or body is JSON text, bytes or None.
        self._parts: dict[Part, Any] | None = None
        self._discarded = False
        self._pieces: list[Event] | None = None

    @property
    def table(self) -> Table:
        return self._plan.table

    @property
    def operation(self) -> Operation:
        return _OPERATIONS[self._operation]

    @property
    def timestamp_micros(self) -> int:
        """The commit time, in microseconds since 1970 in UTC."""
        return int(self._input.timestamp_micros)

    @property
    def timestamp(self) -> datetime.datetime:
        """The commit time, in UTC."""
        return _EPOCH + datetime.timedelta(microseconds=self.timestamp_micros)

    def _new_image(self) -> Image:
        image = self._data
        if image is None:
            text = self._input.data
            image = self._data = Image({} if text is None else parse(text))
        return image

    def _old_image(self) -> Image:
        image = self._old
        if image is None:
            text = self._input.old_data
            image = self._old = Image({} if text is None else parse(text))
        return image

    def _main_image(self) -> Image:
        is_old = self._operation == _DELETE and self._input.old_data is not None
        return self._old_image() if is_old else self._new_image()

    @property
    def data(self) -> Mapping[str, Any] | None:
        """The row after the change, read-only, if it came with any column that the plan reads."""
        return None if self._input.data is None else _view(self._new_image())

    @property
    def old_data(self) -> Mapping[str, Any] | None:
        """The same for the before image."""
        return None if self._input.old_data is None else _view(self._old_image())

    @property
    def row(self) -> Mapping[str, Any]:
        """The row that the event is about, read-only: for a delete the before image if present, else `data`."""
        return _view(self._main_image())

    def get(self, column: str, default: Any = None) -> Any:
        """A column of `row`, or `default` if it is absent."""
        value = self._main_image().get(column)
        return default if value is ABSENT else value

    def __getitem__(self, column: str) -> Any:
        value = self._main_image().get(column)
        if value is ABSENT:
            raise KeyError(column)
        return value

    def __contains__(self, column: str) -> bool:
        return column in self._main_image().row

    def __setitem__(self, column: str, value: object) -> None:
        """Sets a column in both images. The host adds no image to an event that has none."""
        self._open(column)
        if self._operation == _TRUNCATE:
            return
        self._new_image().set(column, value)
        # A before image may exist although it has no column that the plan reads.
        if self._operation in (_UPDATE, _DELETE) or self._input.old_data is not None:
            self._old_image().set(column, value)
        if column in self._removed:
            self._removed = tuple(name for name in self._removed if name != column)

    def __delitem__(self, column: str) -> None:
        self.remove(column)

    def remove(self, column: str) -> None:
        """Takes a column out of both images, if it is there."""
        self._open(column)
        new, old = self._new_image(), self._old_image()
        new.remove(column)
        old.remove(column)
        may_be_there = column in new.original or column in old.original or self._is_unread(column)
        if may_be_there and column not in self._removed:
            self._removed += (column,)

    def change(self, columns: str | Iterable[str], function: Callable[[Any], object]) -> None:
        """In both images, replaces each column's value by what `function` returns. Null and absent stay.

        A dict or list is handed over as a copy, which may be changed in place and returned.
        """
        self._open()
        new = None if self._input.data is None and self._data is None else self._new_image()
        old = None if self._input.old_data is None and self._old is None else self._old_image()
        reads = self._plan._declared.reads
        for column in (columns,) if isinstance(columns, str) else columns:
            if reads is not None and column not in reads and self._is_unread(column):
                raise Error(f"the plan does not read column {column}; name it in `plan.change`")
            try:
                if new is not None and (value := new.editable(column)) is not None:
                    new.set(column, function(value))
                if old is not None and (value := old.editable(column)) is not None:
                    old.set(column, function(value))
            except Error as error:
                raise Error(f"column {column}: {error}") from error

    def _is_unread(self, column: str) -> bool:
        reads = self._plan._declared.reads
        return reads is not None and column not in reads and column in self._plan._columns

    def _open(self, column: object = "") -> None:
        if self._pieces is not None:
            # Going on would lose the change, which could be a mask.
            raise Error("the transform changed an event after splitting it")
        if not isinstance(column, str):
            raise Error(f"a column's name must be a str, not {type(column).__name__}")
        if not column.isascii():
            checked_text(column, "a column's name")

    def _part(self, part: Part) -> Any:
        if self._parts is not None and part in self._parts:
            return self._parts[part]
        given = getattr(self._input, part)
        return getattr(given, "value", None) if part in ("key", "body") else given

    def _set_part(self, part: Part, value: object) -> None:
        self._open()
        self._parts = {**(self._parts or {}), part: value}

    @property
    def key(self) -> Any:
        """The message's key: a JSON value, bytes, or None."""
        return _from_payload(self._part("key"))

    @key.setter
    def key(self, key: object) -> None:
        self._set_part("key", _to_payload(key))

    @property
    def body(self) -> Any:
        """The message's value, where it is not a row: a JSON value, bytes, or None for a tombstone."""
        return _from_payload(self._part("body"))

    @body.setter
    def body(self, body: object) -> None:
        self._set_part("body", _to_payload(body))

    @property
    def has_body(self) -> bool:
        """Tells a tombstone from an event with no body, since `body` is None for both."""
        return self._input.body is not None or "body" in (self._parts or ())

    @property
    def topic(self) -> str:
        """The topic, as earlier steps left it."""
        topic: str | None = self._part("topic")
        if topic is None:
            raise Error('the plan does not read the topic; call `plan.read_parts("topic")`')
        return topic

    @topic.setter
    def topic(self, topic: str) -> None:
        self._set_part("topic", checked_text(topic, "the topic"))

    @property
    def partition(self) -> int | None:
        """The partition, if one was chosen."""
        partition: int | None = self._part("partition")
        return partition

    @partition.setter
    def partition(self, partition: int) -> None:
        if type(partition) is not int or not 0 <= partition <= _MAX_PARTITION:
            raise Error(f"the partition must be an int from 0 to {_MAX_PARTITION}")
        self._set_part("partition", partition)

    @property
    def headers(self) -> tuple[Header, ...]:
        """The headers that steps have set. A plan that writes them but does not read them replaces them."""
        return tuple(Header(header.name, header.value) for header in self._part("headers") or ())

    @headers.setter
    def headers(self, headers: Iterable[tuple[str, str | bytes | None]]) -> None:
        self._set_part("headers", tuple(_header(name, value) for name, value in headers))

    def add_header(self, name: str, value: str | bytes | None = None) -> None:
        """Appends a header. A str is sent as UTF-8."""
        self._set_part("headers", (*(self._part("headers") or ()), _header(name, value)))

    @property
    def metadata(self) -> Mapping[str, Any] | None:
        """The source position, the transaction and the like."""
        metadata: Mapping[str, Any] | None = _from_payload(self._input.metadata)
        return metadata

    def discard(self) -> None:
        """Sends nothing for this event."""
        self._discarded = True

    def split(self, items: Iterable[T]) -> list[tuple[T, "Event"]]:
        """Sends one event for each item in place of this one, and returns each item with its event.

        Each starts with the changes made so far, and may be changed or discarded. If none is left, that is a discard.
        """
        self._open()
        data, old = self._new_image(), self._old_image()
        pairs = []
        for item in items:
            piece = Event(self._plan, self._input)
            piece._data, piece._old = data.copy(), old.copy()
            piece._removed, piece._parts = self._removed, self._parts
            pairs.append((item, piece))
        self._pieces = [piece for _, piece in pairs]
        return pairs


def _view(image: Image) -> Mapping[str, Any]:
    return MappingProxyType({column: frozen(value) for column, value in image.row.items()})


def _header(name: str, value: object) -> Header:
    name = checked_text(name, "a header's name")
    if isinstance(value, (bytes, bytearray, memoryview)):
        return Header(name, bytes(value))
    return Header(name, None if value is None else checked_text(value, "a header's value, if not bytes,").encode())


def _from_payload(payload: str | bytes | None) -> Any:
    return frozen(parse(payload.lstrip())) if isinstance(payload, str) else payload


def _to_payload(value: object) -> str | bytes | None:
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value)
    return None if value is None else to_json(value)
