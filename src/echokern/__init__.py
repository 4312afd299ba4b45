"""Forecast dynamical systems with fast reservoirs and recurrent kernels."""

# scikit-learn imports these two, which fails once the main thread has ended. Our own imports may come that late.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import datasets, diagnostics, metrics, plot, theory
    from ._adjusted import Adjusted
    from ._auto.forecaster import AutoForecaster
    from ._backtest import backtest
    from ._classifier import Classifier
    from ._composite import Deep, Parallel
    from ._delays import Delays
    from ._ensemble import Ensemble
    from ._files.models import load
    from ._files.reading import read_table
    from ._forecaster import Forecaster
    from ._kernel import RecurrentKernel
    from ._local import LocalForecaster
    from ._maths.feature_map import DivergenceError
    from ._regressor import Regressor
    from ._reservoir import Reservoir

__all__ = [
    "Adjusted",
    "AutoForecaster",
    "Classifier",
    "Deep",
    "Delays",
    "DivergenceError",
    "Ensemble",
    "Forecaster",
    "LocalForecaster",
    "Parallel",
    "RecurrentKernel",
    "Regressor",
    "Reservoir",
    "backtest",
    "datasets",
    "diagnostics",
    "load",
    "metrics",
    "plot",
    "read_table",
    "theory",
]

# Loaded on first use, so that `echokern --help` does not wait for the numerical libraries.
_HOMES = {
    "Adjusted": "._adjusted",
    "AutoForecaster": "._auto.forecaster",
    "Classifier": "._classifier",
    "Deep": "._composite",
    "Delays": "._delays",
    "Ensemble": "._ensemble",
    "DivergenceError": "._maths.feature_map",
    "Forecaster": "._forecaster",
    "LocalForecaster": "._local",
    "Parallel": "._composite",
    "RecurrentKernel": "._kernel",
    "Regressor": "._regressor",
    "Reservoir": "._reservoir",
    "backtest": "._backtest",
    "load": "._files.models",
    "read_table": "._files.reading",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _HOMES:
        return getattr(import_module(_HOMES[name], __name__), name)
    if name in (*__all__, "cluster", "sktime"):  # those two need extras, so `import *` leaves them out
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
