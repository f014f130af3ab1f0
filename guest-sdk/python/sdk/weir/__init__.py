"""Write a Weir transform in Python: decorate a function with `transform` or `bind`."""

from ._error import Error
from ._event import Event, Header, Operation
from ._json import to_json
from ._names import ColumnName
from ._plan import Column, Part, Plan, Table
from ._transform import Apply, Transform, bind, transform

__all__ = [
    "Apply",
    "Column",
    "ColumnName",
    "Error",
    "Event",
    "Header",
    "Operation",
    "Part",
    "Plan",
    "Table",
    "Transform",
    "bind",
    "to_json",
    "transform",
]
