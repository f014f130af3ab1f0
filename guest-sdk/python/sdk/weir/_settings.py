"""Derives a JSON Schema from a dataclass, and fills that dataclass from the settings."""

import dataclasses
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from ._error import Error

_SCALARS: dict[object, str] = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    Decimal: "number",
    NoneType: "null",
}


def schema(hint: Any) -> dict[str, Any]:
    """The JSON Schema of a type. In `Annotated`, a str is a description and a dict holds more keywords."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        found = schema(arguments[0])
        for note in arguments[1:]:
            found |= {"description": note} if isinstance(note, str) else note if isinstance(note, dict) else {}
        return found
    if hint is Any:
        return {}
    if origin is Literal:
        kinds = {_SCALARS.get(type(choice)) for choice in arguments}
        return ({"type": kinds.pop()} if len(kinds) == 1 else {}) | {"enum": list(arguments)}
    if (inner := _optional(hint)) is not None:
        found = schema(inner)
        if "type" in found:
            found["type"] = [found["type"], "null"]
        if "enum" in found:
            found["enum"].append(None)
        return found
    if origin is list:
        return {"type": "array", "items": schema(arguments[0])}
    if origin is dict and arguments[0] is str:
        return {"type": "object", "additionalProperties": schema(arguments[1])}
    if dataclasses.is_dataclass(hint):
        return _object_schema(hint)
    if hint in _SCALARS:
        return {"type": _SCALARS[hint]}
    raise Error(
        f"a setting cannot have the type {hint}; use str, int, float, Decimal, bool, Literal, "
        "list[T], dict[str, T], T | None, Any or a dataclass"
    )


def _optional(hint: Any) -> Any:
    """The T of `T | None`."""
    arguments = get_args(hint)
    if get_origin(hint) in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        return arguments[arguments[0] is NoneType]
    return None


def _fields(settings: Any) -> dict[str, tuple[dataclasses.Field[Any], Any]]:
    hints = get_type_hints(settings, include_extras=True)
    return {field.name: (field, hints[field.name]) for field in dataclasses.fields(settings) if field.init}


def _is_required(field: dataclasses.Field[Any]) -> bool:
    return field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING


def _object_schema(settings: Any) -> dict[str, Any]:
    fields = _fields(settings)
    properties = {
        name: schema(hint) | ({"default": field.default} if type(field.default) in _SCALARS else {})
        for name, (field, hint) in fields.items()
    }
    required = [name for name, (field, _) in fields.items() if _is_required(field)]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def read(hint: Any, value: Any, path: str = "") -> Any:
    """Converts parsed JSON to a type that has a `schema`. Errors quote no value, which may be a secret."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return read(arguments[0], value, path)
    if (inner := _optional(hint)) is not None:
        return None if value is None else read(inner, value, path)
    if origin is list and isinstance(value, str) and schema(arguments[0]).get("type") == "string":
        value = [item.strip() for item in value.split(",") if item.strip()]
    if origin is list and isinstance(value, list):
        return [read(arguments[0], item, f"{path}[{index}]") for index, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {name: read(arguments[1], item, f"{path}.{name}") for name, item in value.items()}
    if dataclasses.is_dataclass(hint) and isinstance(value, dict):
        return _read_object(hint, value, f"{path}." if path else "")
    is_number = isinstance(value, (int, Decimal)) and not isinstance(value, bool)
    if is_number and (hint in (float, Decimal) or (hint is int and value == int(value))):
        return hint(value)
    if hint is Any or type(value) is hint or (origin is Literal and value in arguments):
        return value
    expected = f"one of {', '.join(map(str, arguments))}" if origin is Literal else f"of type {schema(hint)['type']}"
    raise Error(f"the setting `{path}` must be {expected}" if path else "the settings are not an object")


def _read_object(settings: Any, given: dict[str, Any], prefix: str) -> Any:
    fields = _fields(settings)
    for name in given:
        if name not in fields:
            raise Error(f"there is no setting `{prefix}{name}`; the settings are: {', '.join(fields) or 'none'}")
    for name, (field, _) in fields.items():
        if name not in given and _is_required(field):
            raise Error(f"the setting `{prefix}{name}` is required")
    return settings(**{name: read(fields[name][1], value, prefix + name) for name, value in given.items()})
