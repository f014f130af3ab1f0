"""The two decorators that make a transform of a function."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, get_type_hints, overload

from . import _settings
from ._error import Error
from ._event import Event
from ._plan import Plan

Apply = Callable[[Event], None]


@dataclasses.dataclass(frozen=True)
class NoSettings:
    pass


@dataclasses.dataclass(frozen=True)
class Transform:
    """What the decorators return. Each one that `transform.py` defines or imports is in the component."""

    name: str
    description: str
    settings: type
    bind: Callable[[Any, Plan], Apply | None]

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "settings": _settings.schema(self.settings)}


@overload
def transform(function: Apply, /) -> Transform: ...
@overload
def transform(
    *, name: str | None = None, description: str | None = None, discards: bool = False, splits: bool = False
) -> Callable[[Apply], Transform]: ...
def transform(
    function: Apply | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    discards: bool = False,
    splits: bool = False,
) -> Transform | Callable[[Apply], Transform]:
    """Decorates a function on one event. It is handed all granted columns, and may change or add any."""

    def decorate(apply: Apply) -> Transform:
        def bind_any(_: NoSettings, plan: Plan) -> Apply:
            plan.read_all()
            plan.write_any()
            if discards:
                plan.may_discard()
            if splits:
                plan.may_split()
            return apply

        return Transform(*_title(apply, name, description), NoSettings, bind_any)

    return decorate if function is None else decorate(function)


Bind = Callable[[Plan], Apply | None] | Callable[[Any, Plan], Apply | None]


@overload
def bind(function: Bind, /) -> Transform: ...
@overload
def bind(*, name: str | None = None, description: str | None = None) -> Callable[[Bind], Transform]: ...
def bind(
    function: Bind | None = None, /, *, name: str | None = None, description: str | None = None
) -> Transform | Callable[[Bind], Transform]:
    """Decorates a function that runs for each table, fills in a plan, and returns the function on one event.

    It takes `(plan)`, or `(settings, plan)` with `settings` annotated as a dataclass. After `plan.skip_apply()`
    it returns nothing.
    """

    def decorate(binder: Callable[..., Apply | None]) -> Transform:
        title = _title(binder, name, description)
        parameters = list(inspect.signature(binder).parameters)
        if len(parameters) == 1:
            return Transform(*title, NoSettings, lambda _, plan: binder(plan))
        settings = get_type_hints(binder).get(parameters[0]) if len(parameters) == 2 else None
        if not (isinstance(settings, type) and dataclasses.is_dataclass(settings)):
            raise Error(f"`{title[0]}` must take (plan), or (settings, plan) with `settings` annotated as a dataclass")
        return Transform(*title, settings, binder)

    return decorate if function is None else decorate(function)


def _title(function: Callable[..., object], name: str | None, description: str | None) -> tuple[str, str]:
    summary = (inspect.getdoc(function) or "").partition("\n")[0]
    return name or function.__name__.replace("_", "-"), description or summary
