"""Check a tree against the schema."""

from functools import cache
from typing import Any

import numpy as np

from .schema import GROUPS, RECORDS, REQUIRED, Field

# bool comes before int, of which it is a kind.
_LEAF_TYPES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "text", np.ndarray: "array"}
_LIST = "list of "


def validate(tree: Any) -> None:
    """Raise a `ValueError` unless every record has its fields, with their types, and no others."""
    _check(tree, "any_model", "model")


@cache
def alternatives(expected: str) -> frozenset[str]:
    """The types that a field may have, with groups written out."""
    found: set[str] = set()
    for name in expected.split(" or "):
        found |= alternatives(GROUPS[name]) if name in GROUPS else {name}
    if "number" in found:
        found.add("integer")
    return frozenset(found)


def _type_of(node: Any) -> str:
    if isinstance(node, dict):
        return node["type"]
    if isinstance(node, list):
        return "list"
    return _LEAF_TYPES.get(type(node)) or next(name for kind, name in _LEAF_TYPES.items() if isinstance(node, kind))


@cache
def _item_type(expected: str) -> str | None:
    """What a list in a field of this type holds. None if it cannot be a list."""
    if expected == "value":
        return expected
    return next((name.removeprefix(_LIST) for name in alternatives(expected) if name.startswith(_LIST)), None)


def _check(node: Any, expected: str, where: str) -> None:
    if expected == "value" and type(node) in _LEAF_TYPES:
        return
    found = _type_of(node)
    item_type = _item_type(expected) if found == "list" else None
    if item_type == "value" and _LEAF_TYPES.keys() >= set(map(type, node)):
        return  # such as the names of thousands of columns
    if item_type:
        for item in node:
            _check(item, item_type, where)
    elif expected != "value" and found not in alternatives(expected):
        raise ValueError(f"{where} should be {expected}, not {found}")
    elif isinstance(node, dict) and "same" not in node:
        _check_contents(node, found)


def _check_contents(node: dict[str, Any], kind: str) -> None:
    if kind == "tuple":
        _check(node["items"], "value", kind)
    elif kind == "table":
        _check(list(node["fields"].values()), "value", kind)
    else:
        record = RECORDS[kind]
        if record.settings is not None:
            _check_fields(node["settings"], record.settings, kind)
        if record.settings is None or "fields" in node:
            _check_fields(node["fields"], record.fields, kind)


def _check_fields(nodes: dict[str, Any], fields: list[Field], kind: str) -> None:
    n_found = 0
    for field in fields:
        if field.name in nodes:
            n_found += 1
            _check(nodes[field.name], field.type, f"{kind}.{field.name}")
        elif field.default is REQUIRED:
            raise ValueError(f"{kind}.{field.name} is missing")
    if n_found < len(nodes):
        unknown = sorted(set(nodes) - {field.name for field in fields})
        raise ValueError(f"{kind} has no field {unknown[0]!r}")
