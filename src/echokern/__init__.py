"""Forecast dynamical systems with fast reservoirs and recurrent kernels."""

# scikit-learn imports these two, which fails once the main thread has ended. Our own imports may come that late.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
lazy from importlib import metadata

# Each public name is loaded on first use, so that `echokern --help` answers at once.
lazy from . import cluster as cluster
lazy from . import datasets as datasets
lazy from . import diagnostics as diagnostics
lazy from . import metrics as metrics
lazy from . import plot as plot
lazy from . import sktime as sktime
lazy from . import theory as theory
lazy from ._denoising.denoise import denoise as denoise
lazy from ._features.composite import Deep as Deep
lazy from ._features.composite import Parallel as Parallel
lazy from ._features.delays import Delays as Delays
lazy from ._features.oscillators import Oscillators as Oscillators
lazy from ._features.recurrent import RecurrentKernel as RecurrentKernel
lazy from ._features.recurrent import Reservoir as Reservoir
lazy from ._forecasting.adjusted import Adjusted as Adjusted
lazy from ._forecasting.analogues import AnalogueForecaster as AnalogueForecaster
lazy from ._forecasting.ensemble import Ensemble as Ensemble
lazy from ._forecasting.forecaster import Forecaster as Forecaster
lazy from ._forecasting.local import LocalForecaster as LocalForecaster
lazy from ._forecasting.output_error import OutputErrorForecaster as OutputErrorForecaster
lazy from ._forecasting.state_space import StateSpaceForecaster as StateSpaceForecaster
lazy from ._maths.feature_map import DivergenceError as DivergenceError
lazy from ._model_files.models import load as load
lazy from ._selection.auto import AutoForecaster as AutoForecaster
lazy from ._selection.backtest import Backtest as Backtest
lazy from ._selection.backtest import backtest as backtest
lazy from ._supervised.classifier import Classifier as Classifier
lazy from ._supervised.regressor import Regressor as Regressor
lazy from ._supervised.sequence_regressor import SequenceRegressor as SequenceRegressor
lazy from ._tables.reading import read_table as read_table

# The two left out need extras.
__all__ = [name for name in dir() if name[0] != "_" and name not in ("cluster", "concurrent", "metadata", "sktime")]


def __getattr__(name: str) -> str:
    if name == "__version__":
        return metadata.version(__name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
