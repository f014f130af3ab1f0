"""Calls a transform through the generated bindings' types, as the host does."""

from types import ModuleType

from wit_world.imports import types as wit

import weir
from weir._component import Bound, Catalog


def catalog(*transforms: weir.Transform) -> Catalog:
    module = ModuleType("transform")
    vars(module).update({f"transform_{index}": found for index, found in enumerate(transforms)})
    return Catalog(module)


def bind(transform: weir.Transform, config: str = "{}", columns: tuple[str, ...] = ("a", "b")) -> Bound:
    table = wit.Table("shop.users", [wit.Column(name, "json", False) for name in columns], [], True, None, None)
    return catalog(transform).bind(transform.name, config, table)


def event(data: str | None, old: str | None = None, operation: wit.Operation = wit.Operation.UPDATE) -> wit.Event:
    return wit.Event(operation, 0, data, old, None, None, None, None, None, None, None)


def outcome(apply: weir.Apply, given: wit.Event) -> wit.Outcome:
    return bind(weir.transform(apply)).apply([given])[0]


def patch(apply: weir.Apply, given: wit.Event) -> wit.Patch:
    result = outcome(apply, given)
    assert isinstance(result, wit.Outcome_Edit), result
    return result.value


def failure(apply: weir.Apply, given: wit.Event) -> str:
    result = outcome(apply, given)
    assert isinstance(result, wit.Outcome_Fail), result
    return result.value
