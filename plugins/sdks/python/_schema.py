"""The JSON Schema of a config's type."""

from types import NoneType, UnionType
from typing import Any, Literal, NotRequired, Required, Union, get_args, get_origin, get_type_hints, is_typeddict

_PLAIN: dict[Any, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
    list: "array",
    dict: "object",
}


def schema_of(hint: Any) -> dict[str, Any]:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return {}
    if is_typeddict(hint):
        return _fields_of(hint)
    if origin is list:
        return {"type": "array", "items": schema_of(arguments[0])}
    if origin is dict:
        return {"type": "object", "additionalProperties": schema_of(arguments[1])}
    if origin is Literal and all(isinstance(choice, str) for choice in arguments):
        return {"type": "string", "enum": list(arguments)}
    if origin in (Union, UnionType):
        return {"anyOf": [schema_of(choice) for choice in arguments]}
    if hint in _PLAIN:
        return {"type": _PLAIN[hint]}
    raise TypeError(f"a config cannot hold {hint!r}; use a TypedDict of JSON's types, or pass config_schema")


def _fields_of(hint: Any) -> dict[str, Any]:
    # Under `from __future__ import annotations`, `__required_keys__` overlooks these marks.
    marks = {name: get_origin(field) for name, field in get_type_hints(hint, include_extras=True).items()}
    required = [
        name
        for name, mark in marks.items()
        if mark is Required or (mark is not NotRequired and name in hint.__required_keys__)
    ]
    return {
        "type": "object",
        "properties": {name: schema_of(field) for name, field in get_type_hints(hint).items()},
        "required": required,
        "additionalProperties": False,
    }
