"""Fits, searches and forecasts on a Dask cluster. This module needs the `dask` extra."""

try:
    import dask.array  # noqa: F401
    import distributed  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('A cluster needs Dask: pip install "dask[distributed]"') from error

from .client import connected as connected
from .fitting import fit
from .many_series import forecast_each
from .search import using

__all__ = ["fit", "forecast_each", "using"]
