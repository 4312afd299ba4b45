"""A weighted mean of forecasters, each of which may see only some columns."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from .._data.batch import LabelledBatch, encoded_columns
from .._devices.base import Array, to_host
from .._support import settings
from .base import BaseForecaster


class Ensemble(BaseForecaster):
    """Fit several forecasters on the same rows, and average their forecasts. Each runs its own closed loop.

    A member that blows up within the horizon is left out of that forecast. It is an error only if
    that leaves some column with no member.

    Parameters
    ----------
    forecasters
        A list of echokern forecasters.
    weights
        One for each, in any units. They are equal by default. A member's weight may be a list, with one for each of
        its columns; there, 0 means that it only reads that column.
    columns
        For each member, the columns of `y` that it reads and forecasts, by name or number. By default, all.
    inputs
        The same for the columns of `X`.
    missing, nonnegative
        As for `Forecaster`. They stand in for those of the members.

    Attributes
    ----------
    forecasters_
        The fitted forecasters.
    weights_
        Weights that sum to 1, or a row of them for each member and a column for each of `y`, if they differ by column.
    columns_of_, inputs_of_
        The numbers of each member's columns and known inputs.

    Examples
    --------
    >>> from echokern import Adjusted
    >>> last, mean = Adjusted(level_rate=1), Adjusted(level_rate=0)
    >>> Ensemble([last, mean], weights=[3, 1]).fit([0, 0, 0, 16]).forecast(2)
    array([13., 13.])
    >>> Ensemble([last, mean], columns=[[0], [1]]).fit([[0, 0], [0, 0], [0, 0], [16, 16]]).forecast(1)
    array([[16.,  4.]])
    """

    forecasters_: list[BaseForecaster]
    weights_: NDArray[Any]
    columns_of_: list[list[int]]
    inputs_of_: list[list[int]]

    def __init__(
        self,
        forecasters: Sequence[BaseForecaster],
        weights: Sequence[float | Sequence[float]] | None = None,
        *,
        columns: Sequence[Sequence[Any]] | None = None,
        inputs: Sequence[Sequence[Any]] | None = None,
        missing: Any = "auto",
        nonnegative: bool | str = "auto",
    ) -> None:
        self.forecasters = forecasters
        self.weights = weights
        self.columns = columns
        self.inputs = inputs
        self.missing = missing
        self.nonnegative = nonnegative

    def _fitted(self, batch: LabelledBatch) -> Self:
        members = self.forecasters
        if not (isinstance(members, Sequence) and members and all(isinstance(m, BaseForecaster) for m in members)):
            raise ValueError(f"forecasters must be a list of echokern forecasters, not {members!r}.")
        views = self._planned(batch)._views(batch)
        return self._of(batch, [clone(member)._fitted(view) for member, view in zip(members, views, strict=True)])

    def _planned(self, batch: LabelledBatch) -> Self:
        """Fitted but for its members."""
        model = self._with_schema(batch)
        model.columns_of_ = self._numbers("columns", self.columns, batch.names, batch.width)
        model.inputs_of_ = self._numbers("inputs", self.inputs, batch.known_names, batch.n_inputs)
        model.weights_ = model._shares(batch)
        return model

    def _numbers(self, title: str, chosen: Any, names: list[Any] | None, width: int) -> list[list[int]]:
        if chosen is None:
            return [list(range(width)) for _ in self.forecasters]
        if len(chosen) != len(self.forecasters) or any(np.ndim(items) != 1 for items in chosen):
            raise ValueError(f"{title} must have a list for each of the {len(self.forecasters)} forecasters.")

        def number(item: Any) -> int:
            if isinstance(item, Integral) and 0 <= int(item) < width:
                return int(item)
            if item not in (names or []):
                raise ValueError(f"{title} has {item!r}, which is neither a name nor a number below {width}.")
            return (names or []).index(item)

        return [[number(item) for item in items] for items in chosen]

    def _shares(self, batch: LabelledBatch) -> NDArray[Any]:
        weights: Any = [1] * len(self.forecasters) if self.weights is None else self.weights
        if len(weights) != len(self.forecasters):
            raise ValueError(f"There are {len(weights)} weights for {len(self.forecasters)} forecasters.")
        table = np.zeros((len(weights), batch.width))
        for row, weight, columns in zip(table, weights, self.columns_of_, strict=True):
            if not np.ndim(weight):
                row[columns] = settings.number("Each weight", weight, positive=True)
            elif len(weight) == len(columns):
                row[columns] = [settings.number("Each weight", each) for each in weight]
            else:
                raise ValueError(f"A member has {len(weight)} weights for its {len(columns)} columns.")
        if not table.any(axis=1).all():
            raise ValueError("Each member needs a column in which its weight is above 0.")
        if not table.any(axis=0).all():
            raise ValueError(f"No member forecasts the column {batch.column_name(int(table.any(axis=0).argmin()))!r}.")
        table /= table.sum(axis=0)
        return table if np.ptp(table, axis=1).any() else table[:, 0].copy()

    def _of(self, batch: LabelledBatch, fitted: list[BaseForecaster]) -> Self:
        """Made of members that are already fitted on these rows."""
        if len({member._leads for member in fitted} - {None}) > 1:
            raise ValueError("The direct forecasters in an ensemble need the same horizon.")
        model = self._planned(batch)
        model.forecasters_ = fitted
        return model

    def _views(self, batch: LabelledBatch) -> Iterator[LabelledBatch]:
        """What each member sees of these rows."""
        return map(batch.select, self.columns_of_, self.inputs_of_)

    def _members_with(self, batch: LabelledBatch) -> Iterator[tuple[BaseForecaster, LabelledBatch]]:
        return zip(self.forecasters_, self._views(batch), strict=True)

    def _update(self, batch: LabelledBatch) -> Self:
        model = self._moved(batch)
        model.forecasters_ = [member._update(view) for member, view in self._members_with(batch)]
        return model

    def _rewound(self, batch: LabelledBatch, n_back: int) -> Self:
        model = self._moved_back(batch)
        model.forecasters_ = [member._rewound(view, n_back) for member, view in self._members_with(batch)]
        return model

    def _partial_fit(self, batch: LabelledBatch) -> Self:
        model = self._moved(batch)
        model.forecasters_ = [member._partial_fit(view) for member, view in self._members_with(batch)]
        return model

    def _mean(self, forecast: Callable[[BaseForecaster, list[int], list[int]], Array]) -> Any:
        """Of each member's `forecast`, given the member, its columns and its inputs."""
        width = self.schema_.width
        weights = np.broadcast_to(self.weights_.reshape(len(self.forecasters_), -1), (len(self.forecasters_), width))
        for number, member in enumerate(self.forecasters_):
            columns = self.columns_of_[number]
            values = to_host(forecast(member, columns, self.inputs_of_[number]))
            if number == 0:
                total = np.zeros((*values.shape[:2], width), values.dtype)
                shares = np.zeros((len(values), 1, width), values.dtype)
                furthest = None  # for a start where every member of a column blows up
            where = slice(None) if columns == list(range(width)) else columns
            weight = weights[number, columns].astype(values.dtype)
            sound = ~np.isnan(values[:, -1:, :1])
            total[..., where] += weight * np.where(sound, values, 0)
            shares[..., where] += weight * sound
            if not sound.all():
                furthest = np.full_like(total, np.nan) if furthest is None else furthest
                is_wanted = np.isnan(furthest[..., where]) & (weight > 0)
                furthest[..., where] = np.where(is_wanted, values, furthest[..., where])
        if furthest is None:
            return total / shares
        mean = np.where(shares > 0, total / np.where(shares > 0, shares, 1), furthest)
        mean[np.isnan(mean).any(axis=2)] = np.nan
        return mean

    def _ahead(self, horizon: int, known: Array, history: LabelledBatch | None) -> Array:
        def forecast(member: BaseForecaster, columns: list[int], inputs: list[int]) -> Array:
            own_known = known[:, : member._leads or horizon, encoded_columns(self.schema_.categories, inputs)]
            return member._ahead(horizon, own_known, None if history is None else history.select(columns, inputs))

        return self._mean(forecast)

    def _forecast_along(self, batch: LabelledBatch, cuts: NDArray[Any], horizon: int) -> NDArray[Any]:
        return self._mean(
            lambda member, columns, inputs: member._forecast_along(batch.select(columns, inputs), cuts, horizon)
        )

    @property
    def _is_by_column(self) -> bool:
        return self.weights_.ndim > 1 or super()._is_by_column

    @property
    def _parts(self) -> list[BaseForecaster]:
        return self.forecasters_
