"""echokern's forecasters behind sktime's interface. This module needs the `sktime` extra."""

import copy
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from ._features.delays import Delays
from ._forecasting.adjusted import Adjusted
from ._forecasting.base import read_training
from ._forecasting.forecaster import Forecaster
from ._forecasting.intake import screened_for_fit
from ._selection.auto import AutoForecaster
from ._selection.holdout import held_out_calibration

try:
    from sktime.forecasting.base import BaseForecaster
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("echokern.sktime needs sktime: pip install sktime") from error

__all__ = ["EchoForecaster"]


class EchoForecaster(BaseForecaster):
    """Use any echokern forecaster as an sktime forecaster, with updates, known inputs and intervals.

    `X` must cover every step up to the furthest in `fh`. An interval beyond the model's calibration is
    measured when it is asked for, with a copy that is fitted without the newest rows. In-sample forecasts
    are the model's `hindcast`, one step ahead.

    Parameters
    ----------
    model : forecaster, optional
        The default is `AutoForecaster()`, which is told the horizon if `fit` is.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from echokern import Adjusted
    >>> from echokern.sktime import EchoForecaster
    >>> y = pd.Series(2.0 * np.arange(20))
    >>> EchoForecaster(Adjusted(drift=1)).fit(y).predict([1, 3]).round(6).tolist()
    [40.0, 44.0]
    """

    _tags: ClassVar[dict[str, Any]] = {
        "authors": "echokern",
        "maintainers": "echokern",
        "y_inner_mtype": "pd.DataFrame",
        "X_inner_mtype": "pd.DataFrame",
        "requires-fh-in-fit": False,
        "capability:multivariate": True,
        "capability:exogenous": True,
        "capability:non_contiguous_X": False,
        "capability:insample": True,
        "capability:missing_values": True,
        "capability:pred_int": True,
        "capability:pred_int:insample": False,
        "capability:update": True,
    }

    def __init__(self, model: Any = None) -> None:
        self.model = model
        super().__init__()

    def _fit(self, y: Any, X: Any, fh: Any) -> Self:
        model = AutoForecaster() if self.model is None else clone(self.model)
        self._rows = y
        self._known = X
        if isinstance(model, AutoForecaster) and model.horizon is None and fh is not None:
            model.horizon = max(1, int(self._leads(fh).max()))
        self.model_ = model.fit(y, X)
        return self

    def _update(self, y: Any, X: Any = None, update_params: bool = True) -> Self:
        """sktime gives rows again, to overlap or to correct. Those that differ from ours are passed on."""
        rows = y.combine_first(self._rows)[self._rows.columns]
        is_changed = _differs(rows, self._rows)
        known = self._known
        if known is not None:
            known = (known if X is None else X.combine_first(known)[known.columns]).reindex(rows.index)
            is_changed |= _differs(known, self._known)
        if not is_changed.any():
            return self
        first = int(is_changed.argmax())
        model = copy.copy(self.model_)
        clock = model.layout_.clock
        if clock and clock.distance(rows.index[first:]) <= -model._n_correctable:
            self.model_ = model.fit(rows, known)
        else:
            take = model.partial_fit if update_params else model.update
            self.model_ = take(_with_times(rows.iloc[first:]), known)
        self._rows = rows
        self._known = known
        return self

    def _leads(self, fh: Any) -> Any:
        """In rows. On an index of whole numbers, sktime counts in the index's own units."""
        leads = fh.to_relative(self.cutoff).to_numpy().astype(int)
        index = self._rows.index
        step = int(np.diff(index).min()) if index.dtype.kind in "iu" and len(index) > 1 else 1
        if (leads % step).any():
            raise ValueError(f"The rows of y are {step} apart, so fh must hold multiples of {step}, not {leads}.")
        return leads // step

    def _arguments(self, fh: Any, X: Any) -> dict[str, Any]:
        """Of `forecast`. sktime may have moved its cutoff back before the model's origin."""
        horizon = int(self._leads(fh).max())
        cutoff = self.cutoff[0]
        arguments: dict[str, Any] = {"horizon": horizon}
        if self._known is not None:
            arguments["X"] = None if X is None else X[X.index > cutoff].iloc[:horizon]
            if X is not None and len(arguments["X"]) == 1 < horizon:  # which `forecast` would hold
                raise ValueError(f"X has 1 row after the cutoff, but the forecast needs exactly {horizon}.")
        if cutoff < self._rows.index[-1]:
            arguments["history"] = self._rows[self._rows.index <= cutoff]
            arguments["history_X"] = self._known
        return arguments

    def _predict(self, fh: Any, X: Any) -> Any:
        leads = self._leads(fh)
        times = fh.to_absolute_index(self.cutoff)
        parts = []
        if (leads < 1).any():
            parts.append(self.model_.hindcast(self._rows, self._known).reindex(times[leads < 1]))
        if (leads > 0).any():
            forecast = self.model_.forecast(**self._arguments(fh, X))
            parts.append(forecast.iloc[leads[leads > 0] - 1].set_axis(times[leads > 0]))
        return pd.concat(parts).set_axis(times)

    def _predict_interval(self, fh: Any, X: Any, coverage: list[float]) -> Any:
        model = copy.copy(self.model_)
        arguments = self._arguments(fh, X)
        rows = self._leads(fh) - 1
        if not model._has_intervals(arguments["horizon"]):
            batch, _ = screened_for_fit(model, read_training(self._rows, self._known, model))
            chosen = model.best_estimator_ if isinstance(model, AutoForecaster) else model
            model.calibration_ = held_out_calibration(chosen, batch, arguments["horizon"])
        pairs = [
            model.forecast_interval(**arguments, coverage=share) if share else [model.forecast(**arguments)] * 2
            for share in coverage
        ]
        values = np.array(pairs)[:, :, rows].transpose(2, 3, 0, 1).reshape(len(rows), -1)
        columns = self._get_columns(method="predict_interval", coverage=coverage)
        return pd.DataFrame(values, fh.to_absolute_index(self.cutoff), columns)

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Give quick models, for sktime's checks.

        Parameters
        ----------
        parameter_set : str, default="default"
            Not used: there is one set.

        Returns
        -------
        list of dict
            Arguments for the constructor.
        """
        return [{"model": Forecaster(Delays(1), alpha=1.0)}, {"model": Adjusted(drift=0.5)}]


def _differs(new: Any, old: Any) -> Any:
    """Which rows of `new` are not in `old`, or have other values there."""
    earlier = old.reindex(new.index)
    is_same = (new.astype(object) == earlier.astype(object)) | (new.isna() & earlier.isna())
    return ~is_same.to_numpy().all(axis=1) | ~new.index.isin(old.index)


def _with_times(rows: Any) -> Any:
    """sktime's index always says when a row was measured, even where it is pandas' default numbering."""
    return rows.set_axis(pd.Index(rows.index.to_numpy())) if isinstance(rows.index, pd.RangeIndex) else rows
