"""From a model to the tree of its records."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._devices.base import is_tensor, to_host
from .._support.functions import qualified_name
from .mapping import BY_CLASS, STAND_INS, Mapping
from .schema import REQUIRED, Field
from .validation import alternatives


def encode(model: Any, keep_learning: bool) -> Any:
    """The tree of a model, with NumPy arrays among its leaves."""
    return _Encoder(keep_learning).encode(model, type(model).__name__)


class _Function(NamedTuple):
    """One that the schema has a place for, and that is saved by name. Any other is refused."""

    function: Any


class _Encoder:
    """`where` is the path from the model to a value, for the error that refuses it."""

    def __init__(self, keep_learning: bool) -> None:
        self._keep_learning = keep_learning
        self._seen: dict[int, tuple[Any, Any]] = {}  # holding a value keeps its id its own
        self._n_shared = 0
        self._function: Any = None  # the one that the file names

    def encode(self, value: Any, where: str) -> Any:
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.integer | np.floating | np.bool_):
            return value.item()
        if type(value) is list:
            return [self.encode(item, where) for item in value]
        if type(value) is tuple:
            return {"type": "tuple", "items": self.encode(list(value), where)}
        if id(value) in self._seen:
            return self._reference(self._seen[id(value)][1])
        node = self._node(value, where)
        self._seen[id(value)] = (value, node)
        return node

    def _reference(self, first: Any) -> Any:
        """A checkpoint shares most of its parts with its model, and they are written once."""
        if isinstance(first, np.ndarray) or "same" in first:
            return first
        if "id" not in first:
            self._n_shared += 1
            first["id"] = self._n_shared
        return {"type": first["type"], "same": first["id"]}

    def _node(self, value: Any, where: str) -> Any:
        if type(value) in BY_CLASS:
            return self._mapped(value, BY_CLASS[type(value)], where)
        if type(value) is _Function:
            return self._named(value.function, where)
        if type(value) in STAND_INS:
            return self.encode(STAND_INS[type(value)](value), where)
        if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
            return self._record("labels", {"items": value.tolist(), "is_text": value.dtype.kind == "U"}, where)
        if is_tensor(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf"):
            return to_host(value)
        if sparse.issparse(value):
            links = value.tocoo()
            fields = {"values": links.data, "rows": links.row, "columns": links.col, "shape": links.shape}
            return self._record("sparse_matrix", fields, where)
        if isinstance(value, pd.Index) and len(value) == 1:
            return self._record("time", _time_fields(value), where)
        if type(value) is dict:
            return self._record("table", value, where)
        raise ValueError(
            f"Cannot save {where}, which is {value!r}: a model file holds only arrays, plain values and "
            "echokern's own parts, so that loading it runs no code. Use pickle or joblib for this model."
        )

    def _named(self, function: Any, where: str) -> dict[str, Any]:
        if self._function is None:
            self._function = function
        if function != self._function:
            raise ValueError(
                f"Cannot save {where}: a model file takes one prior, and {qualified_name(function)} is a second. "
                "Save the members one by one, or fit again if the prior was changed after the fit."
            )
        return self._record("function", {"name": qualified_name(function)}, where)

    def _each(self, values: dict[str, Any], where: str) -> dict[str, Any]:
        return {name: self.encode(value, f"{where}.{name}") for name, value in values.items()}

    def _record(self, record: str, fields: dict[str, Any], where: str) -> dict[str, Any]:
        return {"type": record, "fields": self._each(fields, where)}

    def _mapped(self, owner: Any, mapping: Mapping, where: str) -> dict[str, Any]:
        node: dict[str, Any] = {"type": mapping.record}
        if mapping.parameters is not None:
            settings = {field.name: _setting(field, getattr(owner, name)) for field, name in mapping.parameters}
            node["settings"] = self._each(settings, where)
        if mapping.parameters is None or hasattr(owner, owner._fitted_mark):
            node["fields"] = self._each(self._fields(owner, mapping), where)
        return node

    def _fields(self, owner: Any, mapping: Mapping) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for field, attribute in mapping.attributes:
            if field.only_for_learning and not self._keep_learning:
                fields[field.name] = None
            elif field.name in mapping.to_file:
                fields[field.name] = mapping.to_file[field.name](getattr(owner, attribute))
            elif field.default is REQUIRED or hasattr(owner, attribute):
                fields[field.name] = _marked(field, getattr(owner, attribute))
        return fields


def _marked(field: Field, value: Any) -> Any:
    return _Function(value) if "function" in alternatives(field.type) and callable(value) else value


def _setting(field: Field, value: Any) -> Any:
    if field.name == "dtype":
        return np.dtype(value).name
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # what it drew is saved
    if isinstance(value, pd.Series | pd.DataFrame):
        return value.to_numpy(float)
    if isinstance(value, pd.Index):
        return value.tolist()
    return _marked(field, value)


def _time_fields(index: Any) -> dict[str, Any]:
    dtype = str(index.dtype)
    try:
        pd.api.types.pandas_dtype(dtype)
    except TypeError:
        raise ValueError(
            f"Cannot save the time zone {index.tz!r}. Give the index a named one, such as 'UTC'."
        ) from None
    label = index.tolist()[0]
    return {"label": label if isinstance(label, int | float) else str(label), "dtype": dtype, "name": index.name}
