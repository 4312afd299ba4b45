"""A regressor's own readout as a forecaster, so that the search can weigh it against those that feed back."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._data.batch import LabelledBatch
from .._data.schema import Schema
from .._data.series import NothingToLearnError
from .._devices import get_device
from .._devices.base import Array, LinearReadout, to_host
from .._features.transformer import SeriesTransformer
from .._forecasting.base import BaseForecaster
from .._maths.drive import drive
from .._maths.feature_map import FeatureMap
from .._maths.states import State
from .._readout.regression import fit_features, readout_path, respond, settled_states, with_washout
from .._support import settings


@dataclass(frozen=True, eq=False)
class Driven(State):
    states: Array  # of the feature map


class OpenLoop(BaseForecaster):
    """Its features read only the known inputs. The settings are a `Regressor`'s, and None leaves alpha open."""

    readout_: LinearReadout
    alpha_: float
    _features_: SeriesTransformer

    def __init__(
        self,
        features: SeriesTransformer | None = None,
        *,
        alpha: float | None = None,
        washout: int | str = "auto",
        standardize: bool = True,
        input_weight: float = 1.0,
        device: str = "cpu",
    ) -> None:
        self.features = features
        self.alpha = alpha
        self.washout = washout
        self.standardize = standardize
        self.input_weight = input_weight
        self.device = device

    def _fitted(self, batch: LabelledBatch) -> Self:
        return self._path(batch, [self.alpha_])[0]

    def _path(self, batch: LabelledBatch, alphas: Sequence[float]) -> list[Self]:
        """A fitted copy for each alpha, or only for its own if it has one. None has an origin."""
        assert self.features is not None
        alphas = alphas if self.alpha is None else [self.alpha]
        model = self._with_schema(batch, Schema.of(batch, self.standardize))
        model._washout_ = settings.washout(self.washout, int(batch.lengths.min()))
        rows = with_washout(batch, model._washout_)
        if np.isnan(rows.values).all(axis=0).any():
            raise NothingToLearnError("A column has no values after the washout.")
        rows = rows.replacing(known=model._scaled(rows.known))
        model._features_ = fit_features(self.features, rows, self.device)
        readouts = readout_path(model._feature_map, rows, alphas, self.input_weight)
        path = [copy.copy(model) for _ in alphas]
        for fitted, readout, alpha in zip(path, readouts, alphas, strict=True):
            fitted.readout_ = readout
            fitted.alpha_ = alpha
        return path

    def _read(self, state: Driven | None, batch: LabelledBatch) -> Driven:
        inputs = self._scaled(batch.known)
        states = state.states if state else settled_states(self._feature_map, inputs, batch.lengths, self._washout_)
        return Driven(to_host(drive(self._feature_map, inputs, batch.lengths, self._feature_map.device.array(states))))

    def _predict(self, state: Driven, known: NDArray[Any]) -> NDArray[Any]:
        return self._run(state, known[:, None], 1)[:, 0]

    def _run(self, state: Driven, known: NDArray[Any], horizon: int, dtype: DTypeLike = float) -> NDArray[Any]:
        inputs = self._scaled(known[:, :horizon].reshape(-1, known.shape[2]))
        outputs = respond(self._feature_map, self.readout_, inputs, np.full(len(known), horizon), state.states)
        return to_host(outputs).reshape(len(known), horizon, -1).astype(dtype)

    def _scaled(self, known: NDArray[Any]) -> Array:
        return self.schema_.known_scaling.apply(get_device(self.device), known, float)

    @property
    def _feature_map(self) -> FeatureMap:
        return self._features_._map(self.device, np.dtype(float))

    @property
    def _min_history(self) -> int:
        return self._features_._min_history
