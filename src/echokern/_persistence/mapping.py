"""Which class stands for which record. Each layer registers its own, in its `records.py`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .schema import RECORDS, Field

Conversion = Callable[[Any], Any]


@dataclass(frozen=True)
class Mapping:
    record: str
    kind: type
    parameters: list[tuple[Field, str]] | None  # a model's settings, each with the constructor's name for it
    attributes: list[tuple[Field, str]]  # the other fields, each with the attribute that holds it
    to_file: dict[str, Conversion]
    transient: dict[str, Callable[[], Any] | None]


BY_RECORD: dict[str, Mapping] = {}
BY_CLASS: dict[type, Mapping] = {}
STAND_INS: dict[type, Conversion] = {}


def register(
    record: str,
    kind: type,
    attributes: dict[str, str] | None = None,
    *,
    parameters: dict[str, str] | None = None,
    to_file: dict[str, Conversion] | None = None,
    transient: dict[str, Callable[[], Any] | None] | None = None,
) -> None:
    """Save the objects of a class as a record of the schema.

    Parameters
    ----------
    record : str
        The record's name.
    kind : type
        An estimator, a dataclass or a named tuple.
    attributes : dict, optional
        From a field to the attribute that holds it. A field that is not listed is held under its own name, which in
        an estimator ends with an underscore.
    parameters : dict, optional
        The same from a setting to the parameter of an estimator's constructor.
    to_file : dict, optional
        From a field to a function that its value passes through on its way.
    transient : dict, optional
        The attributes that are not saved, each with the function that makes it anew in a loaded estimator, or None.
    """
    fields = RECORDS[record].fields
    settings = RECORDS[record].settings
    mapping = Mapping(
        record,
        kind,
        None if settings is None else _named(settings, parameters or {}, ""),
        _named(fields, attributes or {}, "" if settings is None else "_"),
        to_file or {},
        transient or {},
    )
    BY_RECORD[record] = mapping
    BY_CLASS[kind] = mapping


def register_stand_in(kind: type, stand_in: Conversion) -> None:
    """Save the objects of a class as what `stand_in` makes of them, which is also what is loaded."""
    STAND_INS[kind] = stand_in


def _named(fields: list[Field], names: dict[str, str], suffix: str) -> list[tuple[Field, str]]:
    return [(field, names.get(field.name, field.name + suffix)) for field in fields]
