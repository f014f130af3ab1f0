"""Column names in settings: `[TABLE:]COLUMN`, with `*` in either part and a backslash to escape."""

from typing import Annotated

from ._error import Error

ColumnName = Annotated[str, {"format": "column-name"}]

_MAX_NAME_BYTES = 1024


class Pattern:
    """A column name that has been read."""

    def __init__(self, text: str) -> None:
        if len(text.encode()) > _MAX_NAME_BYTES:
            raise Error(f"a column name is longer than {_MAX_NAME_BYTES} bytes")
        # Each part is the literal text around its stars.
        parts = [[""]]
        characters = iter(text)
        for character in characters:
            if character == "/":
                raise Error(
                    f"`{text}` is a path into a column, and this transform takes whole columns; "
                    "name the column alone, or put a backslash before a literal `/`"
                )
            if character == ":":
                parts.append([""])
            elif character == "*":
                parts[-1].append("")
            else:
                parts[-1][-1] += next(characters, "\\") if character == "\\" else character
        if len(parts) > 2 or [""] in parts:
            raise Error(
                f"`{text}` is not a column name; write [TABLE:]COLUMN, "
                "with a backslash before a literal `:`, `/` or `*`"
            )
        self._table = parts[0] if len(parts) == 2 else ["", ""]
        self._column = parts[-1]

    def matches(self, table: str, column: str) -> bool:
        return _matches(self._column, column) and _matches(self._table, table)


def _matches(pieces: list[str], name: str) -> bool:
    if len(pieces) == 1:
        return name == pieces[0]
    first, *middle, last = pieces
    start, end = len(first), len(name) - len(last)
    if start > end or not name.startswith(first) or not name.endswith(last):
        return False
    for piece in middle:
        found = name.find(piece, start, end)
        if found < 0:
            return False
        start = found + len(piece)
    return True
