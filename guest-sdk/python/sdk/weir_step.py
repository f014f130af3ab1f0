"""The component's entry. The build calls the interface `weir_step`; componentize-py finds the classes by name."""

import importlib
import io
import sys
from typing import Self

from componentize_py_types import Err
from wit_world.imports import types as wit

from weir._component import Bound, Catalog
from weir._error import explain

# Only what is imported during the build is in the component, and the standard library imports these on first use.
for _module in ("_strptime", "encodings.ascii", "encodings.latin_1", "encodings.utf_16", "traceback", "unicodedata"):
    importlib.import_module(_module)

# A guest never exits, so what it prints would otherwise stay in the buffer.
if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")

# Bytecode is checked by the second and the size, so it could hide a quick edit.
sys.dont_write_bytecode = True
_catalog = Catalog(importlib.import_module("transform"))


class WeirStep:
    def describe(self) -> str:
        return _catalog.description


class Transform:
    def __init__(self, bound: Bound) -> None:
        self._bound = bound

    @classmethod
    def bind(cls, name: str, config: str, table: wit.Table) -> Self:
        try:
            return cls(_catalog.bind(name, config, table))
        except BaseException as error:
            message = explain(error)
        raise Err(message)

    def plan(self) -> wit.Plan:
        return self._bound.plan

    def apply(self, events: list[wit.Event]) -> list[wit.Outcome]:
        return self._bound.apply(events)
