"""Model files: a zip archive of `model.json` and the `.npy` arrays that it refers to.

The names in `_TYPES`, and the fields of those types, are the format. Changing one needs a new
`VERSION` and a migration of older trees; `tests/models` keeps files of every version.
"""

import dataclasses
import json
import math
import os
import zipfile
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from .._data.batch import Layout
from .._data.clock import Clock
from .._data.scaling import Scaling
from .._data.schema import Schema
from .._data.screening.levels import Baseline, Level, Levels
from .._data.screening.screen import Screen
from .._data.series import is_labelled
from .._devices import specs
from .._devices.base import LinearReadout, is_tensor, to_host
from .._features.composite import Deep, Parallel
from .._features.delays import Delays
from .._features.kernel import RecurrentKernel
from .._features.reservoir import Reservoir
from .._features.transformer import Scratch, SeriesTransformer
from .._forecasting.adjusted import Adjusted
from .._forecasting.ensemble import Ensemble
from .._forecasting.forecaster import Forecaster
from .._forecasting.journal import Journal
from .._forecasting.local import LocalForecaster
from .._maths.backlog import Backlog
from .._maths.batch import SeriesBatch
from .._maths.intervals import Calibration
from .._maths.logarithm import Logarithm
from .._maths.normal_equations import Summary
from .._maths.patches import Tiling
from .._maths.predictor import Origin
from .._maths.profile import Profile
from .._maths.smoothing import Smoother
from .._persistence.atomic import replacing
from .._readout.learning import FitSettings, KeptRows, NormalSums
from .._selection.auto import AutoForecaster
from .._supervised.classifier import Classifier
from .._supervised.regressor import Regressor
from .consistency import check_model
from .migration import migrate

FORMAT, VERSION = "echokern model", 2
_TYPES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(AutoForecaster, Adjusted, Ensemble, Calibration, Logarithm, Profile, Smoother),
        *(Forecaster, Reservoir, RecurrentKernel, Delays),
        *(LocalForecaster, Tiling),
        *(Screen, Levels, Level, Baseline, Journal),
        *(Regressor, Classifier, Parallel, Deep, specs.CompositeSpec),
        *(specs.ReservoirSpec, specs.HadamardWeights, specs.DenseWeights, specs.SparseWeights),
        *(specs.KernelSpec, specs.Recursion, specs.DelaySpec),
        *(
            FitSettings,
            Schema,
            Scaling,
            Layout,
            Clock,
            Origin,
            LinearReadout,
            NormalSums,
            Summary,
            KeptRows,
            SeriesBatch,
        ),
    )
}

_OLD_NAMES = {"Recipe": "FitSettings", "Sums": "NormalSums", "Archive": "KeptRows", "Rows": "SeriesBatch"}
_OLD_NAMES |= {"recipe_": "fit_settings_", "memory_": "learning_state_", "reach_": "largest_value_"}
_OLD_NAMES |= {"quiet": "steps_since_gap"}


class _Encoder:
    def __init__(self, keep_learning: bool) -> None:
        self.arrays: list[Any] = []
        self._keep_learning = keep_learning
        self._seen: dict[int, tuple[Any, dict[str, Any]]] = {}  # holding a value keeps its id its own
        self._n_shared = 0

    def _each(self, items: dict[str, Any], where: str) -> dict[str, Any]:
        return {name: self.encode(value, f"{where}.{name}") for name, value in items.items()}

    def _estimator(self, model: Any, where: str) -> dict[str, Any]:
        fitted = {name: value for name, value in vars(model).items() if name.endswith("_")}
        if "learning_state_" in fitted and not self._keep_learning:
            fitted["learning_state_"] = None
        settings = model.get_params(deep=False)
        if isinstance(settings.get("random_state"), np.random.Generator | np.random.RandomState):
            settings["random_state"] = None  # what it drew is saved
        settings |= {name: value.to_numpy(float) for name, value in settings.items() if is_labelled(value)}
        if "dtype" in settings:
            settings["dtype"] = np.dtype(settings["dtype"]).name
        return {"settings": self._each(settings, where), "fitted": self._each(fitted, where)}

    def encode(self, value: Any, where: str) -> Any:
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.integer | np.floating | np.bool_):
            return value.item()
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._node(value, where)
            return self._seen[id(value)][1]
        # A checkpoint shares most of its parts with its model, and they are written once.
        first = self._seen[id(value)][1]
        if "id" not in first:
            self._n_shared += 1
            first["id"] = self._n_shared
        return {"type": "same", "as": first["id"]}

    def _node(self, value: Any, where: str) -> dict[str, Any]:
        if isinstance(value, np.ndarray) and value.dtype.kind in "OU":  # a classifier's labels
            return {"type": "labels", "items": self.encode(value.tolist(), where), "text": value.dtype.kind == "U"}
        if sparse.issparse(value):
            links = value.tocoo()
            return {"type": "sparse", "items": self.encode([links.data, links.row, links.col, links.shape], where)}
        if isinstance(value, np.ndarray) or is_tensor(value):
            self.arrays.append(to_host(value))
            return {"type": "array", "file": f"{len(self.arrays) - 1}.npy"}
        if isinstance(value, pd.Index):  # a clock's origin
            label = value[0].item() if isinstance(value[0], np.generic) else value[0]
            text = label if isinstance(label, int | float) else str(label)
            return {"type": "index", "label": text, "dtype": _dtype_name(value), "name": self.encode(value.name, where)}
        value = value.settled() if isinstance(value, Backlog) else value
        name = type(value).__name__
        if _TYPES.get(name) is type(value):
            if isinstance(value, BaseEstimator):
                return {"type": name, **self._estimator(value, where)}
            if isinstance(value, tuple):
                return {"type": name, "fields": self._each(value._asdict(), where)}  # type: ignore[attr-defined]
            saved = (field.name for field in dataclasses.fields(value) if field.metadata.get("saved", True))
            return {"type": name, "fields": self._each({field: getattr(value, field) for field in saved}, where)}
        if type(value) in (list, tuple):
            return {"type": name, "items": [self.encode(item, where) for item in value]}
        if type(value) is dict:
            return {"type": name, "fields": self._each(value, where)}
        raise ValueError(
            f"Cannot save {where}, which is {value!r}: a model file holds only arrays, plain values and "
            "echokern's own parts, so that loading it runs no code. Use pickle or joblib for this model."
        )


def _dtype_name(index: Any) -> str:
    try:
        pd.api.types.pandas_dtype(str(index.dtype))
    except TypeError:
        raise ValueError(
            f"Cannot save the time zone {index.tz!r}. Give the index a named one, such as 'UTC'."
        ) from None
    return str(index.dtype)


def save(model: Any, path: str | os.PathLike[str], keep_learning: bool) -> None:
    encoder = _Encoder(keep_learning)
    tree = {"format": FORMAT, "version": VERSION, "model": encoder.encode(model, type(model).__name__)}
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(tree, indent=1))
        for number, array in enumerate(encoder.arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


class _Decoder:
    def __init__(self, archive: zipfile.ZipFile, size: int, device: str) -> None:
        self._archive, self._unread, self._device = archive, size, device
        self._shared: dict[int, Any] = {}

    def member(self, name: str) -> Any:
        """Open a member, if the file is large enough to hold it beside those already read."""
        info = self._archive.getinfo(name)
        self._unread -= info.file_size
        if self._unread < 0:
            raise ValueError(f"{name} claims {info.file_size:,} bytes, more than the file holds")
        return self._archive.open(info)

    def _array(self, name: str) -> Any:
        with self.member(name) as member:
            np.lib.format.read_magic(member)
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            held = self._archive.getinfo(name).file_size - member.tell()
            if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != held:
                raise ValueError(f"{name} claims {shape} of {dtype}, but holds {held:,} bytes")
            member.seek(0)
            array = np.lib.format.read_array(member, allow_pickle=False)  # reading to the end checks the CRC
        return array.astype(dtype.newbyteorder("="), copy=False)

    def _each(self, items: dict[str, Any]) -> dict[str, Any]:
        return {_OLD_NAMES.get(name, name): self.decode(value) for name, value in items.items()}

    def decode(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if node["type"] == "same":
            return self._shared[node["as"]]
        value = self._value(node)
        if "id" in node:
            self._shared[node["id"]] = value
        return value

    def _value(self, node: dict[str, Any]) -> Any:
        kind = node["type"]
        if kind == "array":
            return self._array(node["file"])
        if kind == "labels":
            return np.array(self.decode(node["items"]), str if node["text"] else object)
        if kind == "sparse":
            values, rows, columns, shape = self.decode(node["items"])
            return sparse.coo_array((values, (rows, columns)), shape)
        if kind == "index":
            return pd.Index([node["label"]], node["dtype"], name=self.decode(node["name"]))
        if kind in ("list", "tuple"):
            return (list if kind == "list" else tuple)(map(self.decode, node["items"]))
        if kind == "Steps":
            fields = self._each(node["fields"])
            return SeriesBatch(fields["y"], fields["X"], fields["lengths"])
        kind = _OLD_NAMES.get(kind, kind)
        if "fields" in node:
            fields = self._each(node["fields"])
            if kind == "SeriesBatch" and "y" in fields:
                fields["values"] = fields.pop("y")
            return (dict if kind == "dict" else _TYPES[kind])(**fields)
        settings = self._each(node["settings"])
        model = _TYPES[kind](**settings | ({"device": self._device} if "device" in settings else {}))
        vars(model).update({name: value for name, value in self._each(node["fitted"]).items() if name.endswith("_")})
        if isinstance(model, SeriesTransformer):
            model._maps = Scratch()
        return model


class _NewerError(ValueError):
    pass


def load(path: str | os.PathLike[str], device: str = "cpu") -> Any:
    """Open a model that `save` wrote, to run on `device`. Nothing in the file is run or unpickled."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                decoder = _Decoder(archive, os.fstat(file.fileno()).st_size, device)
                with decoder.member("model.json") as member:
                    tree = json.load(member)
                if tree["format"] != FORMAT or tree["version"] < 1:
                    raise ValueError(f"its format is {tree['format']!r}, version {tree['version']}")
                if tree["version"] > VERSION:
                    raise _NewerError(
                        f"{os.fspath(path)} has format version {tree['version']}, from a newer echokern. "
                        f"This one reads up to version {VERSION}; upgrade it."
                    )
                model = decoder.decode(tree["model"])
            migrate(model, tree["version"])
            check_model(model)
        except _NewerError:
            raise
        except Exception as error:  # damage can surface as almost any error, from zip, JSON or NumPy
            raise ValueError(f"{os.fspath(path)} is not an echokern model, or is damaged ({error}).") from error
    return model
