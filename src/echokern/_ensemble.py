"""A weighted mean of forecasters."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from . import _settings as settings
from ._base import BaseForecaster
from ._devices.base import Array, to_host
from ._schema import Given


class Ensemble(BaseForecaster):
    """Fit several forecasters on the same rows, and average their forecasts. Each runs its own closed loop.

    A member that blows up within the horizon is left out of that forecast. It is an error only if all do.

    Parameters
    ----------
    forecasters
        A list of echokern forecasters.
    weights
        One for each, in any units. They are equal by default.

    Attributes
    ----------
    forecasters_, weights_
        The fitted forecasters, and weights that sum to 1.

    Examples
    --------
    >>> from echokern import Adjusted
    >>> last, mean = Adjusted(level_rate=1), Adjusted(level_rate=0)
    >>> Ensemble([last, mean], weights=[3, 1]).fit([0, 0, 0, 16]).forecast(2)
    array([13., 13.])
    """

    forecasters_: list[BaseForecaster]
    weights_: NDArray[Any]

    def __init__(self, forecasters: Sequence[BaseForecaster], weights: Sequence[float] | None = None) -> None:
        self.forecasters = forecasters
        self.weights = weights

    def _fitted(self, given: Given) -> Self:
        members = self.forecasters
        if not (isinstance(members, Sequence) and members and all(isinstance(m, BaseForecaster) for m in members)):
            raise ValueError(f"forecasters must be a list of echokern forecasters, not {members!r}.")
        self._shares()
        return self._of(given, [clone(member)._fitted(given) for member in members])

    def _shares(self) -> NDArray[Any]:
        given = [1] * len(self.forecasters) if self.weights is None else self.weights
        weights = np.array([settings.number("Each weight", weight, positive=True) for weight in given])
        if len(weights) != len(self.forecasters):
            raise ValueError(f"There are {len(weights)} weights for {len(self.forecasters)} forecasters.")
        return weights / weights.sum()

    def _of(self, given: Given, fitted: list[BaseForecaster]) -> Self:
        """Made of members that are already fitted on these rows."""
        if len({member._leads for member in fitted} - {None}) > 1:
            raise ValueError("The direct forecasters in an ensemble need the same horizon.")
        model = self._begun(given)
        model.forecasters_, model.weights_ = fitted, self._shares()
        return model

    def _passed(self, given: Given) -> Self:
        model = self._moved(given)
        model.forecasters_ = [member._passed(given) for member in self.forecasters_]
        return model

    def _taught(self, given: Given) -> Self:
        model = self._moved(given)
        model.forecasters_ = [member._taught(given) for member in self.forecasters_]
        return model

    def _mean(self, forecast: Callable[[BaseForecaster], Array]) -> Any:
        total: Any = 0.0
        shares: Any = 0.0
        furthest: Any = np.nan  # for a start where every member blows up
        for member, weight in zip(self.forecasters_, self.weights_.tolist(), strict=True):
            values = to_host(forecast(member))
            sound = ~np.isnan(values[:, -1:, :1])
            total, shares = total + weight * np.where(sound, values, 0), shares + weight * sound.astype(values.dtype)
            furthest = furthest if sound.all() else np.where(np.isnan(furthest), values, furthest)
        return np.where(shares > 0, total / np.where(shares > 0, shares, 1), furthest)

    def _ahead(self, horizon: int, known: Array, history: Given | None) -> Array:
        return self._mean(lambda member: member._ahead(horizon, known[:, : member._leads or horizon], history))

    def _along(self, given: Given, cuts: NDArray[Any], horizon: int) -> NDArray[Any]:
        return self._mean(lambda member: member._along(given, cuts, horizon))

    @property
    def _parts(self) -> list[BaseForecaster]:
        return self.forecasters_
