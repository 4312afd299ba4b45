"""echokern's forecasters behind sktime's interface. This module needs the `sktime` extra."""

import copy
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from ._adjusted import Adjusted
from ._auto.forecaster import AutoForecaster
from ._base import read_training
from ._delays import Delays
from ._forecaster import Forecaster
from ._holdout import held_out_calibration

try:
    from sktime.forecasting.base import BaseForecaster
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("echokern.sktime needs sktime: pip install sktime") from error

__all__ = ["EchoForecaster"]


class EchoForecaster(BaseForecaster):
    """Any echokern forecaster as an sktime forecaster, with updates, known inputs and intervals.

    `X` must cover every step up to the furthest in `fh`. An interval beyond the model's calibration is
    measured when it is asked for, with a copy that is fitted without the newest rows.

    Parameters
    ----------
    model : an echokern forecaster, optional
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
        "capability:insample": False,
        "capability:missing_values": True,
        "capability:pred_int": True,
        "capability:pred_int:insample": False,
        "capability:update": True,
    }

    def __init__(self, model: Any = None) -> None:
        self.model = model
        super().__init__()

    def _fit(self, y: Any, X: Any, fh: Any) -> Self:
        model, self._rows, self._known = AutoForecaster() if self.model is None else clone(self.model), y, X
        if isinstance(model, AutoForecaster) and model.horizon is None and fh is not None:
            model.horizon = max(1, int(self._leads(fh).max()))
        self.model_ = model.fit(y, X)
        return self

    def _update(self, y: Any, X: Any = None, update_params: bool = True) -> Self:
        end, with_inputs = self._rows.index[-1], self._known is not None
        if len(new := y[y.index > end]):
            known = (self._known if X is None else X).reindex(new.index) if with_inputs else None
            model = copy.copy(self.model_)
            self.model_ = (model.partial_fit if update_params else model.update)(new, known)
            self._rows = pd.concat([self._rows, new])
            self._known = pd.concat([self._known[self._known.index <= end], known]) if with_inputs else None
        return self

    def _leads(self, fh: Any) -> Any:
        """In rows. On an index of whole numbers, sktime counts in the index's own units."""
        leads, index = fh.to_relative(self.cutoff).to_numpy().astype(int), self._rows.index
        step = int(np.diff(index).min()) if index.dtype.kind in "iu" and len(index) > 1 else 1
        if (leads % step).any():
            raise ValueError(f"The rows of y are {step} apart, so fh must hold multiples of {step}, not {leads}.")
        return leads // step

    def _arguments(self, fh: Any, X: Any) -> dict[str, Any]:
        """Of `forecast`. sktime may have moved its cutoff back before the model's origin."""
        horizon, cutoff = int(self._leads(fh).max()), self.cutoff[0]
        arguments: dict[str, Any] = {"horizon": horizon}
        if self._known is not None:
            arguments["X"] = None if X is None else X[X.index > cutoff].iloc[:horizon]
        if cutoff < self._rows.index[-1]:
            arguments["history"], arguments["history_X"] = self._rows[self._rows.index <= cutoff], self._known
        return arguments

    def _predict(self, fh: Any, X: Any) -> Any:
        forecast = self.model_.forecast(**self._arguments(fh, X))
        return forecast.iloc[self._leads(fh) - 1].set_axis(fh.to_absolute_index(self.cutoff))

    def _predict_interval(self, fh: Any, X: Any, coverage: list[float]) -> Any:
        model, arguments, rows = copy.copy(self.model_), self._arguments(fh, X), self._leads(fh) - 1
        if model.calibrated_horizon_ < arguments["horizon"]:
            given = read_training(self._rows, self._known)
            chosen = model.best_estimator_ if isinstance(model, AutoForecaster) else model
            model.calibration_ = held_out_calibration(chosen, given, arguments["horizon"])
        pairs = [
            model.forecast_interval(**arguments, coverage=share) if share else [model.forecast(**arguments)] * 2
            for share in coverage
        ]
        values = np.array(pairs)[:, :, rows].transpose(2, 3, 0, 1).reshape(len(rows), -1)
        columns = self._get_columns(method="predict_interval", coverage=coverage)
        return pd.DataFrame(values, fh.to_absolute_index(self.cutoff), columns)

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Quick models, for sktime's checks."""
        return [{"model": Forecaster(Delays(1), alpha=1.0)}, {"model": Adjusted(drift=0.5)}]
