"""Give forecasts the labels of the series that they continue."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ._devices.base import Array, as_tensor, is_tensor, to_host
from ._series import Series


@dataclass(frozen=True)
class Labels:
    names: list[Any]
    is_frame: bool
    index: Any

    @classmethod
    def of(cls, data: Any) -> "Labels | None":
        if isinstance(data, pd.DataFrame):
            return cls(list(data.columns), True, data.index)
        return cls([data.name], False, data.index) if isinstance(data, pd.Series) else None

    def _future(self, horizon: int) -> Any:
        index = self.index
        if isinstance(index, pd.PeriodIndex):
            return pd.period_range(index[-1] + 1, periods=horizon, name=index.name)
        if isinstance(index, pd.DatetimeIndex) and (step := index.freq or index.inferred_freq):
            return pd.date_range(index[-1], periods=horizon + 1, freq=step, name=index.name)[1:]
        if index.dtype.kind in "iuf" and len(index) > 1:
            steps = np.diff(index)
            if steps[0] > 0 and np.allclose(steps, steps[0], 1e-6, 0):
                return pd.Index(index[-1] + steps[0] * np.arange(1, horizon + 1), name=index.name)
        return pd.RangeIndex(len(index), len(index) + horizon, name="step")

    def attach(self, forecast: Any) -> Any:
        index = self._future(len(forecast))
        if self.is_frame:
            return pd.DataFrame(forecast, index, self.names)
        return pd.Series(forecast.ravel(), index, name=self.names[0])


@dataclass(frozen=True)
class Layout:
    """The form in which series came, and in which their forecasts go back."""

    single: bool
    flat: bool
    dtype: str
    tensors: bool
    labels: Labels | None

    @classmethod
    def of(cls, series: Series) -> "Layout":
        single = series.form == "one"
        labels = Labels.of(series.items[0]) if single else None
        return cls(single, series.flat and single, series.dtype.name, is_tensor(series.values), labels)

    def restore(self, forecasts: Array) -> Any:
        """From (n, horizon, d)."""
        forecasts = as_tensor(forecasts) if self.tensors else to_host(forecasts)
        if self.labels:
            return self.labels.attach(forecasts[0])
        if not self.single:
            return forecasts
        return forecasts[0, :, 0] if self.flat else forecasts[0]
