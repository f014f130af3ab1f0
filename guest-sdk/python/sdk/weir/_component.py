"""Serves the WIT's exports from a module's transforms. Only this file needs the generated bindings."""

from collections.abc import Callable
from types import ModuleType

from wit_world.imports import types as wit

from . import _settings
from ._error import Error, explain
from ._event import Event
from ._json import parse, thawed, to_json
from ._plan import Column, Part, Plan, Table
from ._transform import Transform

_KEEP = wit.Outcome_Keep()
_DISCARD = wit.Outcome_Discard()


class Catalog:
    """A module's transforms. It is made during the build, so that a mistake in one stops the build."""

    def __init__(self, module: ModuleType) -> None:
        self._transforms: dict[str, Transform] = {}
        for found in vars(module).values():
            if isinstance(found, Transform) and self._transforms.setdefault(found.name, found) is not found:
                raise Error(f"two transforms are named `{found.name}`; give one another `name`")
        if not self._transforms:
            raise Error("transform.py has no transform; decorate a function with `@weir.transform` or `@weir.bind`")
        self.description = to_json({"transforms": [found.describe() for found in self._transforms.values()]})

    def bind(self, name: str, config: str, table: wit.Table) -> "Bound":
        found = self._transforms.get(name)
        if found is None:
            raise Error(f"the component has no transform named `{name}`; it has {', '.join(self._transforms)}")
        columns = tuple(Column(column.name, column.kind, column.nullable) for column in table.columns)
        plan = Plan(Table(table.name, columns, tuple(table.key), table.complete, table.topic))
        given = parse(config.strip() or "null")
        settings = _settings.read(found.settings, {} if given is None else thawed([given])[0])
        apply = found.bind(settings, plan)
        if apply is None and not plan._declared.per_event:
            return Bound(plan, lambda _: None)
        if not callable(apply):
            raise Error(f"`{name}` must return the function that is called for each event")
        return Bound(plan, apply)


class Bound:
    """A transform bound to a table."""

    def __init__(self, plan: Plan, apply: Callable[[Event], object]) -> None:
        self.plan = _wit_plan(plan)
        self._plan = plan
        self._apply = apply

    def apply(self, events: list[wit.Event]) -> list[wit.Outcome]:
        plan, apply = self._plan, self._apply
        outcomes: list[wit.Outcome] = []
        for given in events:
            event = Event(plan, given)
            try:
                returned = apply(event)
                if returned is not None and returned is not event:
                    raise Error("the transform returned a value, which would be ignored; change the event instead")
                outcomes.append(_outcome(event))
            except BaseException as error:  # `sys.exit` too fails just its own event.
                outcomes.append(wit.Outcome_Fail(explain(error)))
        return outcomes


def _outcome(event: Event) -> wit.Outcome:
    if event._discarded or event._pieces is not None:
        patches = _patches(event)
        return wit.Outcome_Split(patches) if patches else _DISCARD
    patch = _patch(event)
    return _KEEP if patch is None else wit.Outcome_Edit(patch)


def _patches(event: Event) -> list[wit.Patch]:
    if event._discarded:
        return []
    if event._pieces is None:
        return [_patch(event) or _NO_CHANGE]
    return [patch for piece in event._pieces for patch in _patches(piece)]


_NO_CHANGE = wit.Patch(None, None, None, None, None, None, None, None, None)


def _patch(event: Event) -> wit.Patch | None:
    data = None if event._data is None else event._data.patch()
    old_data = None if event._old is None else event._old.patch()
    removed, parts = event._removed, event._parts
    if data is None and old_data is None and not removed and parts is None:
        return None
    patch = wit.Patch(data, old_data, list(removed) if removed else None, None, None, None, None, None, None)
    if parts is not None:
        patch.topic, patch.partition = parts.get("topic"), parts.get("partition")
        if "key" in parts:
            patch.key = _payload(parts["key"])
        if "body" in parts:
            patch.body = _payload(parts["body"])
        if "headers" in parts:
            patch.headers = [wit.Header(header.name, header.value) for header in parts["headers"]]
    return patch


def _payload(payload: str | bytes | None) -> wit.Payload:
    if payload is None:
        return wit.Payload_Null()
    return wit.Payload_Json(payload) if isinstance(payload, str) else wit.Payload_Bytes(payload)


def _wit_plan(plan: Plan) -> wit.Plan:
    declared = plan._declared
    writes = None
    if declared.writes is not None:
        writes = [
            wit.Write(wit.Column(name, write.column.kind, write.column.nullable), write.keeps_distinct, write.hides, [])
            for name, write in declared.writes.items()
        ]
    return wit.Plan(
        reads=None if declared.reads is None else sorted(declared.reads),
        writes=writes,
        reads_parts=_wit_parts(declared.reads_parts),
        writes_parts=_wit_parts(declared.writes_parts),
        discards=declared.discards,
        splits=declared.splits,
        per_event=declared.per_event,
        append_only=declared.append_only,
        unmatched=sorted(declared.unmatched),
        key=declared.key,
        table_in_key=declared.table_in_key,
        topic=declared.topic,
        removes=sorted(declared.removes),
        keeps=declared.keeps,
        renames=declared.renames,
        extra=None,
    )


def _wit_parts(parts: set[Part]) -> wit.Parts:
    return wit.Parts(sum(wit.Parts[part.upper()].value for part in parts))
