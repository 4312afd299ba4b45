"""The operations on validated series that each kind of forecaster supplies, and what follows from them."""

import copy
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from .._data.batch import LabelledBatch, Layout
from .._data.schema import Schema
from .._data.screening.nonnegative import never_negative
from .._data.screening.screen import Screen
from .._devices.base import Array
from .._maths.intervals import Calibration
from .._persistence.saveable import Saveable
from .journal import Journal


class ForecasterCore(Saveable, BaseEstimator, ABC):
    _fitted_mark = "schema_"
    _follows_levels = False
    _is_local = False  # whether its cost grows only in proportion to the columns
    missing: Any
    nonnegative: bool | str
    schema_: Schema
    layout_: Layout
    calibration_: Calibration | None
    floor_: NDArray[Any]  # which columns are kept at or above zero
    # A forecaster inside another has neither of these until it is given rows of its own.
    screen_: Screen | None
    journal_: Journal | None

    # The first three return a changed copy, so that a failure leaves the model as it was.

    @abstractmethod
    def _fitted(self, batch: LabelledBatch) -> Self: ...

    @abstractmethod
    def _update(self, batch: LabelledBatch) -> Self:
        """With its origin after these rows."""

    @abstractmethod
    def _partial_fit(self, batch: LabelledBatch) -> Self:
        """Having learned from these rows too. One series continues the model's own, if it has an origin."""

    @abstractmethod
    def _rewound(self, batch: LabelledBatch, n_back: int) -> Self:
        """With its origin after these rows, which are all but the last `n_back` of those that it was fitted on."""

    @abstractmethod
    def _ahead(self, horizon: int, known: Array, history: LabelledBatch | None) -> Array:
        """Forecasts, (n, horizon, d), that are NaN from where they blow up."""

    @abstractmethod
    def _forecast_along(self, batch: LabelledBatch, cuts: NDArray[Any], horizon: int) -> NDArray[Any]:
        """The same from the first `cuts[i]` rows of one series. No later row of y may reach forecast i."""

    @property
    def _parts(self) -> list[Any]:
        """The fitted forecasters inside this one."""
        return []

    @property
    def _grid(self) -> tuple[int, ...] | None:
        """The shape that one row may have."""
        return None

    @property
    def _device(self) -> str:
        """Where it computes: the first device of a forecaster inside it that is not the CPU."""
        return next((part._device for part in self._parts if part._device != "cpu"), "cpu")

    @property
    def _is_by_column(self) -> bool:
        """Whether some columns are forecast without others."""
        return any(part._is_by_column for part in self._parts)

    @property
    def _has_origin(self) -> bool:
        return all(part._has_origin for part in self._parts)

    @property
    def _can_learn(self) -> bool:
        return all(part._can_learn for part in self._parts)

    @property
    def _min_history(self) -> int:
        return max((part._min_history for part in self._parts), default=0)

    @property
    def _leads(self) -> int | None:
        """The horizon of a direct strategy."""
        return max((part._leads or 0 for part in self._parts), default=0) or None

    @property
    def washout_(self) -> int:
        """How many rows of a history warm the state up."""
        return max((part.washout_ for part in self._parts), default=0)

    def _with_schema(self, batch: LabelledBatch, schema: Schema | None = None) -> Self:
        model = copy.copy(self)
        model.schema_ = schema or Schema.of(batch)
        model.layout_ = batch.layout
        model.floor_ = np.zeros(batch.width, bool) if batch.floors is None else batch.floors
        model.calibration_ = model.screen_ = model.journal_ = None
        return model

    def _moved(self, batch: LabelledBatch) -> Self:
        model = copy.copy(self)
        if self.layout_.clock and self._has_origin and batch.layout.single:
            model.layout_ = self.layout_.moved(len(batch.values), batch.clock)
        model.floor_ = self._floors_after(batch)
        return model

    def _moved_back(self, batch: LabelledBatch) -> Self:
        model = copy.copy(self)
        model.layout_ = batch.layout
        return model

    def _floors_after(self, batch: LabelledBatch | None) -> NDArray[Any]:
        """A negative value shows that its column has no floor."""
        if batch is None or not self.floor_.any():
            return self.floor_
        return self.floor_ & never_negative(batch.values)
