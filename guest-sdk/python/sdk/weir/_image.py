"""One of an event's two rows, and the columns of it that have really changed."""

from typing import Any

from ._json import CONTAINERS, frozen, is_written_as, parse, quote, thawed, to_json

ABSENT: Any = object()


class Image:
    __slots__ = ("edits", "original", "row")

    def __init__(self, original: dict[str, Any]) -> None:
        self.original = original
        # The row as it now stands. It is copied at the first change.
        self.row = original
        self.edits: dict[str, str] = {}

    def get(self, column: str) -> Any:
        """The read-only value, or ABSENT."""
        value = self.row.get(column, ABSENT)
        if type(value) is dict or type(value) is list:
            value = self.row[column] = frozen(value)
        return value

    def editable(self, column: str) -> Any:
        """A value that may be changed in place, or None if it is null or absent."""
        value = self.row.get(column)
        return thawed(value) if type(value) in CONTAINERS else value

    def set(self, column: str, value: object) -> None:
        old = self.original.get(column, ABSENT)
        if type(value) is str:
            text, same = quote(value), value == old
        else:
            text = to_json(value)
            same = old is not ABSENT and is_written_as(old, text)
            if value is not None and type(value) is not int:
                # Reading it back gives what will be sent, whatever becomes of the author's object.
                value = parse(text)
        if self.row is self.original:
            self.row = self.original.copy()
        self.row[column] = value
        if same:
            self.edits.pop(column, None)
        else:
            self.edits[column] = f"{quote(column)}:{text}"

    def remove(self, column: str) -> None:
        if self.row is self.original:
            self.row = self.original.copy()
        self.row.pop(column, None)
        self.edits.pop(column, None)

    def copy(self) -> "Image":
        twin = Image(self.original)
        twin.row, twin.edits = self.row.copy(), self.edits.copy()
        return twin

    def patch(self) -> str | None:
        return "{" + ",".join(self.edits.values()) + "}" if self.edits else None
