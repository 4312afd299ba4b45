from . import cluster as cluster
from . import datasets as datasets
from . import diagnostics as diagnostics
from . import metrics as metrics
from . import plot as plot
from . import sktime as sktime
from . import theory as theory
from ._denoising.denoise import denoise as denoise
from ._features.composite import Deep as Deep
from ._features.composite import Parallel as Parallel
from ._features.delays import Delays as Delays
from ._features.recurrent import RecurrentKernel as RecurrentKernel
from ._features.recurrent import Reservoir as Reservoir
from ._forecasting.adjusted import Adjusted as Adjusted
from ._forecasting.ensemble import Ensemble as Ensemble
from ._forecasting.forecaster import Forecaster as Forecaster
from ._forecasting.local import LocalForecaster as LocalForecaster
from ._forecasting.state_space import StateSpaceForecaster as StateSpaceForecaster
from ._maths.feature_map import DivergenceError as DivergenceError
from ._model_files.models import load as load
from ._selection.auto import AutoForecaster as AutoForecaster
from ._selection.backtest import Backtest as Backtest
from ._selection.backtest import backtest as backtest
from ._supervised.classifier import Classifier as Classifier
from ._supervised.regressor import Regressor as Regressor
from ._tables.reading import read_table as read_table

__version__: str
