"""From a tree of records to the model. Only classes that have been registered are made."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._support.functions import PriorError
from .mapping import BY_RECORD, Mapping
from .schema import Field

_UNREGISTERED: dict[str, Callable[[dict[str, Any]], Any]] = {
    "table": dict,
    "time": lambda time: pd.Index([time["label"]], time["dtype"], name=time["name"]),
    "labels": lambda labels: np.array(labels["items"], str if labels["is_text"] else object),
    "sparse_matrix": lambda links: sparse.coo_array(
        (links["values"], (links["rows"], links["columns"])), links["shape"]
    ),
}


class Decoder:
    """Makes the objects of one tree. Its models get `device` and `prior`, which a file does not hold."""

    def __init__(self, device: str, prior: Callable[..., Any] | None = None) -> None:
        self.has_used_prior = False
        self._prior = prior
        self._device = device
        self._shared: dict[tuple[str, int], Any] = {}

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "same" in node:
            return self._shared[node["type"], node["same"]]
        value = self._value(node)
        if "id" in node:
            self._shared[node["type"], node["id"]] = value
        return value

    def _each(self, nodes: dict[str, Any]) -> dict[str, Any]:
        """In the file's order, where a shared part comes before the references to it."""
        return {name: self.decode(node) for name, node in nodes.items()}

    def _value(self, node: dict[str, Any]) -> Any:
        kind = node["type"]
        if kind == "tuple":
            return tuple(self.decode(node["items"]))
        if kind == "function":
            return self._function(node["fields"]["name"])
        if kind in _UNREGISTERED:
            return _UNREGISTERED[kind](self._each(node["fields"]))
        mapping = BY_RECORD[kind]
        if mapping.parameters is None:
            return mapping.kind(**self._attributes(node, mapping))
        model = mapping.kind(**_renamed(self._each(node["settings"]), mapping.parameters))
        if hasattr(model, "device"):
            model.device = self._device
        if "fields" in node:
            vars(model).update(self._attributes(node, mapping))
            vars(model).update({name: make() for name, make in mapping.transient.items() if make})
        return model

    def _function(self, name: str) -> Callable[..., Any]:
        if self._prior is None:
            raise PriorError(
                f"This model has the prior {name}, and a file holds no code. So it can be opened only in Python, "
                "with that function: echokern.load(path, prior=...)."
            )
        self.has_used_prior = True
        return self._prior

    def _attributes(self, node: dict[str, Any], mapping: Mapping) -> dict[str, Any]:
        values = self._each(node["fields"])
        return _renamed(values, mapping.attributes)


def _renamed(values: dict[str, Any], names: list[tuple[Field, str]]) -> dict[str, Any]:
    return {name: values.get(field.name, field.default) for field, name in names}
