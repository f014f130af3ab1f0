"""What a transform declares when it is bound to a table. The host holds it to this."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from ._error import Error, checked_text
from ._names import Pattern

Part = Literal["key", "topic", "partition", "headers", "metadata", "body"]


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    nullable: bool = True


@dataclass(frozen=True)
class Table:
    """A table as earlier steps left it, with the columns that this step was granted."""

    name: str
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    complete: bool = True
    topic: str | None = None


@dataclass(frozen=True)
class Write:
    column: Column
    hides: bool
    keeps_distinct: bool


@dataclass
class Declared:
    """For `reads` and `writes`, None means all columns."""

    reads: set[str] | None = field(default_factory=set)
    writes: dict[str, Write] | None = field(default_factory=dict)
    removes: set[str] = field(default_factory=set)
    unmatched: set[str] = field(default_factory=set)
    reads_parts: set[Part] = field(default_factory=set)
    writes_parts: set[Part] = field(default_factory=set)
    discards: bool = False
    splits: bool = False
    append_only: bool = False
    per_event: bool = True
    key: list[str] | None = None
    table_in_key: bool = False
    topic: str | None = None
    keeps: list[str] | None = None
    renames: list[tuple[str, str]] = field(default_factory=list)


class Plan:
    """What a transform will do to the events of one table. It starts out doing nothing."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._columns = {column.name: column for column in table.columns}
        self._declared = Declared()

    def find(self, names: str | Iterable[str]) -> tuple[str, ...]:
        """The columns that `[TABLE:]COLUMN` names match, in the table's order. The host hears of any that miss."""
        found = set()
        for name in _listed(names):
            pattern = Pattern(name)
            matching = [column for column in self._columns if pattern.matches(self.table.name, column)]
            if not matching:
                self._declared.unmatched.add(name)
            found.update(matching)
        return tuple(column for column in self._columns if column in found)

    def read(self, names: str | Iterable[str]) -> tuple[str, ...]:
        """Asks for the values of the named columns, and returns their exact names."""
        columns = self.find(names)
        if self._declared.reads is not None:
            self._declared.reads.update(columns)
        return columns

    def read_all(self) -> None:
        """Asks for the values of all granted columns."""
        self._declared.reads = None

    def change(
        self,
        names: str | Iterable[str],
        *,
        kind: str | None = None,
        nullable: bool = False,
        hides: bool = False,
        keeps_distinct: bool = False,
    ) -> tuple[str, ...]:
        """Declares that the named columns are read and written, and returns their exact names for `Event.change`.

        `kind` is that of the new values, if it differs, and `nullable` says that the change can make nulls.
        `hides`: the source value cannot be read from the result.
        `keeps_distinct`: different values give different results. Only such a change may touch a key column.
        """
        columns = self.read(names)
        for name in columns:
            may_be_null = nullable or self._columns[name].nullable
            self.write(name, kind=kind, nullable=may_be_null, hides=hides, keeps_distinct=keeps_distinct)
        return columns

    def write(
        self,
        name: str,
        *,
        kind: str | None = None,
        nullable: bool = True,
        hides: bool = False,
        keeps_distinct: bool = False,
    ) -> None:
        """Declares that the column with exactly this name is added, overwritten, or removed from some events."""
        checked_text(name, _NAME)
        writes = self._declared.writes
        if writes is None:
            if hides or keeps_distinct:
                raise Error(_PROMISE_LOST)
            return
        earlier = writes.get(name)
        column = earlier.column if earlier else self._columns.get(name, Column(name, "any"))
        if earlier:  # Two changes to one column promise only what both do.
            hides, keeps_distinct = hides and earlier.hides, keeps_distinct and earlier.keeps_distinct
            nullable = nullable or column.nullable
        column = replace(column, kind=checked_text(kind or column.kind, "a kind"), nullable=bool(nullable))
        writes[name] = Write(column, bool(hides), bool(keeps_distinct))

    def write_any(self) -> None:
        """Allows any granted or new column to be set or removed. Later steps then know no full schema."""
        if any(write.hides or write.keeps_distinct for write in (self._declared.writes or {}).values()):
            raise Error(_PROMISE_LOST)
        self._declared.writes = None

    def remove(self, names: str | Iterable[str]) -> None:
        """Has the host remove the named columns from every event, after this transform has seen it."""
        self._declared.removes.update(self.find(names))

    def keep_only(self, names: str | Iterable[str]) -> None:
        """Has the host remove all granted columns but the named ones."""
        self._declared.keeps = list(self.find(names))

    def rename(self, old: str, new: str) -> None:
        """Has the host rename the column with exactly this name."""
        self._declared.renames.append((checked_text(old, _NAME), checked_text(new, _NAME)))

    def set_key(self, columns: str | Iterable[str]) -> None:
        """Has the host make the key from the columns with exactly these names, in this order."""
        self._declared.key = _listed(columns)

    def table_in_key(self) -> None:
        """Has the host put `__table` first in the key, so that tables can share a topic."""
        self._declared.table_in_key = True

    def set_topic(self, topic: str) -> None:
        """Has the host send all events of the table to this topic."""
        self._declared.topic = checked_text(topic, "the topic")

    def skip_apply(self) -> None:
        """Says that the plan is all there is to do for this table, so that no event is handed over."""
        self._declared.per_event = False

    def read_parts(self, *parts: Part) -> None:
        """Asks for parts of the event besides its columns."""
        self._declared.reads_parts.update(_checked(parts))

    def write_parts(self, *parts: Part) -> None:
        """Declares that parts of the event besides its columns are set."""
        self._declared.writes_parts.update(_checked(parts))

    def may_discard(self) -> None:
        """Allows `Event.discard`."""
        self._declared.discards = True

    def may_split(self) -> None:
        """Allows `Event.split`."""
        self._declared.splits = True

    def append_only(self) -> None:
        """Promises that only inserts and snapshot rows get past this step."""
        self._declared.append_only = True


_NAME = "a column's name"
_PROMISE_LOST = "a plan with `write_any` cannot promise `hides` or `keeps_distinct`; declare each column instead"


def _listed(names: str | Iterable[str]) -> list[str]:
    return [checked_text(name, _NAME) for name in ([names] if isinstance(names, str) else names)]


def _checked(parts: tuple[Part, ...]) -> tuple[Part, ...]:
    for part in parts:
        if part not in get_args(Part):
            raise Error(f"{part!r} is not a part of an event; the parts are {', '.join(get_args(Part))}")
    return parts
